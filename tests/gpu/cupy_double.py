"""A stand-in for the ``cupy`` module, on NumPy and the host's C++ compiler.

It offers only what the backends use, and follows CuPy where that differs from NumPy: arrays never turn into
host arrays or scalars by themselves, and an index array that is out of bounds wraps around.
`double_device` holds what a test can watch and set.
"""

import operator as _operator
import types as _types

import double_device as _double
import host_kernels as _host_kernels
import numpy as _np

__version__ = "14.0.0"


def _data(value):
    """The values of an operand, which must be on the device or a number."""
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, int | float | _np.number | _np.bool_):
        return value
    raise TypeError(f"Unsupported type {type(value)}")


def _new(values):
    values = _np.asarray(values)
    return ndarray(values, _double.Allocation(values.nbytes))


def _computed(function, *operands, **options):
    with _np.errstate(all="ignore"):
        return _new(function(*map(_data, operands), **options))


def _binary(function):
    return lambda self, other, /: _computed(function, self, other)


def _reduction(function):
    return lambda self, axis: _computed(function, self, axis=axis)


def _host_key(key, shape):
    """An index for NumPy that selects what CuPy would. With an ellipsis in it, no result is a scalar."""
    key = key if isinstance(key, tuple) else (key,)
    key = key if any(part is Ellipsis for part in key) else (*key, ...)
    parts = [part if part is None or part is Ellipsis or isinstance(part, slice) else _data(part) for part in key]
    is_mask = [isinstance(part, _np.ndarray) and part.dtype == bool for part in parts]
    _double.device.waits += sum(is_mask)
    widths = [p.ndim if mask else int(p is not None and p is not ...) for p, mask in zip(parts, is_mask, strict=True)]
    axis = 0
    for position, part in enumerate(parts):
        if isinstance(part, _np.ndarray) and not is_mask[position] and shape[axis]:
            parts[position] = _np.asarray(part % shape[axis])
        axis += len(shape) - sum(widths) if part is Ellipsis else widths[position]
    return tuple(parts)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values, allocation):
        self._values, self._allocation = values, allocation

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    shape, ndim, dtype, strides, itemsize = (
        property(_operator.attrgetter(f"_values.{name}")) for name in ("shape", "ndim", "dtype", "strides", "itemsize")
    )
    __add__, __truediv__, __matmul__, __eq__ = map(_binary, (_np.add, _np.divide, _np.matmul, _np.equal))
    sum, prod, max, min, argmax = map(_reduction, (_np.sum, _np.prod, _np.max, _np.min, _np.argmax))

    def __iadd__(self, other, /):
        with _np.errstate(all="ignore"):
            self._values += _data(other)
        return self

    def __bool__(self):
        return bool(asnumpy(self))

    def __getitem__(self, key, /):
        return self._view_or_copy(self._values[_host_key(key, self.shape)])

    def __setitem__(self, key, value, /):
        self._values[_host_key(key, self.shape)] = _data(value)

    def reshape(self, *shape):
        return self._view_or_copy(self._values.reshape(*shape))

    def transpose(self, *axes):
        return self._view_or_copy(self._values.transpose(*axes))

    def astype(self, dtype, *, copy=True):
        return self if self.dtype == dtype and not copy else _computed(lambda values: values.astype(dtype), self)

    def _view_or_copy(self, values):
        return ndarray(values, self._allocation) if _np.may_share_memory(values, self._values) else _new(values)


def asarray(a):
    if isinstance(a, ndarray):
        return a
    _double.device.uploads += 1
    return _new(_np.array(a))


def asnumpy(a):
    _double.device.downloads += 1
    _double.device.waits += 1
    return _np.array(a._values, order="C")


def nonzero(a):
    _double.device.waits += 1
    return tuple(map(_new, _np.nonzero(_data(a))))


def empty(shape, dtype):
    """Filled with values that a test will notice, if a kernel leaves any."""
    return full(shape, _np.nan if _np.dtype(dtype).kind == "f" else -(2**62), dtype)


def zeros(shape, dtype):
    return full(shape, 0, dtype)


def full(shape, fill_value, dtype):
    return _new(_np.full(shape, _data(fill_value), dtype))


def broadcast_to(array, shape):
    return array._view_or_copy(_np.broadcast_to(_data(array), shape))


def concatenate(tup, axis):
    return _new(_np.concatenate([_data(array) for array in tup], axis))


def where(condition, x, y):
    return _computed(_np.where, condition, x, y)


def take_along_axis(a, indices, axis):
    return _new(_np.take_along_axis(_data(a), _data(indices) % a.shape[axis], axis))


def _add_at(a, indices, b):
    with _np.errstate(all="ignore"):
        _np.add.at(_data(a), _host_key(indices, a.shape), _data(b))


def _as_strided(x, shape, strides):
    view = _np.lib.stride_tricks.as_strided(_data(x), shape, strides)
    (low, high), (start, end) = (_np.lib.array_utils.byte_bounds(array) for array in (view, _data(x)))
    assert start <= low <= high <= end, "the view reaches outside its array"
    return x._view_or_copy(view)


class _Generator:
    def __init__(self, seed):
        self._generator = _np.random.default_rng([seed, 1])  # CuPy's numbers are not NumPy's

    def random(self, size, dtype):
        return _new(self._generator.random(size, dtype))


class RawKernel:
    def __init__(self, code, name, options=()):
        self._code, self._name = code, name
        _double.sources.add(code)

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024):
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        _host_kernels.launch(self._code, self._name, blocks, threads, [_packed(argument) for argument in args])


def _packed(argument):
    """A device array goes by its address; a NumPy scalar, or a host array of one element, by value."""
    if isinstance(argument, ndarray):
        return _np.uintp(argument._values.ctypes.data).tobytes()
    if isinstance(argument, _np.generic | _np.ndarray) and argument.size == 1:
        return argument.tobytes()
    raise TypeError(f"Unsupported type {type(argument)}")


add = _types.SimpleNamespace(at=_add_at)
lib = _types.SimpleNamespace(stride_tricks=_types.SimpleNamespace(as_strided=_as_strided))
random = _types.SimpleNamespace(default_rng=lambda seed: _Generator(seed))
cuda = _types.SimpleNamespace(
    runtime=_types.SimpleNamespace(
        is_hip=False,
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {"name": b"a test double"},
    )
)
