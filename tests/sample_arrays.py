"""Arrays that try a kernel: awkward values and awkward layouts."""

import numpy as np


def whole_numbers(rng, shape, dtype, zeros=0.0):
    """Small whole numbers, whose sums and products are exact in any order, with this share of zeros."""
    values = rng.choice(np.array([-3, -2, -1, 1, 2, 3], dtype), shape)
    return np.where(rng.random(shape) < zeros, 0, values)


def relaid(rng, array):
    """The same values, with the axes in a random order in memory, some reversed and some with gaps."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, -1, 2], array.ndim)
    memory = np.zeros([array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], array.dtype)
    view = memory[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    view[...] = array
    return view


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        1e-20,
        1e-4,
        0.5,
        1,
        2,
        3,
        3.5,
        20,
        88,
        100,
        709,
        1e4,
        1e20,
    ]
    sizes = np.array([*sizes, info.max / 4, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
