"""`ComputationGraph` and `Autograd`, driven by hand."""

import pytest

import pulsatrix as px
from pulsatrix import OpType


@pytest.fixture
def diamond():
    graph = px.ComputationGraph()
    graph.add_node(OpType.ELEMENTWISE, (2,), "x")
    graph.add_node(OpType.LINEAR, (2,), parent_ids=[0])
    graph.add_node(OpType.LINEAR, [2], parent_ids=[0])
    graph.add_node(OpType.REDUCTION, (), "y", (1, 2))
    return graph


def test_structure(diamond):
    assert (diamond.node_count(), diamond.topological_order()) == (4, [0, 1, 2, 3])
    assert (diamond.nodes_by_op_type(OpType.LINEAR), diamond.nodes_by_op_type(OpType.CONV)) == ([1, 2], [])
    node = diamond.node(3)
    assert (node.id, node.op_type, node.shape, node.label, node.parent_ids) == (3, OpType.REDUCTION, (), "y", (1, 2))


@pytest.mark.parametrize("id", [-1, 4])
def test_an_unknown_node_is_an_error(diamond, id):
    with pytest.raises(ValueError, match=f"no node {id}"):
        diamond.add_node(OpType.LINEAR, (), parent_ids=[id])
    assert diamond.node_count() == 4


def test_gradients_add_up_and_the_graph_outlives_them(diamond, backend):
    autograd = px.Autograd()
    autograd.register_backward(1, lambda grad: grad * 2)
    autograd.register_backward(2, lambda grad: grad.numpy() * 10)
    autograd.register_backward(3, lambda grad: (grad * [1, 2], grad * [3, 4]))
    for _ in range(2):
        autograd.backward(diamond, 3, 1.0)
        assert [autograd.gradient(id).tolist() for id in range(4)] == [[32, 44], [1, 2], [3, 4], 1]
    autograd.backward(diamond, 2, [1.0, 0.0])
    assert autograd.gradient(0).tolist() == [10, 0]
    with pytest.raises(RuntimeError, match="no gradient has reached node 1"):
        autograd.gradient(1)


def test_misuse_is_explained(diamond):
    autograd = px.Autograd()
    with pytest.raises(ValueError, match=r"must have shape \(\)"):
        autograd.backward(diamond, 3, [1.0])
    with pytest.raises(RuntimeError, match=r"node 3.*no registered backward"):
        autograd.backward(diamond, 3, 1.0)
    autograd.register_backward(3, lambda grad: grad)
    with pytest.raises(ValueError, match="2 operands"):
        autograd.backward(diamond, 3, 1.0)
