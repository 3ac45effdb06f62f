"""Filling a module from a safetensors file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pulsatrix import nn
from pulsatrix.backends import get_backend
from pulsatrix.core import Tensor, wrap

#: Takes a tensor's name and its stored values, and gives the values in the layout that the module wants.
Adapter = Callable[[str, np.ndarray], np.ndarray]


def load_weights(module: nn.Module, path: Path, adapt: Adapter) -> None:
    from safetensors import SafetensorError, safe_open

    try:
        # The pages of a memory-mapped file would count as a second copy of the model.
        with safe_open(path, framework="numpy", backend="pread") as file:
            module.load_state_dict(_LazyWeights(file, adapt))
    except SafetensorError as error:
        raise ValueError(f"{path} is not a valid safetensors file: {error}") from error


class _LazyWeights(Mapping[str, Tensor]):
    """Reads each tensor when it is asked for, and keeps none."""

    def __init__(self, file: Any, adapt: Adapter) -> None:
        self._file, self._adapt = file, adapt
        # PyTorch's batch norm counts its training steps, which nothing here needs.
        self._names = [name for name in file.keys() if not name.endswith(".num_batches_tracked")]  # noqa: SIM118

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise KeyError(name)
        if (dtype := self._file.get_slice(name).get_dtype()) not in ("F16", "F32", "F64"):
            raise ValueError(f"{name} is stored as {dtype}, which is not supported; save the weights as float32")
        values = self._adapt(name, self._file.get_tensor(name))
        # Nobody else holds this array, so the tensor can take it over.
        return wrap(values.astype(np.float32, copy=False) if dtype == "F16" else values, get_backend("numpy"))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
