"""Two-dimensional convolution and its two adjoints. Each one's adjoints are the other two."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from pulsatrix.backends import Array, DeviceBackend, Shape
from pulsatrix.backends.window import PairLike, Window
from pulsatrix.core import OpType, Tensor, wrap
from pulsatrix.ops.bilinear import Bilinear
from pulsatrix.ops.conversion import floats


class _Windowed(Bilinear):
    op_type = OpType.CONV
    channel_axis = -3

    def __init__(self, window: Window, groups: int, size: Shape = ()) -> None:
        #: ``size`` is the images' height and width, where the operands do not tell it.
        self.window, self.groups, self.size = window, groups, size

    def convolve(self, images: Tensor, filters: Tensor) -> Tensor:
        return Conv2D(self.window, self.groups)(images, filters)

    def to_images(self, outputs: Tensor, filters: Tensor, images: Tensor) -> Tensor:
        return ConvTranspose2D(self.window, self.groups, images.shape[2:])(outputs, filters)

    def to_filters(self, images: Tensor, outputs: Tensor) -> Tensor:
        return FilterGradient(self.window, self.groups)(images, outputs)


class Conv2D(_Windowed):
    def forward(self, backend: DeviceBackend, /, images: Array, filters: Array, bias: Array | None = None) -> Array:
        return backend.convolve(images, filters, bias, self.window, self.groups)

    def to_first(self, message: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.to_images(message, second, first)

    def to_second(self, message: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.to_filters(first, message)

    def yields_channels(self, shape: Shape) -> bool:
        return True

    def prepare(self, second: Tensor, transposed: bool) -> Tensor:
        return wrap(second.backend.prepare_filters(second.array, self.window, self.groups, transposed), second.backend)

    def prepared_form(self, transposed: bool) -> Hashable:
        return self.window, self.groups, transposed


class ConvTranspose2D(_Windowed):
    name = "conv_transpose2d"

    def forward(self, backend: DeviceBackend, /, outputs: Array, filters: Array) -> Array:
        return backend.convolve_transposed(outputs, filters, self.window, self.groups, (self.size[0], self.size[1]))

    def to_first(self, message: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.convolve(message, second)

    def to_second(self, message: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.to_filters(message, first)


class FilterGradient(_Windowed):
    name = "filter_gradient"

    def forward(self, backend: DeviceBackend, /, images: Array, outputs: Array) -> Array:
        return backend.filter_gradient(images, outputs, self.window, self.groups)

    def to_first(self, message: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.to_images(second, message, first)

    def to_second(self, message: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.convolve(first, message)


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: PairLike = 1,
    padding: PairLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate images (batch, in, height, width) with a weight (out, in / groups, height, width)."""
    x, weight, *bias = floats(x, weight) if bias is None else floats(x, weight, bias)
    if weight.ndim != 4 or groups < 1 or weight.shape[0] % groups:
        raise ValueError(
            f"conv2d needs a weight (out, in / groups, height, width); got {weight.shape}, {groups} groups"
        )
    if bias and bias[0].shape != weight.shape[:1]:
        raise ValueError(f"conv2d needs a bias of shape {weight.shape[:1]}, got {bias[0].shape}")
    if x.ndim != 4 or x.shape[1] != weight.shape[1] * groups:
        raise ValueError(f"conv2d expects images (batch, {weight.shape[1] * groups}, height, width), got {x.shape}")
    return Conv2D(Window.of(weight.shape[2:], stride, padding, dilation), groups)(x, weight, *bias)
