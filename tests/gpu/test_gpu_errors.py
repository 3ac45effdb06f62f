"""What a user is told when a GPU backend cannot start, or is misused."""

import sys

import cupy_double
import numpy as np
import pytest
from double_backends import VENDORS, install, on_double

import pulsatrix as px
from pulsatrix.backends import BackendUnavailableError, registry

pytestmark = pytest.mark.gpu_code

EXTRAS = {"cuda": "cuda12 or cuda13", "rocm": "rocm"}


@pytest.fixture(params=VENDORS)
def name(request, monkeypatch):
    """A backend that has not been loaded yet, with the double installed for it."""
    monkeypatch.setattr(registry, "_instances", {})
    install(monkeypatch, request.param)
    return request.param


def assert_refused(name, pattern):
    with pytest.raises(BackendUnavailableError, match=pattern) as caught:
        px.Tensor([1.0], name)
    assert "\n" not in str(caught.value)


def test_a_backend_that_starts_names_its_device(name):
    assert px.get_backend(name).describe() == "CuPy 14.0.0 on a test double"


def test_missing_cupy(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_refused(name, f"needs CuPy; install .* {EXTRAS[name]}$")


def test_cupy_without_its_libraries(name, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('Failed to import CuPy.\\n\\nIf you installed...')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    assert_refused(name, "cannot load its libraries; install .* toolkit")


def test_the_other_vendors_build(name, monkeypatch):
    monkeypatch.setattr(cupy_double.cuda.runtime, "is_hip", name != "rocm")
    assert_refused(name, f"not built for .*; uninstall it and install .* {EXTRAS[name]}$")


def test_missing_driver(name, monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver\nand more")

    monkeypatch.setattr(cupy_double.cuda.runtime, "getDeviceCount", fail)
    assert_refused(name, "cudaErrorInsufficientDriver.*install or update its driver")


def test_no_device(name, monkeypatch):
    monkeypatch.setattr(cupy_double.cuda.runtime, "getDeviceCount", lambda: 0)
    assert_refused(name, "no device")


@pytest.mark.parametrize("name", ["cuda"], indirect=True)
def test_tf32_is_refused(name, monkeypatch):
    monkeypatch.setenv("CUPY_TF32", "1")
    assert_refused(name, "CUPY_TF32.*unset it")
    monkeypatch.setenv("CUPY_TF32", "0")
    assert px.get_backend(name).name == name


@pytest.mark.parametrize("combine", [px.add, px.matmul, lambda a, b: px.concatenate([a, b])])
def test_mixing_devices_names_both_and_the_mend(gpu, combine):
    here, there = px.Tensor(np.eye(2), "numpy"), px.Tensor(np.eye(2), gpu)
    with pytest.raises(ValueError, match=rf"on numpy .* on {gpu.name} .*\.to\('{gpu.name}'\)"):
        combine(there, here)
    with pytest.raises(ValueError, match=rf"on {gpu.name} .* on numpy .*\.to\('numpy'\)"):
        combine(here, there)
    assert combine(there, here.to(gpu.name)).tolist() == combine(here, here).tolist()


def test_the_two_vendors_do_not_mix():
    with pytest.raises(ValueError, match=r"on rocm .* on cuda"):
        px.Tensor(1.0, on_double("cuda")) + px.Tensor(1.0, on_double("rocm"))


@pytest.mark.parametrize(
    "key",
    [[2], [-3], (slice(None), [0, 3]), (..., [[4]]), (None, 0, ..., [-5]), ([True, False], [3]), ([0], [0], [4])],
    ids=str,
)
def test_an_index_out_of_bounds_is_raised_at_the_next_read(gpu, key):
    x = px.Tensor(np.ones((2, 3, 4)), gpu)
    wrong = x[key].sum()
    x[[0]]  # a later check that passes does not hide it
    with pytest.raises(IndexError, match="out of bounds"):
        wrong.item()
    assert x.sum().item() == 24


def test_the_first_and_last_indices_are_in_bounds(gpu, device):
    values = np.arange(24).reshape(2, 3, 4)
    key = ([-2, 1], [-3, 2], [-4, 3])
    result = px.Tensor(values, gpu)[key]
    assert device.waits == 0
    assert result.tolist() == values[key].tolist()


def test_an_explanation_raises_an_index_out_of_bounds(gpu):
    with pytest.raises(IndexError, match="out of bounds"):
        px.explain(lambda x: x[:, [0, 3]], px.Tensor(np.ones((2, 3)), gpu))


@pytest.mark.parametrize("key", [2, [True], (slice(None), [0]), (0, ..., [0], [0])], ids=str)
def test_an_index_that_the_shapes_rule_out_is_raised_at_once(gpu, key):
    with pytest.raises(IndexError):
        px.Tensor(np.ones((2, 0)), gpu)[key]


@pytest.mark.parametrize("name", ["rocm"], indirect=True)
def test_rocm_without_its_compiler(name, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_refused(name, "needs hipcc .*; install ROCm")
