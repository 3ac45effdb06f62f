"""How one call of a formula is spread over a kernel's threads."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pulsatrix.backends.base import Axes, Shape

#: Enough threads to fill a large GPU. Beyond that, each takes several elements.
MOST_THREADS = 1 << 19
#: A thread reduces at least this many elements, so that partial results are few beside the input.
LEAST_PER_THREAD = 16

_Axis = tuple[int, tuple[int, ...]]  # its size, and each array's stride


class Layout(NamedTuple):
    shape: Shape  #: of the broadcast arguments
    columns: int  #: threads along the kept axes
    splits: int  #: threads along the reduced axes
    rank: int  #: the axes that the kernel has room for in each group
    struct: np.ndarray  #: the kernel's `Layout`, as the one-element array that CuPy passes by value


@functools.lru_cache(maxsize=4096)
def plan(arrays: tuple[tuple[Shape, Shape, int], ...], axes: Axes, warp_size: int) -> Layout:
    """The layout for arrays of these shapes, strides and item sizes, reduced over ``axes``."""
    shape = np.broadcast_shapes(*(own for own, _, _ in arrays))
    strides = [
        (0,) * (len(shape) - len(own)) + tuple(0 if n == 1 else s // item for n, s in zip(own, steps, strict=True))
        for own, steps, item in arrays
    ]
    strides.append(tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))  # results are C-ordered
    every = list(zip(shape, zip(*strides, strict=True), strict=True))
    kept = _coalesced([axis for number, axis in enumerate(every) if number not in axes])
    reduced = _coalesced([axis for number, axis in enumerate(every) if number in axes])
    kept_size, reduced_size = (math.prod(size for size, _ in group) for group in (kept, reduced))

    # Neighbouring threads should read neighbouring elements, so they go along whichever group is innermost.
    splits_first = bool(reduced) and (not kept or reduced[0][1][-1] < kept[0][1][-1])
    splits = max(1, min(MOST_THREADS // max(kept_size, 1), reduced_size // LEAST_PER_THREAD))
    if splits_first and reduced_size >= 4 * warp_size:
        splits = max(warp_size, splits - splits % warp_size)
    columns = max(1, min(kept_size, MOST_THREADS // splits))

    rank = max(4, len(kept), len(reduced))
    fields = [columns, splits, splits_first]
    for group, size in ((kept, kept_size), (reduced, reduced_size)):
        padded = [*group, *[(1, (0,) * len(strides))] * (rank - len(group))]
        fields += [size, len(group), *(n for n, _ in padded), *(stride for _, own in padded for stride in own)]
    struct = np.array(fields, np.int64).view([("fields", np.int64, len(fields))])
    return Layout(shape, columns, splits, rank, struct)


def _coalesced(axes: Sequence[_Axis]) -> list[_Axis]:
    """The axes innermost first, with neighbours joined where every array walks them as one."""
    joined: list[_Axis] = []
    for size, strides in reversed(axes):
        if joined and strides == tuple(joined[-1][0] * stride for stride in joined[-1][1]):
            joined[-1] = (joined[-1][0] * size, joined[-1][1])
        elif size != 1:
            joined.append((size, strides))
    return joined
