"""The fixtures of the tests that check the GPU backends without a GPU."""

import double_device
import pytest
from double_backends import VENDORS, on_double

from pulsatrix.backends import registry


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The vendors' compilers come last, because they are given the kernels that all other tests generated."""
    items.sort(key=lambda item: item.path.name == "test_gpu_compilers.py")


@pytest.fixture(params=VENDORS)
def gpu(request, monkeypatch):
    """Each GPU backend in turn, over the double, and known by its name."""
    monkeypatch.setitem(registry._instances, request.param, on_double(request.param))
    return on_double(request.param)


@pytest.fixture
def device(monkeypatch):
    """The double's device, with nothing counted yet."""
    monkeypatch.setattr(double_device, "device", double_device.Device())
    return double_device.device
