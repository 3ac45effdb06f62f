"""Making tensors, and getting values out of them."""

import copy
import pickle

import numpy as np
import pytest

import pulsatrix as px

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("data", "settings", "dtype"),
    [
        ([1.0], {}, "float32"),
        (np.ones(1, "float64"), {}, "float32"),
        (np.ones(1, "float16"), {}, "float32"),
        (np.ones(1, ">f4"), {}, "float32"),
        (np.ones(1, "uint8"), {}, "int64"),
        ([True], {}, "bool"),
        ([1], {"requires_grad": True}, "float32"),
        ([1], {"dtype": "float64"}, "float64"),
    ],
)
def test_dtype(data, settings, dtype, backend):
    tensor = px.Tensor(data, **settings)
    assert (tensor.dtype, tensor.tolist(), tensor.backend) == (dtype, [1], backend)
    assert px.Tensor(tensor).dtype == dtype


def test_plain_operands_take_the_precision_of_the_tensor():
    x = px.Tensor([1.0], dtype="float64")
    for operand in (0.1, [0.1], np.array([0.1]), np.float64(0.1)):
        assert (x + operand).tolist() == (operand + x).tolist() == [1.1]
        assert (operand * x.astype("float32")).dtype == "float32"


def test_an_array_on_the_left_defers_to_the_tensor():
    x, array = px.Tensor([2.0], requires_grad=True), np.array([4.0])
    results = [array + x, array - x, array * x, array / x, array**x, array @ x]
    assert [y.item() for y in results] == [6, 2, 8, 2, 16, 8]
    assert all(y.requires_grad for y in results)
    assert [((array < 0) & (x > 0)).item(), ((array < 0) | (x > 0)).item(), (array > x).item()] == [False, True, True]


@pytest.mark.parametrize("build", [lambda x, array: x * x, lambda x, array: x * array * 2], ids=["tensor", "operand"])
def test_overwriting_the_source_changes_nothing(build):
    array = np.array([4.0], "float32")
    x = px.Tensor(array, requires_grad=True)
    y = build(x, array)
    array[0] = 9
    y.backward()
    assert x.grad.tolist() == [8]


def test_overwriting_an_index_or_a_gradient_changes_nothing():
    x, indices, upstream = px.Tensor([1, 2], requires_grad=True), np.array([0]), np.ones(1, "float32")
    y = x[indices]
    indices[0] = 1
    y.backward(upstream)
    upstream[0] = 5
    assert x.grad.tolist() == [1, 0]


@pytest.mark.parametrize("export", [px.Tensor.numpy, np.asarray, np.array, np.ravel, np.from_dlpack])
def test_exports_are_read_only_or_copies(export):
    x = px.Tensor([[1.0, 2.0]])
    for tensor in (x, x * 1, x.T, x[0], x @ np.eye(2)):
        exported = export(tensor)
        assert exported.ravel().tolist() == [1, 2]
        if exported.flags.writeable:
            exported[...] = 0
        assert tensor.flatten().tolist() == [1, 2]


def test_augmented_assignment_makes_a_new_tensor():
    x = alias = px.Tensor([1.0])
    x += 1
    assert (x.item(), alias.item()) == (2, 1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
def test_a_duplicate_is_a_leaf_of_its_own(duplicate):
    x = px.Tensor([2.0], requires_grad=True)
    twin = duplicate(x)
    (twin * twin * x).backward()
    assert (twin.grad.item(), x.grad.item()) == (8, 4)


def test_python_protocols():
    x = px.Tensor([[1.5], [2.0]], requires_grad=True)
    assert (len(x), [float(row) for row in x], int(x[0]), f"{x[0]:.2f}") == (2, [1.5, 2], 1, "1.50")
    assert repr(x[0]) == "Tensor([1.5], dtype=float32, requires_grad=True)"
    assert np.concatenate([x, x]).shape == (4, 1)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: px.Tensor("1"), TypeError, "real numbers"),
        (lambda: px.Tensor([1j]), TypeError, "real numbers"),
        (lambda: px.Tensor(None), TypeError, "real numbers"),
        (lambda: px.Tensor([1], dtype="int64", requires_grad=True), TypeError, "only floats"),
        (lambda: px.Tensor([1], "abacus"), ValueError, "unknown backend 'abacus'"),
        (lambda: bool(px.ones(2)), ValueError, r"shape \(2,\)"),
        (lambda: len(px.Tensor(1)), TypeError, "rank 0"),
    ],
)
def test_bad_input_is_explained(function, error, message):
    with pytest.raises(error, match=message):
        function()


def test_an_export_cannot_be_unlocked():
    with pytest.raises(ValueError, match="WRITEABLE"):
        (px.ones((2, 2)) @ np.eye(2)).numpy().setflags(write=True)
