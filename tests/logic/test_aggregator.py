"""The power mean as a module."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pulsatrix as px
from pulsatrix import LRPRule, LRPRuleConfig
from pulsatrix.logic import AggregatorModule

pytestmark = pytest.mark.usefixtures("backend")


def run(x, p, epsilon=None):
    """The value, the gradient and the relevance, for an upstream of ones."""
    module = AggregatorModule(p=p)
    y = module.forward(x)
    ones = np.ones(y.shape)
    return y.numpy(), module.backward(ones).numpy(), module.propagate_relevance(ones, LRPRuleConfig(epsilon)).numpy()


@pytest.mark.parametrize(
    ("x", "p", "expected"),
    [
        ([0.3, 0.4, 0.5], 2, 0.408248),
        ([0.1, 0.9], 100, 0.893783),
        ([0.1, 0.2], 64, 0.197846),
        ([0.001, 0.5], -20, 0.00103526),
        ([1e30, 1e30], 8, 1e30),
        ([-3.0, 1.0], 1, -1),
        ([-3.0, 3.0], 2, 3),
        ([np.inf, 1.0], 2, np.inf),
        ([np.inf, 1.0], -1, 2),
    ],
)
def test_values(x, p, expected):
    y = AggregatorModule(p=p)(x)
    assert (y.shape, y.dtype) == ((), "float32")
    assert y.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("p", [-20, -1, 0.5, 1, 2, 3.5, 64])
@pytest.mark.parametrize("shape", [(1,), (7,), (7, 3), (5, 2, 3)])
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_the_three_closed_forms(p, shape, scale, rng):
    x = rng.uniform(0.05, 1, shape) * scale
    m = (x**p).mean(0)
    y, gradient, relevance = run(x, p)
    assert y.shape == shape[1:]
    assert_allclose(y, m ** (1 / p), rtol=1e-5)
    assert_allclose(gradient, m ** (1 / p - 1) * x ** (p - 1) / len(x), rtol=1e-4, atol=1e-7)
    assert_allclose(relevance, x**p / (x**p).sum(0), rtol=1e-4, atol=1e-7)
    assert_allclose(run(x, p, 0.01)[2], x**p / ((x**p).sum(0) + 0.01), rtol=1e-4, atol=1e-7)


def test_known_gradients():
    assert_allclose(run([0.3, 0.6, 0.9, 0.2], 2)[1], [0.131559, 0.263117, 0.394676, 0.087706], atol=1e-6)
    assert_allclose(run([0.1, 0.2], 64)[1], [0, 0.989], atol=1e-3)


@pytest.mark.parametrize("p", [1, 2, 3.5, 32])
def test_all_true_and_all_false_columns(p):
    y, gradient, relevance = run([[0.0, 1.0]] * 4, p)
    assert y.tolist() == [0, 1]
    assert gradient.tolist() == relevance.tolist() == [[0.25, 0.25]] * 4


@pytest.mark.parametrize("p", [-1, -2.5])
def test_with_a_negative_exponent_the_zeros_decide(p):
    y, gradient, relevance = run([0, 0.5, 0], p)
    assert (y, relevance.tolist()) == (0, [0.5, 0, 0.5])
    assert_allclose(gradient, np.array([0.5, 0, 0.5]) * (2 / 3) ** (1 / p), rtol=1e-5)


def test_ten_million_truths():
    assert AggregatorModule()(px.full(10_000_000, 0.9)).item() == pytest.approx(0.9, rel=2e-7)


def test_an_explicit_epsilon_shows_in_the_ledger():
    x = [0.1] * 10
    assert_allclose(run(x, 8)[2], 0.1, rtol=1e-6)
    assert_allclose(run(x, 8, 1e-6)[2], 0.00909091, rtol=1e-5)
    ledger = px.explain(AggregatorModule(p=8), x, method=px.LRP(LRPRuleConfig(1e-6))).ledger
    assert ledger.stabilizer / ledger.seed == pytest.approx(10 / 11, rel=1e-5)


def test_outside_the_domain_is_nan_and_no_error():
    assert all(np.isnan(result).all() for result in run([-0.5, 0.5], 2.5))


def test_what_it_says_about_itself(backend):
    module = AggregatorModule()
    assert (module.p(), module.op_type(), module.compute_device()) == (2, px.OpType.REDUCTION, backend.device_type)
    assert module.parameters() == []
    assert [rule for rule in LRPRule if module.supports_lrp_rule(rule)] == [LRPRule.EPSILON]
    assert module.to("numpy")([0.5]).backend.name == "numpy"


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: AggregatorModule(p=0), ValueError, "other than 0"),
        (lambda: AggregatorModule(p=np.nan), ValueError, "finite"),
        (lambda: AggregatorModule(3), TypeError, r"p=3"),
        (lambda: AggregatorModule().forward(0.5), ValueError, "rank 0"),
        (lambda: AggregatorModule().forward([]), ValueError, "empty axis"),
    ],
)
def test_bad_input_is_explained(function, error, message):
    with pytest.raises(error, match=message):
        function()
