"""TensorFlow's random numbers as NumPy arrays, with no model. The names and arguments are those of `tf.random`.

A `seed` is two integers. `out` is an array of the result's shape and type, which is filled and returned.
With numba-cuda it may be on the GPU.
"""

import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..builtin_ops.random.checks import BLOCKS_PER_VALUE, FLOATS, INDICES, LOGITS
from ..jit import Array
from ..kernels.random import counts as counting
from ..kernels.random import fills, float_cast, shuffle, threefry_fills
from ..kernels.random import stochastic_cast as integer_cast
from ..kernels.random.batched_normal import batched_truncated_normal
from ..kernels.random.batches import batch_shape
from ..kernels.random.gamma import gamma
from ..kernels.random.multinomial import multinomial
from ..kernels.random.truncated import truncated_normal
from . import arrays as arrays
from .arrays import NOW, ShapeLike, Source, checked_type, result_array, source_of, source_view

__all__ = [
    "Generator",
    "fold_in",
    "split",
    "stateless_binomial",
    "stateless_categorical",
    "stateless_gamma",
    "stateless_normal",
    "stateless_parameterized_truncated_normal",
    "stateless_poisson",
    "stateless_shuffle",
    "stateless_truncated_normal",
    "stateless_uniform",
    "stochastic_cast",
]

_NUMBERS = (*FLOATS, *INDICES)
_UNIFORM_TYPES = (*_NUMBERS, "uint32", "uint64")
_CAST_TYPES = ("int8", "int16", "int32", *float_cast.TARGETS)


def _result(shape: ShapeLike, dtype: DTypeLike, allowed: tuple[str, ...], out: Array | None) -> Array:
    return result_array(shape, checked_type("dtype", dtype, allowed), out)


def _drawn(sampler: Callable[..., None], source: Source, result: Array, *views: Any) -> Array:
    if not isinstance(result, np.ndarray):
        return result.fill(sampler, source.stream, *views)
    sampler(NOW, source.stream, arrays.target_view(result), *views)
    return result


def _rescaled(result: Array, scale: Array, shift: Array) -> Array:
    if not isinstance(result, np.ndarray):
        return arrays.on_device(result).rescale(scale, shift)
    if (scale != 1).any():
        result *= scale
    if (shift != 0).any():
        result += shift
    return result


def _uniform(source: Source, result: Array, minval: Any, maxval: Any) -> Array:
    family = threefry_fills if source.is_threefry else fills
    if result.dtype.name in FLOATS:
        if minval is None:
            raise ValueError("minval is None, which only an integer dtype allows")
        low = arrays.operand("minval", minval, result)
        high = arrays.operand("maxval", 1 if maxval is None else maxval, result)
        return _rescaled(_drawn(family.uniform, source, result), high - low, low)
    if minval is None and maxval is None:
        return _drawn(family.bits, source, result)
    if minval is None or maxval is None:
        raise ValueError("an integer dtype needs both minval and maxval, or None for both")
    bounds = arrays.integer_bound("minval", minval, result.dtype), arrays.integer_bound("maxval", maxval, result.dtype)
    return _drawn(family.integers, source, result, *bounds)


def _normal(source: Source, result: Array, mean: ArrayLike, stddev: ArrayLike, truncates: bool = False) -> Array:
    scale, shift = arrays.operand("stddev", stddev, result), arrays.operand("mean", mean, result)
    if truncates:
        sampler = threefry_fills.truncated_normal if source.is_threefry else truncated_normal
    else:
        sampler = threefry_fills.normal if source.is_threefry else fills.normal
    return _rescaled(_drawn(sampler, source, result), scale, shift)


def stateless_uniform(
    shape: ShapeLike,
    seed: ArrayLike,
    minval: ArrayLike | None = 0,
    maxval: ArrayLike | None = None,
    dtype: DTypeLike = np.float32,
    *,
    alg: str = "auto_select",
    out: Array | None = None,
) -> Array:
    """Values in [minval, maxval). For floats maxval defaults to 1; for integers, None for both gives the full range."""
    return _uniform(source_of(seed, alg), _result(shape, dtype, _UNIFORM_TYPES, out), minval, maxval)


