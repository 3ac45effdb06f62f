"""Dense and convolutional layers."""

from __future__ import annotations

import math

from pulsatrix import ops
from pulsatrix.backends import BackendLike
from pulsatrix.backends.window import PairLike, Window
from pulsatrix.core import OpType, Tensor
from pulsatrix.nn.module import Module
from pulsatrix.nn.parameter import check_sizes, fan_in_uniform


class LinearModule(Module):
    """``x @ weight.T + bias`` over the last axis. The weight is (out_features, in_features)."""

    def __init__(self, in_features: int, out_features: int, backend: BackendLike = None, *, bias: bool = True) -> None:
        check_sizes(in_features=in_features, out_features=out_features)
        self.weight = fan_in_uniform((out_features, in_features), in_features, backend)
        self.bias = fan_in_uniform((out_features,), in_features, backend) if bias else None

    def forward_impl(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)

    def op_type(self) -> OpType:
        return OpType.LINEAR


class Conv2DModule(Module):
    """A convolution of images (batch, channels, height, width). Sizes are one integer or (vertical, horizontal)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PairLike,
        backend: BackendLike = None,
        *,
        stride: PairLike = 1,
        padding: PairLike = 0,
        dilation: PairLike = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        check_sizes(in_channels=in_channels, out_channels=out_channels, groups=groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide both {in_channels} and {out_channels} channels")
        self.kernel_size, self.stride, self.padding, self.dilation = Window.of(kernel_size, stride, padding, dilation)
        self.groups = groups
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = fan_in_uniform(shape, math.prod(shape[1:]), backend)
        self.bias = fan_in_uniform(shape[:1], math.prod(shape[1:]), backend) if bias else None

    def forward_impl(self, x: Tensor) -> Tensor:
        return ops.conv2d(
            x,
            self.weight,
            self.bias,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            groups=self.groups,
        )

    def op_type(self) -> OpType:
        return OpType.CONV
