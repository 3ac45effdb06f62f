"""The reverse walk: accumulation, recording modes, depth and memory."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pulsatrix as px

pytestmark = pytest.mark.usefixtures("backend")


def leaf(value):
    return px.Tensor(value, requires_grad=True)


def test_a_shared_value_is_counted_once_per_backward():
    x = leaf(1.0)
    u = 3 * x
    y = u * u + u
    y.backward()
    assert (x.grad.item(), u.grad, x.grad.requires_grad) == (21, None, False)
    y.backward()
    assert x.grad.item() == 42
    x.grad = None
    y.backward(2)
    assert x.grad.item() == 42


def test_a_ladder_of_diamonds_is_walked_once():
    y = x = leaf(1.0)
    for _ in range(100):
        y = y + y
    assert px.grad(y, x)[0].item() == 2.0**100


def test_grad_reaches_intermediates_and_leaves_no_trace():
    x, unused = leaf(2.0), leaf([1.0, 1.0])
    u = x * x
    assert [g.tolist() for g in px.grad(u * u, [u, x, unused, x])] == [8, 32, [0, 0], 32]
    assert x.grad is None


def test_higher_derivatives():
    x = leaf(2.0)
    y = x**4
    for expected in (32, 48, 48, 24):
        assert not px.grad(y, x)[0].requires_grad
        (y,) = px.grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(expected)


def test_create_graph_records_the_upstream_gradient():
    x, upstream = leaf([2.0, 3.0]), leaf([1.0, 1.0])
    (gradient,) = px.grad(x * x, x, upstream, create_graph=True)
    assert px.grad(gradient.sum(), upstream)[0].tolist() == [4, 6]


def test_detach_and_no_grad_cut_the_graph():
    x = leaf(3.0)
    assert px.grad(x * x.detach(), x)[0].item() == 3
    assert not px.no_grad()(px.exp)(x).requires_grad
    with pytest.raises(KeyError), px.no_grad():
        assert not (x * x).requires_grad
        raise KeyError
    assert (x * x).requires_grad


def test_one_no_grad_object_can_be_nested():
    x, block = leaf(3.0), px.no_grad()
    with block:
        with block:
            pass
        assert not (x * x).requires_grad
    assert (x * x).requires_grad


def test_no_grad_belongs_to_its_thread():
    x = leaf(3.0)
    with px.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: x * x).result().requires_grad


def test_a_very_deep_graph_is_walked_and_freed():
    def chain(x):
        for _ in range(50_000):
            x = x + 1
        return x

    x = px.Tensor(50_000.0, dtype="float64", requires_grad=True)
    context = px.ExplainerContext(chain)
    context.forward_pass(x)
    assert context.backward_pass(1.0).item() == 1
    assert context.relevance_pass(1.0, px.LRPRuleConfig(0)).item() == pytest.approx(0.5)
    first = weakref.ref(context.graph().node(0))
    del context
    assert first() is None


@pytest.mark.parametrize("create_graph", [False, True])
def test_graphs_are_freed_without_the_cycle_collector(create_graph):
    nn = px.nn
    layers = [nn.Conv2DModule(1, 2, 1), nn.BatchNormModule(2), nn.TanhModule(), nn.MaxPool2DModule(2)]
    model = nn.SequentialModule([*layers, nn.GroupNormModule(1, 2), nn.FlattenModule(), nn.SoftmaxModule()])

    def use():
        x = leaf([[[[1, 2], [3, 4]]]])
        y = px.power_mean(model(x))
        y.backward()
        results = px.grad(y, x, create_graph=create_graph), px.explain(model, x, create_graph=create_graph)
        model.forward(x)
        model.release_activations()
        return weakref.ref(x.node), weakref.ref(results[1].values.array)

    use()  # tracing a formula for the first time may leave cycles of its own
    gc.disable()
    try:
        assert [reference() for reference in use()] == [None, None]
    finally:
        gc.enable()


def test_misuse_is_explained():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match="needs its gradient given"):
        x.backward()
    with pytest.raises(ValueError, match=r"must have shape \(2,\), got \(1,\)"):
        x.backward([1.0])
    with pytest.raises(RuntimeError, match="no graph"):
        px.Tensor(1.0).backward()
    with pytest.raises(ValueError, match="input 1 is not tracked"):
        px.grad(x.sum(), [x, x.detach()])
