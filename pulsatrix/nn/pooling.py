"""Pooling layers."""

from __future__ import annotations

from pulsatrix import ops
from pulsatrix.backends.window import PairLike, pair
from pulsatrix.core import OpType, Tensor
from pulsatrix.nn.module import Module
from pulsatrix.ops.pooling import pooling_window


class _WindowPool(Module):
    def __init__(self, kernel_size: PairLike, *, stride: PairLike | None = None, padding: PairLike = 0) -> None:
        self.kernel_size, self.stride, self.padding, _ = pooling_window(kernel_size, stride, padding)

    def op_type(self) -> OpType:
        return OpType.POOLING


class MaxPool2DModule(_WindowPool):
    """The maximum of each window. The stride defaults to the window's size."""

    def forward_impl(self, x: Tensor) -> Tensor:
        return ops.max_pool2d(x, self.kernel_size, stride=self.stride, padding=self.padding)


class AvgPool2DModule(_WindowPool):
    """The mean of each window, in which padding counts as zeros."""

    def forward_impl(self, x: Tensor) -> Tensor:
        return ops.avg_pool2d(x, self.kernel_size, stride=self.stride, padding=self.padding)


class AdaptiveAvgPool2DModule(Module):
    """Averages images of any size down to ``output_size``."""

    def __init__(self, output_size: PairLike = 1) -> None:
        self.output_size = pair(output_size, "output_size")

    def forward_impl(self, x: Tensor) -> Tensor:
        return ops.adaptive_avg_pool2d(x, self.output_size)

    def op_type(self) -> OpType:
        return OpType.POOLING
