"""The power mean, ``y = mean(x ** p) ** (1 / p)``."""

from __future__ import annotations

import math
from typing import Any

from pulsatrix.backends import Array, DeviceBackend
from pulsatrix.core import Axis, Call, LRPRuleConfig, Shares, Sign, Tensor, Value, fused, wrap
from pulsatrix.ops.reductions import Reduction
from pulsatrix.ops.selection import minimum, where
from pulsatrix.ops.splitting import stabilized

_largest = fused(lambda x: abs(x), reduce="max")
_smallest = fused(lambda x: abs(x), reduce="min")


def _term(x: Value, scale: Value, p: Value) -> Value:
    """``(x / scale) ** p``, which is at most 1 and so neither overflows nor all underflows.

    Where the scale is 0, the zeros count as 1: they decide the mean, and share it evenly.
    """
    return where((x == 0) & (scale == 0), 1, x / scale) ** p


# The forward rule is never recorded, so it can say ``x == scale``, which also covers an infinite scale.
_mean_term = fused(lambda x, scale, p: where(x == scale, 1, x / scale) ** p, reduce="mean")
_sum_of_terms = fused(_term, reduce="sum")
_root = fused(lambda mean, scale, p: scale * mean ** (1 / p))


@fused
def _chain(grad: Value, x: Value, y: Value, zero_ratio: Value, exponent: Value) -> Value:
    return grad * where((x == 0) & (y == 0), zero_ratio, x / y) ** exponent


# The share of each x in the gradient, and the limit of x / y where both are 0.
_per_column = fused(lambda grad, mean, p, count: (grad / count, mean ** (-1 / p)))


@fused(reduce=(None, "total"))
def _ratio(relevance: Value, terms: Value, scale: Value, p: Value, epsilon: Value) -> Value:
    # The terms are divided by scale ** p, so epsilon is too. The cap keeps it finite where that underflows.
    return stabilized(relevance, terms, where(epsilon == 0, 0, minimum(epsilon / scale**p, 1e30)))


_share = fused(lambda s, x, scale, p: s * _term(x, scale, p))


class PowerMean(Reduction):
    """``dy/dx = (x / y) ** (p - 1) / n``.

    ``y`` is homogeneous of degree 1, so by Euler's theorem the terms ``x * dy/dx`` sum to ``y``. They are
    proportional to ``x ** p``, which gives the rule ``R * x ** p / (sum(x ** p) + epsilon)``. Epsilon is 0 unless
    it is given, because that sum can be far below 1e-6.
    """

    name, rule, sign = "power_mean", "power", Sign.INHERITED

    def __init__(self, p: float, axis: Axis, keepdims: bool) -> None:
        super().__init__(axis, keepdims)
        self.p = p

    def forward(self, backend: DeviceBackend, /, x: Array) -> Array:
        self.measure(x)
        if not self.count:
            raise ValueError("there is nothing to average over an empty axis")
        axes = self.axes
        self.scale = backend.run(_largest if self.p > 0 else _smallest, x, axes=axes, keepdims=True)
        self.mean = backend.run(_mean_term, x, self.scale, self.p, axes=axes, keepdims=True)
        y = backend.run(_root, self.mean, self.scale, self.p)
        return y if self.keepdims else y.reshape([size for axis, size in enumerate(x.shape) if axis not in axes])

    def backward(self, call: Call, grad: Tensor) -> Shares:
        each, zero_ratio = _per_column(self.aligned(grad), wrap(self.mean, call.backend), self.p, self.count)
        return (_chain(each, call.inputs[0], self.aligned(call.output), zero_ratio, self.p - 1),)

    def relevance(self, call: Call, relevance: Tensor, config: LRPRuleConfig) -> Shares:
        x, scale = call.inputs[0], wrap(self.scale, call.backend)
        terms = _sum_of_terms(x, scale, self.p, axis=self.axes, keepdims=True)
        s, absorbed = _ratio(self.aligned(relevance), terms, scale, self.p, config.epsilon or 0.0)
        call.book(stabilizer=absorbed)
        return (_share(s, x, scale, self.p),)


def checked_exponent(p: float) -> float:
    if p == 0 or not math.isfinite(p):
        raise ValueError(f"the power mean needs a finite p other than 0, got {p}")
    return float(p)


def power_mean(x: Any, p: float = 2.0, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """``mean(x ** p) ** (1 / p)``. Outside its domain, such as a negative x with a fractional p, it is NaN."""
    return PowerMean(checked_exponent(p), axis, keepdims)(x)
