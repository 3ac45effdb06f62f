"""The device behind `cupy_double`: what has happened on it, and how much memory it has."""

import dataclasses
import math


class OutOfMemoryError(MemoryError):
    pass


@dataclasses.dataclass
class Device:
    uploads: int = 0
    downloads: int = 0
    waits: int = 0  #: how often the host waited for the device: for a download, or for a shape
    memory_used: int = 0
    memory_limit: float = math.inf


device = Device()
#: The source of every kernel made so far.
sources = set()


class Allocation:
    """Device memory, which is given back when the last array that uses it has gone."""

    size = 0

    def __init__(self, size):
        self.device = device
        if device.memory_used + size > device.memory_limit:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self.size = size
        device.memory_used += size

    def __del__(self):
        self.device.memory_used -= self.size
