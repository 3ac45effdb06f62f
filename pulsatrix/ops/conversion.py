"""The same values in another dtype, on another backend, or under another node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pulsatrix.backends import Array, BackendLike, DeviceBackend, get_backend
from pulsatrix.backends.formula import FLOAT32, FLOAT64
from pulsatrix.core import Call, Node, Shares, Sign, Tensor, as_tensor, as_tensors, wrap
from pulsatrix.core.tensor import checked_dtype
from pulsatrix.ops.bases import Routing


class _Conversion(Routing):
    sign = Sign.INHERITED
    saves_inputs = saves_output = False

    def forward(self, backend: DeviceBackend, /, x: Array) -> Array:
        return x

    def backward(self, call: Call, grad: Tensor) -> Shares:
        return (grad,)  # the reverse walk restores the operand's dtype


class Cast(_Conversion):
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype

    def forward(self, backend: DeviceBackend, /, x: Array) -> Array:
        return backend.astype(x, self.dtype)


class Transfer(_Conversion):
    def __init__(self, source: DeviceBackend, target: DeviceBackend) -> None:
        self.source, self.target = source, target

    def forward(self, backend: DeviceBackend, /, x: Array) -> Array:
        return x if backend.shares_arrays_with(self.target) else self.target.from_host(backend.to_host(x))

    def backward(self, call: Call, grad: Tensor) -> Shares:
        return (transfer(grad, self.source),)


class Input(_Conversion):
    """Marks where an explanation or a remembered call begins."""


_input = Input()


def fresh_input(x: Tensor) -> tuple[Tensor, Node]:
    """``x`` under a new node, which leads back to x's own if it has one."""
    node = Node(_input, _input.op_type, x.shape, x.dtype, [x.node])
    node.output = x.array
    return wrap(x.array, x.backend, node), node


def astype(x: Any, dtype: Any) -> Tensor:
    """``x`` in another dtype. Only a cast to floats keeps gradient and relevance."""
    x, dtype = as_tensor(x), checked_dtype(dtype)
    return x if x.array.dtype == dtype else Cast(dtype)(x if dtype.kind == "f" else x.detach())


def transfer(x: Any, backend: BackendLike) -> Tensor:
    """``x`` on another backend."""
    x, target = as_tensor(x), get_backend(backend)
    if x.backend is target:
        return x
    moved = Transfer(x.backend, target)(x)
    return wrap(moved.array, target, moved.node)


def floats(*operands: Any) -> Sequence[Tensor]:
    """The operands as tensors of one floating dtype, which products and windows need."""
    dtype = FLOAT32
    for x in operands:
        if not isinstance(x, Tensor) or x.array.dtype is not dtype:
            tensors = as_tensors(operands)
            dtype = FLOAT64 if any(tensor.dtype == FLOAT64 for tensor in tensors) else FLOAT32
            return [astype(tensor, dtype) for tensor in tensors]
    return operands
