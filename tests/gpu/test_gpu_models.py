"""A small residual network on a GPU backend: its numbers, its transfers, and its memory."""

import copy
import gc
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pulsatrix as px
from pulsatrix import nn

pytestmark = pytest.mark.gpu_code

PRESETS = [
    px.LRP(),
    px.LRP.recommended(),
    px.LRP.epsilon_plus(),
    px.LRP.epsilon_plus_flat(),
    px.LRP.epsilon_alpha2_beta1(),
    px.LRP.epsilon_gamma_box([-4, -5, -6], 5),
]


def network(backend):
    def block(inputs, **options):
        return [nn.Conv2DModule(inputs, 4, 3, backend, padding=1, **options), nn.BatchNormModule(4, backend)]

    stem = [*block(3, stride=2), nn.ReluModule(), nn.MaxPool2DModule(3, stride=2, padding=1)]
    residual = nn.ResidualModule(nn.SequentialModule([*block(4), nn.ReluModule(), *block(4, bias=False)]))
    head = [nn.ReluModule(), nn.AdaptiveAvgPool2DModule(1), nn.FlattenModule(), nn.LinearModule(4, 5, backend)]
    return nn.SequentialModule([*stem, residual, *head])


@pytest.fixture
def images(rng):
    return rng.standard_normal((2, 3, 13, 16)).astype(np.float32)


@pytest.fixture
def on_cpu(images):
    model = network("numpy")
    model(images)  # gives the running statistics values of their own
    return model


@pytest.fixture
def on_gpu(on_cpu, gpu, device):
    return copy.deepcopy(on_cpu).to(gpu)


def assert_close(result, expected):
    assert_allclose(result.numpy(), expected.numpy(), rtol=0, atol=1e-4 * np.abs(expected.numpy()).max() + 1e-6)


def assert_same_state(model, other):
    assert model.state_dict().keys() == other.state_dict().keys()
    for name, tensor in model.state_dict().items():
        assert_array_equal(tensor.numpy(), other.state_dict()[name].numpy(), err_msg=name, strict=True)


def backends_of(model):
    return {tensor.backend.name for tensor in model.state_dict().values()}


@pytest.mark.parametrize("training", [True, False])
def test_forward_and_backward_match_the_cpu_and_never_wait(on_cpu, on_gpu, images, device, training):
    for model in (on_cpu, on_gpu):
        model.set_training(training)
        px.log_softmax(model(images), -1)[[0, 1], [3, 1]].sum().backward()
    assert device.waits == 0
    for result, expected in zip(on_gpu.parameters(), on_cpu.parameters(), strict=True):
        assert_close(result.grad, expected.grad)
    assert device.waits > 0


@pytest.mark.parametrize("target", [None, 3, [0, 4]], ids=str)
@pytest.mark.parametrize("method", PRESETS, ids=lambda method: method.name)
def test_an_explanation_matches_the_cpu_and_reads_the_device_once(on_cpu, on_gpu, images, device, method, target):
    result, expected = (px.explain(model, images, target, method=method) for model in (on_gpu, on_cpu))
    assert (device.downloads, device.waits) == (1, 1)
    assert_close(result.values, expected.values)
    assert result.target.tolist() == expected.target.tolist()
    assert result.ledger.inputs == pytest.approx(expected.ledger.inputs, rel=1e-3, abs=1e-5)


def test_an_explanation_reads_a_pending_index_check_too(on_gpu, images, device):
    px.explain(lambda x: on_gpu(x)[:, [4, 0]], on_gpu.as_inputs([images])[0])
    assert (device.downloads, device.waits) == (2, 2)


def test_state_moves_to_the_device_and_back(on_cpu, gpu):
    there, back = network(gpu), network("numpy")
    there.load_state_dict(on_cpu.state_dict())
    back.load_state_dict(there.state_dict())
    assert (backends_of(there), backends_of(back)) == ({gpu.name}, {"numpy"})
    assert_same_state(there, on_cpu)
    assert_same_state(back, on_cpu)


def test_a_pickle_comes_back_on_the_same_backend(on_cpu, on_gpu, gpu):
    restored = pickle.loads(pickle.dumps(on_gpu))
    assert all(parameter.backend is gpu for parameter in restored.parameters())
    assert_same_state(restored, on_cpu)


def test_running_out_of_memory_anywhere_in_an_explanation_leaves_the_model_usable(on_cpu, on_gpu, images, device):
    expected, failures = px.explain(on_cpu, images).values, 0
    for room in range(0, 10**6, 4000):
        device.memory_limit = device.memory_used + room
        try:
            result = px.explain(on_gpu, images).values
            break
        except MemoryError:
            failures += 1
    assert failures > 5
    assert_close(result, expected)
    assert on_gpu.is_training()
    assert_same_state(on_gpu, on_cpu)


def test_a_failed_explanation_gives_its_memory_back(on_gpu, images, device):
    px.explain(on_gpu, images)  # fills the caches of folded weights
    gc.collect()
    before = device.memory_used
    device.memory_limit = before + 20_000
    with pytest.raises(MemoryError):
        px.explain(on_gpu, images)
    gc.collect()
    assert device.memory_used == before


def test_running_out_of_memory_half_way_through_a_move_moves_nothing(on_cpu, gpu, images, device):
    model = copy.deepcopy(on_cpu)
    device.memory_limit = sum(tensor.numpy().nbytes for tensor in model.state_dict().values()) // 2
    with pytest.raises(MemoryError):
        model.to(gpu)
    assert device.uploads > 1
    assert backends_of(model) == {"numpy"}
    assert_same_state(model, on_cpu)
    device.memory_limit = math.inf
    assert_close(model.to(gpu)(images), on_cpu(images))
