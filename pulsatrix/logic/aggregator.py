"""The power mean of a formula's groundings."""

from __future__ import annotations

import numbers

from pulsatrix.backends import BackendLike, DeviceBackend, DeviceType, get_backend
from pulsatrix.core import LRPRule, OpType, Tensor
from pulsatrix.core.tensor import check_same_device
from pulsatrix.nn import Module
from pulsatrix.ops.power_mean import PowerMean, checked_exponent


class AggregatorModule(Module):
    """``mean(x ** p) ** (1 / p)`` over axis 0: an input (N, ...) gives an output (...).

    It is a soft "exists": as ``p`` grows it approaches the maximum. Outside its domain, such as a negative x with
    a fractional p, it gives NaN and raises nothing.
    """

    lrp_rules = (LRPRule.EPSILON,)

    def __init__(self, backend: BackendLike = None, p: float = 2.0) -> None:
        if isinstance(backend, numbers.Real):
            raise TypeError(f"the first argument is the backend; did you mean AggregatorModule(p={backend})?")
        self.backend = get_backend(backend)
        self._p = checked_exponent(p)

    def p(self) -> float:
        return self._p

    def forward_impl(self, x: Tensor) -> Tensor:
        if not x.array.ndim:
            raise ValueError("AggregatorModule reduces axis 0, and an input of rank 0 has none")
        if x.backend is not self.backend:
            check_same_device(self.backend, x.backend)
            x = x.to(self.backend)
        return PowerMean(self._p, 0, keepdims=False)(x)

    def op_type(self) -> OpType:
        return OpType.REDUCTION

    def compute_device(self) -> DeviceType:
        return self.backend.device_type

    def follow_backend(self, backend: DeviceBackend) -> None:
        self.backend = backend

    def _first_tensor(self) -> Tensor:
        return Tensor(0.0, self.backend)
