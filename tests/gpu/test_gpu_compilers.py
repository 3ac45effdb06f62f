"""Every kernel that this run of the tests generated compiles for both vendors' GPUs."""

import os
from concurrent.futures import ThreadPoolExecutor

import double_device
import pytest
from vendor_compilers import CompileError, hipcc, nvrtc

from pulsatrix.backends.formula import FLOAT32, Formula
from pulsatrix.backends.gpu.source import KERNEL_NAME, kernel_source

pytestmark = [pytest.mark.gpu_code, pytest.mark.parametrize("compiler", [nvrtc, hipcc])]

BATCH = 100


def compile_together(compiler, sources):
    """Starting a compiler costs more than a kernel does, so each gets a namespace and a name in one file."""
    names = [f"kernel_{number}_of_batch" for number in range(len(sources))]
    parts = (
        f"#define {KERNEL_NAME} {name}\nnamespace {name}_scope {{\n{source}}}\n#undef {KERNEL_NAME}\n"
        for name, source in zip(names, sources, strict=True)
    )
    code = compiler("".join(parts))
    assert [name for name in names if name.encode() not in code] == []


def test_every_generated_kernel_compiles(compiler):
    sources = sorted(double_device.sources)
    assert sources, "no kernel was generated; run this with the other tests, as `make test-gpu-code` does"
    batches = [sources[start : start + BATCH] for start in range(0, len(sources), BATCH)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(lambda batch: compile_together(compiler, batch), batches))


def test_one_broken_kernel_fails_its_batch(compiler):
    source = kernel_source(Formula(lambda x: abs(x)).program, FLOAT32, [FLOAT32], 4)
    with pytest.raises(CompileError, match="no_such_function"):
        compile_together(compiler, [source, source.replace("fabsf", "no_such_function"), source])
