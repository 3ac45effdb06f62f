"""The fixtures that every test shares."""

import numpy as np
import pytest

import pulsatrix as px


def _backends():
    """Every backend that can run here, the native one once for each instruction set."""
    found = {"numpy": px.get_backend("numpy")}
    try:
        px.get_backend("native")
    except px.backends.BackendUnavailableError:
        return found
    from pulsatrix.backends import native

    return found | {f"native-{name}": native.NativeBackend(instruction_set=name) for name in native.instruction_sets()}


BACKENDS = _backends()


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Runs the test once on each backend, which is the default while it runs."""
    previous = px.get_backend()
    px.set_backend(BACKENDS[request.param])
    yield BACKENDS[request.param]
    px.set_backend(previous)


@pytest.fixture(autouse=True)
def _repeatable_weights():
    px.set_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
