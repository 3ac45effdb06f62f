"""Values derived from arrays last exactly as long as the arrays."""

import weakref

import numpy as np
import pytest

from pulsatrix.backends.cache import derived
from pulsatrix.backends.window import Window


def test_a_value_is_made_once_for_each_array_and_purpose():
    a, b = np.ones(3), np.ones(3)
    first = derived([a], "copy", a.copy)
    assert derived([a], "copy", a.copy) is first
    assert derived([a], "other", a.copy) is not first
    assert derived([b], "copy", b.copy) is not first


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_value_lapses_with_any_of_its_arrays(dropped):
    sources = [np.ones(3), np.ones(3)]
    value = weakref.ref(derived(sources, "zeros", lambda: np.zeros(3)))
    assert value() is not None
    del sources[dropped]
    assert value() is None


def test_only_the_latest_setting_is_kept():
    a = np.ones(3)
    first = weakref.ref(derived([a], "scaled", lambda: a * 2, setting=2))
    assert derived([a], "scaled", lambda: a * 3, setting=3)[0] == 3
    assert first() is None


def test_new_filters_at_an_old_address_are_not_taken_for_the_old_ones(backend):
    images = backend.full((1, 2, 1, 1), 1, np.dtype("f"))
    for value in range(20):
        outputs = backend.convolve(images, backend.full((1, 2, 1, 1), value, images.dtype), None, Window.of(1), 1)
        assert backend.to_host(outputs).item() == 2 * value
