"""The fixtures that every test shares, and the option that chooses their backends."""

import contextlib

import numpy as np
import pytest

import pulsatrix as px
from pulsatrix.backends import BackendUnavailableError, registry

_BACKENDS = pytest.StashKey[dict]()
_REAL = ("numpy", "native", "cuda", "rocm")


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        help=f"what the backend fixture runs on, separated by commas: {', '.join(_REAL)}, or double for the CUDA "
        "backend over a test double of CuPy (default: every real one that can run here)",
    )


def pytest_configure(config):
    chosen, found = config.getoption("--backends"), {}
    if chosen is None:
        for name in _REAL:
            with contextlib.suppress(BackendUnavailableError):
                found |= _instances(name)
    else:
        try:
            for name in chosen.split(","):
                found |= _instances(name)
        except (BackendUnavailableError, ValueError) as error:
            raise pytest.UsageError(f"--backends={chosen}: {error}") from error
    config.stash[_BACKENDS] = found


def _instances(name):
    """The backend of this name; the native one once for each instruction set."""
    if name == "double":
        from double_backends import on_double

        return {name: on_double("cuda")}
    backend = px.get_backend(name)
    if name != "native":
        return {name: backend}
    from pulsatrix.backends import native

    return {f"native-{name}": native.NativeBackend(instruction_set=name) for name in native.instruction_sets()}


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = [pytest.param(name, marks=pytest.mark.each_backend) for name in metafunc.config.stash[_BACKENDS]]
        metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture
def backend(request, monkeypatch):
    """Runs the test once on each backend, which is the default while it runs."""
    instance = request.config.stash[_BACKENDS][request.param]
    if request.param == "double":
        monkeypatch.setitem(registry._instances, instance.name, instance)
    monkeypatch.setattr(registry, "_default", instance)
    return instance


@pytest.fixture(autouse=True)
def _repeatable_weights():
    px.set_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
