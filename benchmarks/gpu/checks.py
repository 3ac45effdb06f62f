"""A backend's numbers against the NumPy backend's."""

import runpy
import sys
from pathlib import Path

import numpy as np

import pulsatrix as px
from benchmarks.gpu.setting import Finding, images, resnet18

OP_TABLE = Path(__file__).parents[2] / "tests" / "op_table.py"
#: The varied size, the dtype, whether the operands are views, and the tolerance.
CASES = [
    (0, "float32", False, 1e-4),
    (1, "float32", False, 1e-4),
    (37, "float32", False, 1e-4),
    (37, "float32", True, 1e-4),
    (37, "float64", False, 1e-9),
]
# Large enough that no quotient is ill-conditioned.
METHOD = px.LRP(px.LRPRuleConfig(epsilon=0.05))


def op_table(backend, _sizes):
    rows, failures = runpy.run_path(str(OP_TABLE))["ROWS"], 0
    for row in rows:
        for *case, tolerance in CASES:
            try:
                for ours, oracle in zip(_rules(row, backend, *case), _rules(row, "numpy", *case), strict=True):
                    scale = np.abs(oracle).max(initial=1)
                    np.testing.assert_allclose(ours, oracle, 0, tolerance * scale, equal_nan=False, strict=True)
            except Exception as error:
                print(f"{row.name} {case}: {type(error).__name__}: {error}", file=sys.stderr)
                failures += 1
                break
    result = f"{len(rows) - failures} of {len(rows)} rows agree"
    yield Finding("op table: values, gradients and relevance", result, "all", not failures)


def resnet_agreement(backend, sizes):
    x, method = images(2, sizes.pixels), px.LRP.epsilon_plus()
    ours, oracle = (px.explain(resnet18(on), px.Tensor(x, on), method=method) for on in (backend, "numpy"))
    ours, oracle = (answer.values.numpy().reshape(len(x), -1) for answer in (ours, oracle))
    error = (np.linalg.norm(ours - oracle, axis=1) / np.linalg.norm(oracle, axis=1)).max()
    yield Finding("ResNet-18 explanation against the CPU's", f"relative error {error:.1e}", "1e-3", bool(error <= 1e-3))


def _rules(row, backend, n, dtype, as_views):
    """The value, then the gradients, then the relevance of each input."""
    previous = px.get_backend()
    px.set_backend(backend)  # for the rows that create tensors
    try:
        inputs = tuple(_operand(array, dtype, as_views) for array in row.inputs(n))
        results = [output := row.function(*inputs)]
        if row.differentiable:
            upstream = np.random.default_rng(1).standard_normal(output.shape)
            results += px.grad(output, inputs, upstream)
            results += px.explain(row.function, inputs, upstream, method=METHOD).values
        return [result.numpy() for result in results]
    finally:
        px.set_backend(previous)


def _operand(array, dtype, as_view):
    """A view is reversed, has gaps, and has its axes in the opposite order in memory."""
    if not as_view:
        return px.Tensor(array, dtype=dtype, requires_grad=True)
    spread = np.ascontiguousarray(np.flip(np.stack([array, array + 1], -1).T))
    return px.Tensor(spread, dtype=dtype, requires_grad=True)[(slice(None, None, -1),) * spread.ndim].T[..., 0]
