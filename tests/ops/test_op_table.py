"""The properties that every op has, on every backend."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from op_table import ROWS

import pulsatrix as px

pytestmark = pytest.mark.usefixtures("backend")
every_op = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
every_differentiable_op = pytest.mark.parametrize(
    "row", [row for row in ROWS if row.differentiable], ids=lambda row: row.name
)
SMALL, ODD = 2, 37
# Large enough that no quotient is ill-conditioned, and that the stabiliser's account matters.
METHOD = px.LRP(px.LRPRuleConfig(epsilon=0.05))


def tensors(arrays, dtype="float64", backend=None):
    return tuple(px.Tensor(array, backend, dtype=dtype, requires_grad=True) for array in arrays)


def scattered(array, dtype):
    """The same values as a view: reversed, with gaps, and with its axes in the opposite order in memory."""
    spread = np.flip(np.stack([array, array + 1], -1).T)
    tensor = px.Tensor(np.ascontiguousarray(spread), dtype=dtype, requires_grad=True)
    return tensor[(slice(None, None, -1),) * tensor.ndim].T[..., 0]


def three_rules(row, inputs):
    """The value, then the gradients, then the relevance of each input."""
    output = row.function(*inputs)
    upstream = np.random.default_rng(1).standard_normal(output.shape)
    relevance = px.explain(row.function, inputs, upstream, method=METHOD).values
    return [output, *px.grad(output, inputs, upstream), *relevance]


def assert_slope(function, arrays, rng):
    """Compare the gradient of a scalar function with a central difference along a random direction."""
    directions, step = [rng.standard_normal(array.shape) for array in arrays], 1e-6

    def at(distance):
        return function(tensors([x + distance * d for x, d in zip(arrays, directions, strict=True)])).item()

    inputs = tensors(arrays)
    gradients = px.grad(function(inputs), inputs)
    slope = sum((g.numpy() * d).sum() for g, d in zip(gradients, directions, strict=True))
    assert slope == pytest.approx((at(step) - at(-step)) / (2 * step), rel=1e-5, abs=1e-6)


def test_every_public_op_has_a_row():
    assert {row.name.split()[0] for row in ROWS} == set(px.ops.__all__) - {"check_op"}


@every_op
def test_value(row):
    for n in (0, 1, SMALL, ODD):
        arrays = row.inputs(n)
        expected = np.asarray(row.reference(*arrays))
        for dtype, tolerance in (("float64", 1e-11), ("float32", 2e-5)):
            output = row.function(*tensors(arrays, dtype))
            assert (output.shape, output.dtype.kind) == (expected.shape, expected.dtype.kind)
            assert output.requires_grad == row.differentiable
            assert_allclose(output.numpy(), expected, rtol=tolerance, atol=tolerance)
            if row.differentiable and row.name != "astype":
                assert output.dtype == dtype


@every_differentiable_op
def test_gradient(row):
    px.check_op(row.function, *row.inputs(SMALL))


@every_differentiable_op
def test_second_derivative(row, rng):
    arrays = row.inputs(SMALL)
    upstream = rng.standard_normal(np.shape(row.reference(*arrays)))
    weights = [rng.standard_normal(array.shape) for array in arrays]

    def weighted_gradient(inputs):
        # Squaring makes the upstream gradient depend on the inputs, so that linear ops are tested too.
        gradients = px.grad(row.function(*inputs) ** 2, inputs, upstream, create_graph=True)
        return sum((g * w + x).sum() for g, w, x in zip(gradients, weights, inputs, strict=True))

    assert_slope(weighted_gradient, arrays, rng)


@every_differentiable_op
def test_relevance_can_be_differentiated(row, rng):
    arrays = row.inputs(SMALL)
    target = rng.standard_normal(np.shape(row.reference(*arrays)))
    weights = [rng.standard_normal(array.shape) for array in arrays]

    def weighted_relevance(inputs):
        values = px.explain(row.function, inputs, target, method=METHOD, create_graph=True).values
        return sum((r * w + x).sum() for r, w, x in zip(values, weights, inputs, strict=True))

    assert_slope(weighted_relevance, arrays, rng)


@every_differentiable_op
def test_conservation_whichever_operands_are_signals(row, rng):
    inputs = tensors(row.inputs(3))
    output = row.function(*inputs).numpy()
    target = rng.standard_normal(output.shape)
    for signals in {tuple(range(len(inputs))), *((position,) for position in range(len(inputs)))}:

        def function(*given, signals=signals):
            return row.function(*(given[signals.index(i)] if i in signals else x for i, x in enumerate(inputs)))

        answer = px.explain(function, tuple(inputs[i] for i in signals), target, method=METHOD)
        ledger = answer.ledger
        assert ledger.seed == pytest.approx((output * target).sum())
        assert ledger.inputs == pytest.approx(sum(values.numpy().sum() for values in answer.values))
        assert ledger.unexplained == pytest.approx(0, abs=1e-9)
        assert (ledger.rules == 0) == row.conserves


@every_differentiable_op
def test_float32_views_and_empty_tensors_agree_with_numpy(row, backend):
    for n in (0, 1, ODD):
        arrays = row.inputs(n)
        expected = three_rules(row, tensors(arrays, "float32", "numpy"))
        assert [result.shape for result in expected[1:]] == [array.shape for array in arrays] * 2
        for inputs in (tensors(arrays, "float32"), tuple(scattered(array, "float32") for array in arrays)):
            for result, oracle in zip(three_rules(row, inputs), expected, strict=True):
                assert (result.shape, result.dtype) == (oracle.shape, oracle.dtype)
                scale = np.abs(oracle.numpy()).max(initial=1)
                assert_allclose(result.numpy(), oracle.numpy(), rtol=0, atol=1e-4 * scale, equal_nan=False)
