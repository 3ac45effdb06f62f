"""The real GPU backends, over the double of CuPy."""

import functools
import sys

import cupy_double
import pytest

from pulsatrix.backends.gpu import CudaBackend, RocmBackend

VENDORS = {"cuda": CudaBackend, "rocm": RocmBackend}


def install(monkeypatch, name):
    """Make ``import cupy`` give the double, as built for this backend."""
    monkeypatch.setitem(sys.modules, "cupy", cupy_double)
    monkeypatch.setattr(cupy_double.cuda.runtime, "is_hip", name == "rocm")
    monkeypatch.delenv("CUPY_TF32", raising=False)


@functools.cache
def on_double(name):
    with pytest.MonkeyPatch.context() as monkeypatch:
        install(monkeypatch, name)
        return VENDORS[name]()