def stateless_normal(
    shape: ShapeLike,
    seed: ArrayLike,
    mean: ArrayLike = 0.0,
    stddev: ArrayLike = 1.0,
    dtype: DTypeLike = np.float32,
    *,
    alg: str = "auto_select",
    out: Array | None = None,
) -> Array:
    """Normal values."""
    return _normal(source_of(seed, alg), _result(shape, dtype, FLOATS, out), mean, stddev)


def stateless_truncated_normal(
    shape: ShapeLike,
    seed: ArrayLike,
    mean: ArrayLike = 0.0,
    stddev: ArrayLike = 1.0,
    dtype: DTypeLike = np.float32,
    *,
    alg: str = "auto_select",
    out: Array | None = None,
) -> Array:
    """Normal values within two deviations of the mean."""
    return _normal(source_of(seed, alg), _result(shape, dtype, FLOATS, out), mean, stddev, truncates=True)


def stateless_parameterized_truncated_normal(
    shape: ShapeLike,
    seed: ArrayLike,
    means: ArrayLike = 0.0,
    stddevs: ArrayLike = 1.0,
    minvals: ArrayLike = -2.0,
    maxvals: ArrayLike = 2.0,
    *,
    out: Array | None = None,
) -> Array:
    """Normal values between bounds, in the parameters' type. `shape` ends with the shape that they broadcast to."""
    parameters = means, stddevs, minvals, maxvals
    result = _result(shape, arrays.float_type_of(*parameters), FLOATS, out)
    views = (source_view(each, result.dtype) for each in parameters)
    return _drawn(batched_truncated_normal, source_of(seed), result, *views)


def stateless_gamma(
    shape: ShapeLike,
    seed: ArrayLike,
    alpha: ArrayLike,
    beta: ArrayLike | None = None,
    dtype: DTypeLike = np.float32,
    *,
    out: Array | None = None,
) -> Array:
    """Gamma values with the rate `beta`, no smaller than the type's least normal number.

    `shape` ends with the shape that `alpha` and `beta` broadcast to.
    """
    result = _result(shape, dtype, FLOATS, out)
    alphas, betas = source_view(alpha, result.dtype), source_view(1 if beta is None else beta, result.dtype)
    if (betas.array() <= 0).any():
        raise ValueError("a beta is not positive")
    spread = np.broadcast_to(alphas.array(), batch_shape(result.shape, [alphas, betas]))
    _drawn(gamma, source_of(seed), result, source_view(spread))
    if beta is not None:
        result /= betas.array()
    np.maximum(result, ml_dtypes.finfo(result.dtype).tiny, out=result)  # type: ignore[no-untyped-call]
    return result


def stateless_poisson(
    shape: ShapeLike, seed: ArrayLike, lam: ArrayLike, dtype: DTypeLike = np.int32, *, out: Array | None = None
) -> Array:
    """Poisson counts with the rates `lam`, whose shape ends `shape`."""
    rates = arrays.as_tensor(lam)
    checked_type("lam", rates.dtype, _NUMBERS)
    return _drawn(counting.poisson, source_of(seed), _result(shape, dtype, _NUMBERS, out), source_view(rates))


def stateless_binomial(
    shape: ShapeLike,
    seed: ArrayLike,
    counts: ArrayLike,
    probs: ArrayLike,
    output_dtype: DTypeLike = np.int32,
    *,
    out: Array | None = None,
) -> Array:
    """Successes in `counts` trials. `shape` ends with the shape that `counts` and `probs` broadcast to."""
    dtype = checked_type("the parameters' type", arrays.float_type_of(counts, probs), FLOATS)
    views = source_view(counts, dtype), source_view(probs, dtype)
    return _drawn(counting.binomial, source_of(seed), _result(shape, output_dtype, _NUMBERS, out), *views)


def stateless_categorical(
    logits: ArrayLike, num_samples: int, seed: ArrayLike, dtype: DTypeLike = np.int64, *, out: Array | None = None
) -> Array:
    """[rows, num_samples] classes, drawn from logits of the shape [rows, classes]."""
    rows = arrays.as_tensor(logits)
    checked_type("logits", rows.dtype, LOGITS)
    if rows.ndim != 2 or not rows.shape[1]:
        raise ValueError(
            f"logits has the shape {list(rows.shape)}; it must be [rows, classes], with at least one class"
        )
    return _drawn(
        multinomial, source_of(seed), _result((len(rows), num_samples), dtype, INDICES, out), source_view(rows)
    )


