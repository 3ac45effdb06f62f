"""Runs a GPU kernel's source on the host: the C++ compiler builds it, and a loop stands in for the threads."""

import ctypes
import functools
import hashlib
import os
import subprocess
from pathlib import Path

CACHE = Path(__file__).parents[2] / "build" / "host-kernels"

_FUNCTIONS = ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "fabs", "floor")

# No headers: they would take longer to read than the kernel takes to build.
_PRELUDE = f"""
#define __global__
#define __device__
static struct {{ unsigned x; }} blockIdx, blockDim, threadIdx;
extern "C" {{
{" ".join(f"double {name}(double); float {name}f(float);" for name in _FUNCTIONS)}
double pow(double, double); float powf(float, float);
}}
static double __longlong_as_double(long long bits) {{ double x; __builtin_memcpy(&x, &bits, 8); return x; }}
"""

# As on a GPU, an argument is only bytes, which the kernel reads as the type of its parameter.
_LAUNCHER = """
struct Argument {
    const void* bytes;
    unsigned long size;
    template <class P> operator P() const { return *(const P*)bytes; }
};
template <class... P> static bool fits(void (*)(P...), const Argument* a) { return ((a++->size == sizeof(P)) && ...); }

extern "C" bool launch(unsigned blocks, unsigned threads, const Argument* a) {
    if (!fits(KERNEL, a)) return false;
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = threads; threadIdx.x--;) KERNEL(ARGUMENTS);
    return true;
}
"""


class _Argument(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char_p), ("size", ctypes.c_ulong))


def launch(source, name, blocks, threads, arguments):
    """Run every thread of a kernel, the last first. Each argument is given as its bytes."""
    packed = (_Argument * len(arguments))(*((argument, len(argument)) for argument in arguments))
    if not _build(source, name, len(arguments))(blocks, threads, packed):
        raise TypeError(f"arguments of {[len(argument) for argument in arguments]} bytes do not fit {name}")


@functools.cache
def _build(source, name, count):
    arguments = ", ".join(f"a[{i}]" for i in range(count))
    text = _PRELUDE + source + _LAUNCHER.replace("KERNEL", name).replace("ARGUMENTS", arguments)
    library = CACHE / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")
        options = ["-std=c++17", "-O0", "-pipe", "-shared", "-fPIC", "-fno-exceptions", "-nostdlib"]
        command = [os.environ.get("CXX", "c++"), *options, "-xc++", "-", "-lm", "-o", unfinished]
        child = subprocess.run(command, input=text, capture_output=True, text=True)
        assert child.returncode == 0, f"{child.stderr}\n{source}"
        unfinished.replace(library)
    function = ctypes.PyDLL(str(library)).launch  # keeps the GIL, so launches do not share the thread's indices
    function.restype = ctypes.c_bool
    return function
