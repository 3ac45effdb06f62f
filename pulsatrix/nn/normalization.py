"""Normalising layers."""

from __future__ import annotations

import numpy as np

from pulsatrix import ops
from pulsatrix.backends import BackendLike
from pulsatrix.core import LRPRule, OpType, Tensor, fused
from pulsatrix.nn.module import Module
from pulsatrix.nn.parameter import Buffer, Parameter, check_sizes
from pulsatrix.ops.conversion import floats
from pulsatrix.ops.normalization import Normalize, check_channels

_blend = fused(lambda running, latest, momentum, correction: running + momentum * (latest * correction - running))


class _Normalization(Module):
    def __init__(self, shape: int | tuple[int, ...], backend: BackendLike, eps: float) -> None:
        if not eps >= 0:
            raise ValueError(f"eps must not be negative, got {eps}")
        self.eps = float(eps)
        self.weight = Parameter(np.ones(shape), backend)
        self.bias = Parameter(np.zeros(shape), backend)

    def op_type(self) -> OpType:
        return OpType.NORMALIZATION


class BatchNormModule(_Normalization):
    """Normalises each channel (axis 1): by the batch's statistics in training, by running ones in inference."""

    def __init__(self, channels: int, backend: BackendLike = None, *, eps: float = 1e-5, momentum: float = 0.1) -> None:
        check_sizes(channels=channels)
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be between 0 and 1, got {momentum}")
        super().__init__(channels, backend, eps)
        self.momentum = momentum
        self.running_mean = Buffer(np.zeros(channels), backend)
        self.running_var = Buffer(np.ones(channels), backend)

    def forward_impl(self, x: Tensor) -> Tensor:
        if not self.is_training():
            return ops.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, self.eps)
        x, *settings = floats(x, self.weight, self.bias)
        check_channels("batch_norm", x, settings)
        count = x.size // x.shape[1]
        if count < 2:
            raise ValueError(f"training a batch norm takes two or more values per channel, got an input of {x.shape}")
        norm = Normalize("batch_norm", (0, *range(2, x.ndim)), self.eps)
        output = norm(x, *(setting.reshape(-1, *[1] * (x.ndim - 2)) for setting in settings))
        self.running_mean.assign(_blend(self.running_mean, norm.mean.flatten(), self.momentum, 1))
        self.running_var.assign(_blend(self.running_var, norm.variance.flatten(), self.momentum, count / (count - 1)))
        return output


class GroupNormModule(_Normalization):
    """Normalises each row's groups of channels."""

    lrp_rules = (LRPRule.EPSILON,)

    def __init__(self, groups: int, channels: int, backend: BackendLike = None, *, eps: float = 1e-5) -> None:
        check_sizes(groups=groups, channels=channels)
        if channels % groups:
            raise ValueError(f"{channels} channels cannot be divided into {groups} groups")
        super().__init__(channels, backend, eps)
        self.groups = groups

    def forward_impl(self, x: Tensor) -> Tensor:
        return ops.group_norm(x, self.groups, self.weight, self.bias, self.eps)