def stateless_shuffle(value: ArrayLike, seed: ArrayLike, *, out: Array | None = None) -> Array:
    """`value` with its first axis in a random order."""
    items, source = arrays.as_tensor(value), source_of(seed)
    result = result_array(items.shape, items.dtype, out)
    if items.dtype.kind in "biufc" and items.dtype.isnative:
        return _drawn(shuffle.shuffle, source, result, source_view(items))
    result[...] = items[shuffle.permutation(NOW, source.stream, len(items)).array()] if items.size > 1 else items
    return result


def stochastic_cast(x: ArrayLike, dtype: DTypeLike, seed: ArrayLike, *, out: Array | None = None) -> Array:
    """Round floats up or down at random, so that the mean is exact. Finite values outside the type saturate."""
    values = arrays.as_tensor(x)
    checked_type("x", values.dtype, FLOATS)
    result = _result(values.shape, dtype, _CAST_TYPES, out)
    sampler = integer_cast.stochastic_cast if result.dtype.kind == "i" else float_cast.stochastic_float_cast
    return _drawn(sampler, source_of(seed), result, source_view(values))


def split(seed: ArrayLike, num: int = 2) -> Array:
    """[num, 2] new seeds, of the seed's type."""
    dtype = checked_type("seed", arrays.as_tensor(seed).dtype, INDICES)
    return stateless_uniform((num, 2), seed, None, None, dtype)


def fold_in(seed: ArrayLike, data: int) -> Array:
    """A new seed for one integer, such as a step's number. It has that integer's type."""
    number = arrays.as_tensor(data)
    if number.ndim or number.dtype.name not in INDICES:
        raise ValueError(f"data must be one int32 or int64, not {data!r}")
    return np.stack([stateless_uniform((), seed, None, None, number.dtype), number])


class Generator:
    """A Philox stream that advances with each draw, as `tf.random.Generator` does. It pickles and copies."""

    def __init__(self, *, state: ArrayLike) -> None:
        words = np.asarray(state)
        if words.shape != (3,) or words.dtype.kind not in "iu":
            raise ValueError(f"state must be three integers that fit int64, not {state!r}")
        low, high, self._key = (int(word) % 2**64 for word in words)
        self._counter = low + (high << 64)

    @classmethod
    def from_seed(cls, seed: int) -> "Generator":
        """As in TensorFlow, the seed is the counter: streams from nearby seeds overlap."""
        return cls(state=np.array([(operator.index(seed) >> shift) % 2**64 for shift in (0, 64, 128)], np.uint64))

    @property
    def state(self) -> Array:
        """A copy of three int64 words: the low and high half of the counter, and the key."""
        return np.array([self._counter % 2**64, self._counter >> 64, self._key], np.uint64).view(np.int64)

    def _draw(self, fill: Callable[..., Array], result: Array, *args: Any) -> Array:
        filled = fill(arrays.source_at(self._key, self._counter), result, *args)
        self._counter = (self._counter + BLOCKS_PER_VALUE * result.size) % 2**128
        return filled

    def uniform(
        self,
        shape: ShapeLike,
        minval: ArrayLike | None = 0,
        maxval: ArrayLike | None = None,
        dtype: DTypeLike = np.float32,
        *,
        out: Array | None = None,
    ) -> Array:
        """See `stateless_uniform`."""
        return self._draw(_uniform, _result(shape, dtype, _UNIFORM_TYPES, out), minval, maxval)

    def normal(
        self,
        shape: ShapeLike,
        mean: ArrayLike = 0.0,
        stddev: ArrayLike = 1.0,
        dtype: DTypeLike = np.float32,
        *,
        out: Array | None = None,
    ) -> Array:
        """See `stateless_normal`."""
        return self._draw(_normal, _result(shape, dtype, FLOATS, out), mean, stddev)

    def truncated_normal(
        self,
        shape: ShapeLike,
        mean: ArrayLike = 0.0,
        stddev: ArrayLike = 1.0,
        dtype: DTypeLike = np.float32,
        *,
        out: Array | None = None,
    ) -> Array:
        """See `stateless_truncated_normal`."""
        return self._draw(_normal, _result(shape, dtype, FLOATS, out), mean, stddev, True)
