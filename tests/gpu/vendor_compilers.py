"""NVIDIA's and AMD's compilers, neither of which needs a GPU."""

import ctypes
import importlib.metadata
import os
import subprocess
import tempfile
from pathlib import Path

from pulsatrix.backends.gpu import CudaBackend, RocmBackend


class CompileError(Exception):
    pass


def nvrtc(source):
    """The machine code for an NVIDIA A100."""
    files = {file.name: file for file in importlib.metadata.files("nvidia-cuda-nvrtc")}
    # NVRTC opens its built-ins by name, and finds them if they are loaded already.
    _, library = (
        ctypes.CDLL(str(next(file for name, file in files.items() if name.startswith(prefix)).locate()))
        for prefix in ("libnvrtc-builtins.so", "libnvrtc.so")
    )
    program = ctypes.c_void_p()
    assert library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None) == 0

    def fetch(what):
        size = ctypes.c_size_t()
        assert getattr(library, f"nvrtcGet{what}Size")(program, ctypes.byref(size)) == 0
        buffer = ctypes.create_string_buffer(size.value)
        assert getattr(library, f"nvrtcGet{what}")(program, buffer) == 0
        return buffer.raw

    options = [option.encode() for option in (*CudaBackend.compiler_options, "--gpu-architecture=sm_80")]
    try:
        if library.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
            raise CompileError(fetch("ProgramLog").decode())
        return fetch("CUBIN")
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))


def hipcc(source):
    """The machine code for an AMD MI200."""
    with tempfile.TemporaryDirectory() as directory:
        text, code = Path(directory, "kernels.cpp"), Path(directory, "kernels.hsaco")
        text.write_text(f"#include <hip/hip_runtime.h>\n{source}")
        command = ["hipcc", "--genco", "--offload-arch=gfx90a", *RocmBackend.compiler_options, text, "-o", code]
        child = subprocess.run(command, env=os.environ | {"HIP_PLATFORM": "amd"}, capture_output=True, text=True)
        if child.returncode:
            raise CompileError(child.stderr)
        return code.read_bytes()
