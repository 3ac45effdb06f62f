"""The double offers nothing that the real CuPy lacks, and is as strict as the other tests assume."""

import functools
import importlib
import inspect
import os
import subprocess
import sys
from types import SimpleNamespace

import cupy_double
import numpy as np
import pytest

pytestmark = pytest.mark.gpu_code


def offered(holder, prefix=""):
    """Each public name and special method, as a dotted path, with its value."""
    for name, value in vars(holder).items():
        is_special = name.endswith("__") and inspect.isfunction(value) and name != "__init__"
        if is_special or not name.startswith("_"):
            yield prefix + name, value
            if isinstance(value, type | SimpleNamespace):
                yield from offered(value, f"{prefix}{name}.")


OFFERED = dict(offered(cupy_double)) | dict(offered(cupy_double._Generator, "random.Generator."))


def real_parameters(function):
    """The names of the parameters, in order. A compiled function has them in the first line of its docstring."""
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        declarations = function.__doc__.partition("\n")[0].partition("(")[2].rpartition(")")[0].split(",")
        return [declaration.partition("=")[0].split()[-1] for declaration in declarations]


@pytest.mark.parametrize("path", [*OFFERED, "__version__"])
def test_the_real_cupy_has_it(path):
    cupy = importlib.import_module("cupy")
    assert cupy is not cupy_double
    real, ours = functools.reduce(getattr, path.split("."), cupy), OFFERED.get(path)
    if not callable(ours) or path == "ndarray":  # only the double calls its arrays' constructor
        return
    parameters = [p for p in inspect.signature(ours).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if named:
        theirs = [name for name in real_parameters(real) if name != "self"]
        assert {p.name for p in named} <= set(theirs)
        positional = [p.name for p in named if p.kind is p.POSITIONAL_OR_KEYWORD]
        assert positional == theirs[: len(positional)]


def test_the_real_cupy_raises_what_the_backend_expects():
    cupy = importlib.import_module("cupy")
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert issubclass(cupy.cuda.runtime.CUDARuntimeError, RuntimeError)


@pytest.mark.parametrize(("name", "message"), [("cuda", "no NVIDIA GPU answers"), ("rocm", "not built for AMD")])
def test_the_real_cupy_without_a_gpu_is_refused(name, message):
    command = [sys.executable, "-c", f"import pulsatrix; pulsatrix.get_backend({name!r})"]
    child = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    assert "BackendUnavailableError" in child.stderr.splitlines()[-1]
    assert message in child.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "misuse", [np.asarray, np.exp, float, lambda x: x + np.ones(()), lambda x: np.ones(()) + x, lambda x: x[np.ones(1)]]
)
def test_arrays_do_not_mix_with_the_hosts(misuse):
    with pytest.raises(TypeError):
        misuse(cupy_double.zeros((1,), float))


def test_whatever_waits_for_the_device_is_counted(device):
    x = cupy_double.asarray(np.array([True]))
    for count, wait in enumerate([bool, cupy_double.asnumpy, cupy_double.nonzero, x.__getitem__], 1):
        wait(x)
        assert device.waits == count


def test_an_index_array_wraps_and_a_single_element_stays_on_the_device():
    x = cupy_double.asarray(np.arange(3))
    assert cupy_double.asnumpy(x[cupy_double.asarray(np.array([4, -4]))]).tolist() == [1, 2]
    assert {type(x[0]), type(x.sum(0))} == {cupy_double.ndarray}


def test_a_kernel_refuses_an_argument_of_the_wrong_size():
    kernel = cupy_double.RawKernel('extern "C" __global__ void fused(double x) {}\n', "fused")
    kernel((1,), (1,), (np.float64(1),))
    with pytest.raises(TypeError, match="do not fit"):
        kernel((1,), (1,), (np.float32(1),))
