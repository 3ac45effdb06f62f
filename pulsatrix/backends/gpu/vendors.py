"""What differs between NVIDIA's GPUs and AMD's: finding one, its warp size and its compiler's options."""

from __future__ import annotations

import importlib
import os
import shutil
from typing import Any

from pulsatrix.backends.base import DeviceType
from pulsatrix.backends.gpu.backend import CupyBackend
from pulsatrix.backends.registry import BackendUnavailableError, get_backend


class _VendorBackend(CupyBackend):
    vendor: str
    extras: str  #: what to install

    def __init__(self) -> None:
        super().__init__(self._find_cupy())

    def __reduce__(self) -> tuple[Any, ...]:
        return get_backend, (self.name,)

    def describe(self) -> str:
        runtime = self.xp.cuda.runtime
        return f"CuPy {self.xp.__version__} on {runtime.getDeviceProperties(runtime.getDevice())['name'].decode()}"

    def _find_cupy(self) -> Any:
        install = f"install pulsatrix with the extra {self.extras}"
        try:
            cupy = importlib.import_module("cupy")
        except ImportError as error:
            if error.name == "cupy":
                raise BackendUnavailableError(f"{self.name} needs CuPy; {install}") from error
            raise BackendUnavailableError(
                f"CuPy cannot load its libraries; install {self.vendor}'s toolkit, or {install}"
            ) from error
        if cupy.cuda.runtime.is_hip != (self.device_type is DeviceType.HIP):
            raise BackendUnavailableError(f"this CuPy is not built for {self.vendor} GPUs; uninstall it and {install}")
        try:
            count, reason = cupy.cuda.runtime.getDeviceCount(), "no device"
        except RuntimeError as error:
            count, reason = 0, str(error).partition("\n")[0]
        if not count:
            raise BackendUnavailableError(f"no {self.vendor} GPU answers ({reason}); install or update its driver")
        return cupy


class CudaBackend(_VendorBackend):
    """NVIDIA GPUs."""

    name, device_type = "cuda", DeviceType.CUDA
    vendor, extras = "NVIDIA", "cuda12 or cuda13"
    warp_size, compiler_options = 32, ("--std=c++17",)

    def __init__(self) -> None:
        # TF32 keeps ten bits of each factor, and relevance is a quotient of such products.
        if os.environ.get("CUPY_TF32", "0") != "0":
            raise BackendUnavailableError("CUPY_TF32 makes float32 products inexact; unset it")
        super().__init__()


class RocmBackend(_VendorBackend):
    """AMD GPUs."""

    name, device_type = "rocm", DeviceType.HIP
    vendor, extras = "AMD", "rocm"
    warp_size, compiler_options = 64, ("-std=c++17",)

    def __init__(self) -> None:
        super().__init__()
        if shutil.which("hipcc") is None:
            raise BackendUnavailableError("CuPy needs hipcc to compile kernels; install ROCm and put it on the PATH")
