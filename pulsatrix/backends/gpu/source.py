"""A traced formula as the source of one kernel, in the C++ that CUDA and HIP have in common.

The axes are in two groups, kept and reduced. A thread takes every ``columns``-th kept position and, within it,
every ``splits``-th reduced one. Threads never talk to each other: each writes its own partial result. So a
reduction needs no atomics, and gives the same bits every time.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

import numpy as np

from pulsatrix.backends.formula import BOOL, FLOAT32, FLOAT64, INT64, Instruction, Program

KERNEL_NAME = "fused"

_TYPES = {FLOAT32: "float", FLOAT64: "double", INT64: "long long", BOOL: "bool"}

# Every other primitive is the C function of the same name. As in NumPy, a NaN wins a maximum or a minimum.
_EXPRESSIONS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "power": "{1} == 2 ? {0} * {0} : {1} == 1 ? {0} : pow{f}({0}, {1})",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "logical_and": "{0} != 0 && {1} != 0",
    "logical_or": "{0} != 0 || {1} != 0",
    "where": "{0} != 0 ? {1} : {2}",
    "negative": "-{0}",
    "abs": "fabs{f}({0})",
}
_ON_INTEGERS = {**_EXPRESSIONS, "abs": "{0} < 0 ? -{0} : {0}", "floor": "{0}"}

#: Each reducer's primitive, and the value that it starts from.
_REDUCERS = {
    "sum": ("add", 0),
    "mean": ("add", 0),
    "total": ("add", 0),
    "prod": ("multiply", 1),
    "max": ("maximum", -math.inf),
    "min": ("minimum", math.inf),
}

_TEMPLATE = """\
typedef {type} T;
typedef long long Index;

// A group of axes, innermost first, with each array's strides in elements.
struct Axes {{ Index size, rank, shape[{rank}], strides[{rank}][{arrays}]; }};
struct Layout {{ Index columns, splits, splits_first; Axes kept, reduced; }};

static __device__ inline void locate(const Axes& axes, Index position, const Index* from, Index* at) {{
#pragma unroll
    for (int array = 0; array < {arrays}; ++array) at[array] = from[array];
#pragma unroll
    for (int axis = 0; axis < {rank}; ++axis) {{
        if (axis >= axes.rank) break;
        const Index rest = axis + 1 < axes.rank ? position / axes.shape[axis] : 0;
        const Index along = position - rest * axes.shape[axis];
#pragma unroll
        for (int array = 0; array < {arrays}; ++array) at[array] += along * axes.strides[axis][array];
        position = rest;
    }}
}}

extern "C" __global__ void {name}({parameters}, const Layout layout) {{
    const Index thread = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= layout.columns * layout.splits) return;
    const Index column = layout.splits_first ? thread / layout.splits : thread % layout.columns;
    const Index split = layout.splits_first ? thread % layout.splits : thread / layout.columns;
    const Index origin[{arrays}] = {{}};
    Index base[{arrays}], at[{arrays}];
    {start_totals}
    for (Index k = column; k < layout.kept.size; k += layout.columns) {{
        locate(layout.kept, k, origin, base);
        {start_partials}
#pragma unroll 4
        for (Index r = split; r < layout.reduced.size; r += layout.splits) {{
            locate(layout.reduced, r, base, at);
            {body}
        }}
        {store_partials}
    }}
    {store_totals}
}}
"""


def partial_dtype(reducer: str, dtype: np.dtype) -> np.dtype:
    """The type in which a kernel that computes in ``dtype`` reduces."""
    return FLOAT64 if reducer == "total" or (dtype == FLOAT32 and reducer not in ("max", "min")) else dtype


def kernel_source(program: Program, dtype: np.dtype, arguments: Sequence[np.dtype | None], rank: int) -> str:
    """The kernel for arguments that are arrays of these dtypes, or numbers where ``None``.

    Its parameters are the arguments, the results and a `Layout`. That lists the strides of the arguments that are
    arrays, then once those of all results that are not reduced.
    """
    number = _TYPES[INT64 if dtype == INT64 else FLOAT64]
    parameters, reads, arrays = [], [], 0
    for i, own in enumerate(arguments):
        parameters.append(f"const {number} a{i}" if own is None else f"const {_TYPES[own]}* __restrict__ a{i}")
        reads.append(f"a{i}" if own is None else f"a{i}[at[{arrays}]]")
        arrays += own is not None

    body = [f"const T v{i} = {_expression(step, dtype, reads)};" for i, step in enumerate(program.instructions)]
    lines: dict[str, list[str]] = {"start_totals": [], "start_partials": [], "store_partials": [], "store_totals": []}
    for i, (position, reducer, is_boolean) in enumerate(program.results):
        own = partial_dtype(reducer, dtype) if reducer else BOOL if is_boolean else dtype
        parameters.append(f"{_TYPES[own]}* __restrict__ out{i}")
        if reducer is None:
            body.append(f"out{i}[at[{arrays}]] = v{position};")
            continue
        primitive, start = _REDUCERS[reducer]
        kind, place = ("totals", "thread") if reducer == "total" else ("partials", "split * layout.kept.size + k")
        lines[f"start_{kind}"].append(f"{_TYPES[own]} r{i} = {_literal(start, own)};")
        body.append(f"r{i} = {_EXPRESSIONS[primitive].format(f'r{i}', f'v{position}')};")
        lines[f"store_{kind}"].append(f"out{i}[{place}] = r{i};")

    return _TEMPLATE.format(
        name=KERNEL_NAME,
        type=_TYPES[dtype],
        rank=rank,
        arrays=arrays + 1,
        parameters=", ".join(parameters),
        body=("\n" + " " * 12).join(body),
        **{slot: " ".join(statements) for slot, statements in lines.items()},
    )


def _expression(step: Instruction, dtype: np.dtype, reads: Sequence[str]) -> str:
    if not step.operands:
        return reads[int(step.value)] if step.name == "argument" else _literal(step.value, dtype)
    pattern = (_ON_INTEGERS if dtype == INT64 else _EXPRESSIONS).get(step.name, step.name + "{f}({0})")
    return pattern.format(*(f"v{operand}" for operand in step.operands), f="f" if dtype == FLOAT32 else "")


def _literal(value: float, dtype: np.dtype) -> str:
    if dtype == INT64:
        value = int(max(min(value, 2**63 - 1), -(2**63)))
        return "(-9223372036854775807LL - 1)" if value == -(2**63) else f"{value}LL"
    if math.isfinite(value):
        return repr(float(value))
    # A run-time compiler has no <cmath>, and so no name for infinity or NaN.
    return f"__longlong_as_double({struct.unpack('q', struct.pack('d', value))[0]}LL)"
