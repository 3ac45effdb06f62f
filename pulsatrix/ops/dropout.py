"""Dropout."""

from __future__ import annotations

from typing import Any

from pulsatrix.core import Tensor, generator, mode, wrap
from pulsatrix.ops.conversion import floats


def checked_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be between 0 and 1, got {p}")
    return float(p)


def dropout(x: Any, p: float = 0.5) -> Tensor:
    """Zero each element with probability ``p``, and scale the others so that the mean stays the same.

    In a model that is being explained, it does nothing.
    """
    (x,), p = floats(x), checked_probability(p)
    if p == 0 or mode.inference:
        return x
    draw = wrap(x.backend.uniform(x.shape, int(generator().integers(2**63))), x.backend)
    return x * (draw >= p) * (1 / (1 - p) if p < 1 else 0)
