"""What the tests of the C++ kernels share. Importing it skips the importer if they were not built."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

import pulsatrix as px

kernels = pytest.importorskip("pulsatrix.backends._kernels", reason="the native kernels were not built")

from pulsatrix.backends.native import NativeBackend, instruction_sets  # noqa: E402

REFERENCE = px.get_backend("numpy")
NATIVES = [NativeBackend(name) for name in instruction_sets()]
THREADS = (1, 2, 3, 7)

each_set = pytest.mark.parametrize("native", NATIVES, ids=instruction_sets())
each_dtype = pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)


@contextlib.contextmanager
def threads(count):
    previous = kernels.num_threads()
    px.set_num_threads(count)
    try:
        yield
    finally:
        px.set_num_threads(previous)


def channels_last(images):
    return np.ascontiguousarray(images.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def agree(native, primitive, *arguments, counts=THREADS, rtol=0.0, atol=0.0, **options):
    """Check a primitive's shapes, dtypes and values against the reference, with each number of threads."""
    with np.errstate(all="ignore"):
        expected = _as_tuple(getattr(REFERENCE, primitive)(*arguments, **options))
    described = [(a.shape, a.strides) if isinstance(a, np.ndarray) else a for a in arguments]
    for count in counts:
        with threads(count):
            results = _as_tuple(getattr(native, primitive)(*arguments, **options))
        where = f"{primitive} on {count} threads: {described} {options}"
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, wanted, rtol, atol, err_msg=where, strict=True)


def _as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def run_python(*arguments):
    """Run a child that imports exactly what this process does. So it skips `site` if this one did."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *["-S"] * sys.flags.no_site, "-X", "faulthandler", *arguments]
    child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, f"{child.stdout[-1000:]}\n{child.stderr[-4000:]}"
