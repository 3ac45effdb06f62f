"""`ExplainerContext`: the three passes, one at a time."""

import pytest
from numpy.testing import assert_allclose

import pulsatrix as px
from pulsatrix import LRPRule, LRPRuleConfig, OpType, nn

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("form", [list, nn.SequentialModule, lambda layers: lambda x: layers[1](layers[0](x))])
def test_every_node_has_an_activation_a_gradient_and_a_relevance(form):
    layer = nn.LinearModule(2, 2, bias=False)
    layer.weight.assign([[2, 1], [-1, -1]])
    context = px.ExplainerContext(form([layer, nn.ReluModule()]))
    assert context.forward_pass([[1.0, 2.0]]).tolist() == [[4, 0]]
    layer.weight.assign([[0, 0], [0, 0]])  # the graph keeps the weight that it ran with
    for _ in range(2):
        assert context.relevance_pass([[8, 0]], LRPRuleConfig(0)).tolist() == [[4, 4]]
        assert context.backward_pass([[1, 1]]).tolist() == [[2, 1]]
    graph = context.graph()
    assert (graph.node_count(), graph.nodes_by_op_type(OpType.LINEAR), graph.node(2).parent_ids) == (3, [1], (1,))
    assert [context.activation(id).tolist() for id in range(3)] == [[[1, 2]], [[4, -3]], [[4, 0]]]
    assert [context.gradient(id).tolist() for id in range(3)] == [[[2, 1]], [[1, 0]], [[1, 1]]]
    assert [context.relevance(id).tolist() for id in range(3)] == [[[4, 4]], [[8, 0]], [[8, 0]]]
    assert (context.ledger().inputs, layer.weight.grad) == (8, None)


def test_a_missing_rule_names_the_module():
    context, gamma = px.ExplainerContext([nn.LinearModule(2, 2), nn.SoftmaxModule()]), LRPRuleConfig(rule=LRPRule.GAMMA)
    output = context.forward_pass([[1.0, 2.0]])
    with pytest.raises(ValueError, match="1: SoftmaxModule has no GAMMA rule"):
        context.relevance_pass(output, gamma)
    assert context.relevance_pass(output, px.LRP(gamma)).shape == (1, 2)


def test_a_missing_rule_is_found_before_anything_propagates(monkeypatch):
    monkeypatch.setattr(type(px.relu), "relevance", lambda *_: pytest.fail("relevance was propagated"))
    context = px.ExplainerContext(lambda x: px.relu(px.softmax(x)))
    with pytest.raises(ValueError, match="softmax has no FLAT rule; it offers EPSILON"):
        context.relevance_pass(context.forward_pass([1.0, 2.0]), lambda node: LRPRuleConfig(rule=LRPRule.FLAT))


def test_several_inputs_come_first_in_the_graph():
    context = px.ExplainerContext(lambda a, b: px.exp(b) * a)
    context.forward_pass(([2.0], [0.0]))
    assert [context.activation(id).item() for id in range(4)] == [2, 0, 1, 2]
    assert_allclose([gradient.item() for gradient in context.backward_pass([1])], [1, 2])


def test_passes_must_come_in_order():
    context = px.ExplainerContext(px.relu)
    for call in (context.graph, lambda: context.backward_pass([1]), lambda: context.relevance_pass([1])):
        with pytest.raises(RuntimeError, match="needs a forward_pass"):
            call()
    context.backward_pass(context.forward_pass([1.0]))
    context.forward_pass([1.0])
    with pytest.raises(RuntimeError, match="needs a backward_pass"):
        context.gradient(0)
    with pytest.raises(RuntimeError, match="needs a relevance_pass"):
        context.relevance(0)
    with pytest.raises(ValueError, match=r"relevance_out must have shape \(1,\)"):
        context.relevance_pass([1, 2])
