"""The tensors of a module that can change."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pulsatrix.backends import BackendLike, Shape
from pulsatrix.core import Tensor, generator, mode, using


class Buffer(Tensor):
    """State that is saved with a module but not trained, such as a running mean.

    A change replaces the array and never writes to it. So a graph that saved the old one stays right, and
    caches built on it lapse.
    """

    __slots__ = ()

    def assign(self, values: Any) -> None:
        """Take on new values of the same shape."""
        values = self.converted(values)
        if values.shape != self.shape:
            raise ValueError(f"cannot assign values of shape {values.shape} to a tensor of shape {self.shape}")
        self.array = values.array

    def converted(self, values: Any) -> Tensor:
        """The values on this tensor's backend and in its dtype. A tensor cannot change, so it is not copied."""
        if isinstance(values, Tensor):
            return values.detach().to(self.backend).astype(self.dtype)
        return Tensor(values, self.backend, dtype=self.dtype)

    def moved(self, backend: BackendLike, dtype: Any) -> Tensor:
        """This tensor and its gradient on another backend, in another precision, or both. Integers keep their type."""
        moved = self.detach().to(backend or self.backend)
        moved = moved if dtype is None or self.dtype.kind != "f" else moved.astype(dtype)
        if moved.backend is self.backend and moved.dtype == self.dtype:
            return self
        moved.requires_grad = self.requires_grad
        moved.grad = None if self.grad is None else self.grad.to(moved.backend)
        return moved


class Parameter(Buffer):
    """A tensor that is trained. It changes only through `assign`, an optimizer or a load."""

    __slots__ = ()

    def __init__(
        self, data: Any, backend: BackendLike = None, *, dtype: Any = None, requires_grad: bool = True
    ) -> None:
        super().__init__(data, backend, dtype=dtype, requires_grad=True)
        self.requires_grad = requires_grad


def uninitialized() -> using:
    """Skip drawing initial weights for the modules made in this block, because a checkpoint will be loaded."""
    return using(initialize=False)


def fan_in_uniform(shape: Shape, fan_in: int, backend: BackendLike) -> Parameter:
    """PyTorch's default initialisation: uniform within ``±1 / sqrt(fan_in)``."""
    if mode.initialize:
        return Parameter((generator().random(shape, np.float32) * 2 - 1) / math.sqrt(fan_in), backend)
    parameter = Parameter(0, backend, requires_grad=False)
    parameter.array = parameter.backend.broadcast_to(parameter.array, shape)
    parameter.requires_grad = True
    return parameter


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a positive integer, got {size!r}")
