"""Turns the arguments of `litejit.random` into what the samplers take, by TensorFlow's rules."""

import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..jit import Array, View, padded_copy, padded_zeros
from ..jit.memory import Block
from ..kernels.random import philox
from ..kernels.random.runner import Immediate, Stream

ShapeLike: TypeAlias = int | Sequence[int] | Array
NOW = Immediate()


class Source(NamedTuple):
    stream: Stream
    is_threefry: bool = False


def source_at(key: int, counter: int, is_threefry: bool = False) -> Source:
    words = View.of(np.array([key, counter % 2**64, counter >> 64], np.uint64))
    return Source(Stream(words.window(0, 1), words.window(1, 2)), is_threefry)


def source_of(seed: ArrayLike, alg: str = "philox") -> Source:
    pair = np.asarray(seed)
    if pair.shape != (2,) or pair.dtype.kind not in "iu":
        raise ValueError(f"seed must be two integers that fit int64, not {seed!r}")
    if alg == "threefry":
        return source_at(int(pair[0]) % 2**32 + (int(pair[1]) % 2**32 << 32), 0, is_threefry=True)
    if alg not in ("philox", "auto_select"):
        raise ValueError(f"alg is {alg!r}; it must be 'philox', 'threefry' or 'auto_select'")
    words = View.of(padded_zeros(3, np.uint64))
    key, counter = words.window(0, 1), words.window(1, 2)
    NOW.run(philox.seed_stream, View.of(pair.astype(np.int64)), key, counter)
    return Source(Stream(key.readonly, counter.readonly))


def checked_type(name: str, dtype: DTypeLike, allowed: Collection[str]) -> np.dtype[Any]:
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype.name not in allowed:
        raise ValueError(f"{name} is {dtype.name}; it must be {' or '.join(allowed)}")
    return dtype


def as_tensor(values: ArrayLike) -> Array:
    """NumPy's values keep their type. Python's become float32, or int32 if they fit."""
    array = np.asarray(values)
    if not isinstance(values, np.ndarray | np.generic):
        if array.dtype.kind == "f":
            return array.astype(np.float32)
        if array.dtype.kind == "i" and (array.astype(np.int32) == array).all():
            return array.astype(np.int32)
    return array


def float_type_of(*parameters: ArrayLike) -> np.dtype[Any]:
    """The widest type among the NumPy floats, and float32 if there are none."""
    dtypes = [each.dtype for each in parameters if isinstance(each, np.ndarray | np.generic)]
    floats = [dtype for dtype in dtypes if dtype.kind not in "biu"]
    return max(floats, key=lambda dtype: dtype.itemsize, default=np.dtype(np.float32))


def source_view(values: ArrayLike, dtype: DTypeLike | None = None) -> View:
    """A copy, so the result may be written over the original."""
    array = np.asarray(values, dtype)
    return View.of(padded_copy(array, array.dtype.newbyteorder("="))).readonly


def integer_bound(name: str, bound: Any, dtype: np.dtype[Any]) -> View:
    limits = np.iinfo(dtype)
    if np.ndim(bound) or np.asarray(bound).dtype.kind not in "iu" or not limits.min <= int(bound) <= limits.max:
        raise ValueError(f"{name} is {bound!r}; it must be one integer that fits {dtype}")
    return source_view([int(bound)], dtype)


def on_device(out: object) -> Any:
    """A `DeviceArray`, which has an array's `shape`, `ndim`, `size` and `dtype`."""
    if not hasattr(out, "__cuda_array_interface__"):
        raise TypeError(f"out must be a NumPy array or have __cuda_array_interface__, not {type(out).__name__}")
    from ..kernels.cuda.arrays import DeviceArray

    return DeviceArray(out)


def result_array(shape: ShapeLike, dtype: np.dtype[Any], out: Array | None) -> Array:
    sizes = tuple(map(operator.index, np.atleast_1d(np.asarray(shape, object))))
    if out is None:
        return np.empty(sizes, dtype)
    if not isinstance(out, np.ndarray):
        out = on_device(out)
    if (out.shape, out.dtype) != (sizes, dtype):
        raise ValueError(f"out is {out.dtype} {list(out.shape)}, and the result is {dtype} {list(sizes)}")
    if isinstance(out, np.ndarray) and not (out.flags.c_contiguous and out.flags.aligned and out.flags.writeable):
        raise ValueError("out must be writable, aligned and C-contiguous")
    return out


def target_view(out: Array) -> View:
    """In place, although it lacks padding: samplers store exactly, and load no vector from their output."""
    return View(Block(out.nbytes, np.asarray(out).reshape(-1).view(np.uint8)), 0, out.shape, out.dtype)


def operand(name: str, values: ArrayLike, result: Array) -> Array:
    """A copy in the result's type."""
    array = np.array(values, result.dtype)
    fits = array.ndim <= result.ndim and all(a in (1, b) for a, b in zip(array.shape[::-1], result.shape[::-1]))
    if not fits:
        raise ValueError(f"{name} has the shape {list(array.shape)}, which does not broadcast to {list(result.shape)}")
    return array
