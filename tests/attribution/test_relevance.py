"""Relevance outside the affine layers, and the ledger's accounts, on cases small enough to work out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pulsatrix as px
from pulsatrix import LRP, LRPRule, LRPRuleConfig, nn

pytestmark = pytest.mark.usefixtures("backend")
PLAIN = LRP(LRPRuleConfig(epsilon=0))
W = [[1.0, 2.0], [0.0, 1.0]]


def dense(weight, bias=None):
    layer = nn.LinearModule(len(weight[0]), len(weight), bias=bias is not None)
    layer.load_state_dict({"weight": weight} if bias is None else {"weight": weight, "bias": bias})
    return layer


def assert_explains(answer, values, **accounts):
    assert_allclose(answer.values.numpy().ravel(), values, rtol=1e-5, atol=1e-6)
    for account in ("bias", "stabilizer", "constants", "rules", "unexplained"):
        expected = pytest.approx(accounts.get(account, 0), abs=1e-5)
        assert getattr(answer.ledger, account) == expected, account
        assert sum(getattr(row, account) for row in answer.ledger.rows) == expected, account


# Each function is explained at x = (2, 6), with the sum of its outputs as the seed.
TABLE = {
    "sum": (lambda x: x[0] + x[1], [2, 6], {}),
    "difference": (lambda x: x[0] - x[1], [2, -6], {}),
    "constant term": (lambda x: x.sum() + 3, [2, 6], {"constants": 3}),
    "constant minuend": (lambda x: 10 - x, [-2, -6], {"constants": 20}),
    "parameter term": (lambda x: x + nn.Parameter([1.0, 2.0]), [2, 6], {"constants": 3}),
    "mean": (px.mean, [1, 3], {}),
    "average pooling": (lambda x: px.avg_pool2d(x.reshape(1, 1, 1, 2), (1, 2)), [1, 3], {}),
    "times a parameter": (lambda x: nn.Parameter([3.0, -1.0]) * x, [6, -6], {}),
    "times a detached signal": (lambda x: x[0] * x[1].detach(), [12, 0], {}),
    "quotient": (lambda x: x[1] / x[0], [0, 3], {}),
    "constant numerator": (lambda x: 6 / x, [0, 0], {"constants": 4}),
    "two signals": (lambda x: x[0] * x[1], [6, 6], {}),
    "product": (px.prod, [6, 6], {}),
    "two signal matrices": (lambda x: x[None, :1] @ x[1:, None], [6, 6], {}),
    "matrix and a constant": (lambda x: x @ [3.0, -2.0], [6, -12], {}),
    "bias": (lambda x: px.linear(x, [[2.0, 1.0]], [1.5]), [4, 6], {"bias": 1.5}),
    "unary": (px.log, np.log([2, 6]), {}),
    "power": (lambda x: x**2, [4, 36], {}),
    "unmerged batch norm": (lambda x: px.batch_norm(x[None], [1, 1], [1, 1], [2, 2], [5, 5], 0), [7, 15], {}),
    "where": (lambda x: px.where(x > 3, x, 5), [0, 6], {"constants": 5}),
    "maximum": (lambda x: px.maximum(x, 4), [0, 6], {"constants": 4}),
    "clip": (lambda x: x.clip(0, 4), [2, 0], {"constants": 4}),
    "min": (px.min, [2, 0], {}),
    "repeated index": (lambda x: x[[1, 0, 1, 1]], [2, 18], {}),
    "padding": (lambda x: px.pad(x, 1, constant_values=1), [2, 6], {"constants": 2}),
    "zero denominator": (lambda x: px.sigmoid(3 * x[0] - x[1]), [0, 0], {"stabilizer": 0.5}),
}


@pytest.mark.parametrize(("function", "values", "accounts"), TABLE.values(), ids=TABLE)
@pytest.mark.parametrize("create_graph", [False, True])
def test_table(function, values, accounts, create_graph):
    x = px.Tensor([2.0, 6.0])
    answer = px.explain(function, x, px.ones_like(function(x)), method=PLAIN, create_graph=create_graph)
    assert_explains(answer, values, **accounts)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_stabilizer_moves_a_denominator_away_from_zero(sign):
    answer = px.explain(px.sum, [1.0 * sign, 2.0 * sign], method=LRP(LRPRuleConfig(epsilon=1)))
    assert_explains(answer, [0.75 * sign, 1.5 * sign], stabilizer=0.75 * sign)


def test_the_sign_of_zero_is_one():
    answer = px.explain(lambda x: px.exp(x.sum()), [1.0, -1.0], method=LRP(LRPRuleConfig(epsilon=0.5)))
    assert_explains(answer, [2, -2], stabilizer=1)


@pytest.mark.parametrize("method", [PLAIN, LRP()], ids=["plain", "default"])
def test_the_ledger_names_the_node_where_branches_cancel(method):
    model = nn.SequentialModule({"block": nn.ResidualModule(dense([[-1.0]])), "end": nn.SigmoidModule()})
    answer = px.explain(model, [[1.0]], method=method)
    assert np.isfinite(answer.values.item())
    assert max(answer.ledger.rows, key=lambda row: row.stabilizer).node == "block (add)"
    assert "block (add)" in repr(answer.ledger)
    assert "end (sigmoid)" in answer.ledger.table()


def test_softmax_is_declared_not_to_conserve():
    x = np.array([1.0, 2.0, -0.5])
    y = np.exp(x) / np.exp(x).sum()
    seed = y * [0, 1, 0]
    values = x * (seed - y * seed.sum())
    assert_explains(px.explain(px.softmax, x), values, rules=seed.sum() - values.sum())


@pytest.mark.parametrize(
    "masked",
    [lambda x: x + [0, 0, -np.inf], lambda x: x - [0, 0, np.inf], lambda x: px.where([1, 1, 0], x, -np.inf)],  # noqa: RUF005
    ids=["added", "subtracted", "selected"],
)
@pytest.mark.parametrize("head", [px.softmax, lambda x: x], ids=["softmax", "logits"])
def test_a_masked_input_gets_nothing(masked, head):
    alone = px.explain(head, [1.0, 2.0])
    assert_explains(
        px.explain(lambda x: head(masked(x)), [1.0, 2.0, 3.0]), [*alone.values.numpy(), 0], rules=alone.ledger.rules
    )


def test_group_norm_is_affine_with_its_scale_held_constant(rng):
    x, weight, bias, target = rng.standard_normal((4, 3))
    matrix = weight[:, None] * (np.eye(3) - 1 / 3) / np.sqrt(x.var() + 1e-5)
    answer = px.explain(lambda x: px.group_norm(x, 1, weight, bias), [x], [target], method=PLAIN)
    assert_explains(answer, x * (target @ matrix), bias=target @ bias)


@pytest.mark.parametrize(
    "residual",
    [
        lambda x: px.linear(x, W) + x,
        lambda x: nn.ResidualModule(dense(W))(x),
        lambda x: px.stack([x @ np.transpose(W), x]).sum(0),
    ],
    ids=["plus", "module", "stack"],
)
def test_a_residual_however_written(residual):
    assert_explains(px.explain(residual, [[1.0, 1.0]], 0, method=PLAIN), [2, 2])


def test_the_bias_may_be_left_out_of_the_denominator():
    layer, x = dense([[2.0, 1.0]], [1.0]), [[1.0, 1.0]]
    assert_explains(px.explain(layer, x, method=PLAIN), [2, 1], bias=1)
    method = LRP(LRPRuleConfig(0, epsilon_bias_in_denominator=False))
    assert_explains(px.explain(layer, x, method=method), [8 / 3, 4 / 3])


def test_two_negatives_make_a_positive_contribution():
    assert_explains(
        px.explain(dense([[1.0, -3.0]]), [[1.0, -1.0]], method=LRP(LRPRuleConfig(0, LRPRule.ALPHA_BETA))), [1, 3]
    )


@pytest.mark.parametrize(
    "before",
    [
        lambda x: px.relu(x) - 2,
        lambda x: px.relu(x) * -1,
        lambda x: -px.exp(x),
        lambda x: px.relu(x) + x,
        px.log_softmax,
    ],
)
def test_a_sign_is_assumed_only_where_it_is_certain(before):
    layer, x, method = dense([[1.0, -3.0]]), px.Tensor([[1.0, -1.0]]), LRP(LRPRuleConfig(0, LRPRule.ALPHA_BETA))
    whole, alone = px.explain(lambda x: layer(before(x)), x, method=method), px.explain(layer, before(x), method=method)
    assert whole.ledger.rows[0] == alone.ledger.rows[0]


def test_a_missing_branch_of_alpha_beta_goes_to_the_stabilizer():
    method = LRP(LRPRuleConfig(0, LRPRule.ALPHA_BETA, alpha=2, beta=1))
    assert_explains(px.explain(dense([[1.0, 3.0]]), [[1.0, 1.0]], method=method), [2, 6], stabilizer=-4)


def test_gamma_passes_nothing_through_a_zero_output():
    method = LRP(LRPRuleConfig(rule=LRPRule.GAMMA))
    assert_explains(
        px.explain([dense([[1.0, -1.0]]), nn.SigmoidModule()], [[1.0, 1.0]], method=method), [0, 0], stabilizer=0.5
    )


def test_relevance_inside_a_loss():
    layer = dense([[2.0, 3.0]])
    loss = px.explain(layer, [[1.0, 1.0]], method=PLAIN, create_graph=True).values[0, 1] ** 2
    loss.backward()
    assert loss.item() == pytest.approx(9)
    assert_allclose(layer.weight.grad.numpy(), [[0, 6]], atol=1e-5)
