"""The types and scales of a product decide its arithmetic."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ....ir import Product
from ....ir.values import nonzero_scale, scale_or_zero
from ....jit import Array, View, cpu, integer_simd
from ....kernels.maths.multipliers import fixed_point_multipliers
from ....kernels.products.arithmetic import (
    BFLOAT16,
    BYTES,
    FLOAT32,
    FLOAT64,
    INT16,
    WIDENS_BYTES,
    Arithmetic,
    pairs_fit_int16,
)
from ....kernels.products.bfloat16 import HAS_BFLOAT16_DOT
from ....kernels.products.epilogue import Epilogue, Terms
from ....kernels.products.packing import constant
from ....opkit.dense_weights import DEEPEST_INT8
from ..builder import Builder
from .weights import from_store, stored_weights

_UNCACHED_WEIGHTS = 1 << 14
_LEAST_FRACTION = 2.0**-18  # 31 bits hold it well enough that no output is off by 1/64 of a step


class Numerics(NamedTuple):
    arithmetic: Arithmetic
    epilogue: Epilogue
    terms: Terms
    weight_type: np.dtype[Any]  # as packed
    weight_zero_point: int = 0
    # With `converts`, x is staged in the operand type, less its zero point. Otherwise the kernel reads x itself, and
    # the bias must make up for `input_offset` in every operand.
    converts: bool = False
    input_offset: int = 0
    quantizes: bool = False


@functools.lru_cache(16)
def _zeros(size: int, dtype: Any) -> View:
    return View.of(constant(np.zeros(size, dtype)))


def _bias(product: Product, dtype: Any) -> View:
    if product.bias is not None:
        return product.bias.flat
    return (_zeros if product.columns <= _UNCACHED_WEIGHTS else _zeros.__wrapped__)(product.columns, dtype)


def weight_scales(product: Product) -> Array:
    quantization = product.weights.quantization
    if quantization is None or not quantization.scales.size:
        raise ValueError(f"the weights {product.weights!r} have no quantization scales")
    scales = quantization.scales
    if scales.size > 1 and (scales.size != product.columns or quantization.axis != product.column_axis):
        raise ValueError(
            f"the weights {product.weights!r} need one scale, or one for each index of axis {product.column_axis}"
        )
    if not 0 <= scales.min() <= scales.max() < np.inf:
        raise ValueError(f"the weights {product.weights!r} have a scale that is negative or not finite")
    if quantization.zero_points.min() != quantization.zero_points.max():
        raise ValueError(f"the weights {product.weights!r} must have one zero point for all channels")
    return scales if scales.size == product.columns else scales.repeat(product.columns)


def float_epilogue(product: Product, rescale: str) -> tuple[Epilogue, Terms]:
    low, high = map(product.output.dtype.type, product.clamp) if product.clamp else (None, None)
    terms = Terms(_bias(product, product.output.dtype), low=low, high=high)
    if product.residual is not None:
        stride = 0 if product.residual_repeats else product.residual.size // product.rows
        terms = terms._replace(
            residual=product.residual.flat, residual_stride=stride, residual_columns=stride or product.columns
        )
    if product.slopes is not None:
        terms = terms._replace(slopes=constant(np.broadcast_to(product.slopes.data.ravel(), product.columns)))
    return Epilogue(rescale, product.function, product.residual_gates), terms


def _fits_float16(weights: Array) -> bool:
    with np.errstate(over="ignore"):
        return all((part.astype(np.float16) == part).all() for part in (weights.ravel()[:64], weights))


def _floats(builder: Builder, product: Product, depthwise: bool) -> Numerics:
    dtype = product.x.dtype
    arithmetic = FLOAT32 if dtype == np.float32 else FLOAT64
    # A dense layer may wait on memory, and the weights of a float16 model lose nothing at half the size.
    weights = product.weights
    has_few_pixels = not product.axes or (product.pixels <= 4 and not builder.has_open_images)
    is_read_bound = has_few_pixels and weights.size >= _UNCACHED_WEIGHTS and weights.is_constant and not depthwise
    may_halve = is_read_bound and arithmetic == FLOAT32 and (cpu.AVX2 or cpu.NEON)
    halves = may_halve and from_store(builder, product, "fits float16", lambda: _fits_float16(weights.data))
    weight_type = np.dtype(np.float16) if halves else dtype
    return Numerics(arithmetic, *float_epilogue(product, "none"), weight_type)


def _suits_bfloat16(builder: Builder, product: Product) -> bool:
    if builder.precision != "bfloat16" or builder.reference or not HAS_BFLOAT16_DOT:
        return False
    is_float = product.x.dtype == np.float32 and product.weights.dtype.kind == "f"
    # The last pair of an odd run would take in a value beyond it. That may be NaN, which a zero weight does not cancel.
    return (
        is_float and product.weights.is_constant and product.x.size > 0 and product.channels // product.groups % 2 == 0
    )


def _suits_bytes(builder: Builder, product: Product) -> bool:
    if not WIDENS_BYTES:
        return integer_simd.HAS_BYTE_DOT
    has_floats = product.x.dtype.kind == "f"  # their weights are signed, whatever the file says
    lowest = -128 if has_floats else np.iinfo(product.weights.dtype).min  # the level that is multiplied as -128
    if not has_floats and product.weights.zero_point == lowest:  # `_row_excess` multiplies by a column of it
        return False

    def fit() -> bool:
        return pairs_fit_int16(stored_weights(product).reshape(product.columns, -1) == lowest)

    return from_store(builder, product, ("pairs fit int16", lowest), fit)


def _dynamic_range(builder: Builder, product: Product, depthwise: bool) -> Numerics:
    epilogue, terms = float_epilogue(product, "hybrid")
    by_blocks = product.blocks is not None
    terms = terms._replace(
        scales=constant(np.ones(product.columns) if by_blocks else weight_scales(product), np.float32)
    )
    if depthwise or by_blocks or product.depth > DEEPEST_INT8:
        return Numerics(FLOAT32, epilogue, terms, np.dtype(np.float32), converts=True, quantizes=True)
    has_known_sums = product.weights.is_constant and product.has_one_matrix
    arithmetic = BYTES if has_known_sums and _suits_bytes(builder, product) else INT16
    return Numerics(arithmetic, epilogue, terms, np.dtype(np.int8), converts=True, quantizes=True)


def _requantization(builder: Builder, product: Product, bias: Any) -> tuple[Epilogue, Terms]:
    x, output = product.x, product.output
    if output.dtype == np.int32:
        return Epilogue(), Terms(bias)
    reals = scale_or_zero(x) * weight_scales(product).astype(np.float64) / nonzero_scale(output)
    low, high = product.clamp or (np.iinfo(output.dtype).min, np.iinfo(output.dtype).max)
    terms = Terms(bias, zero_point=output.zero_point, low=low, high=high)
    # Below 1, no sum can overflow the conversion back to int32.
    if not builder.reference and x.dtype.itemsize == 1 and reals.max() < 0.99:
        if cpu.NEON and output.dtype.itemsize == 1 and reals.min() >= _LEAST_FRACTION:
            return Epilogue("fraction"), terms._replace(scales=constant(np.rint(reals * 2**31), np.int32))
        return Epilogue("float"), terms._replace(
            scales=constant(reals, np.float32), zero_point=np.float32(output.zero_point)
        )
    wide = x.dtype == np.int16 and (product.wide_sums if product.bias is None else product.bias.dtype == np.int64)
    multipliers, shifts = fixed_point_multipliers(reals)
    if product.rescales_in_double or (wide and shifts.max() >= 8):
        return Epilogue("double"), terms._replace(scales=constant(reals))
    return Epilogue("wide" if wide else "fixed"), terms._replace(scales=constant(multipliers), shifts=constant(shifts))


def _quantized(builder: Builder, product: Product, depthwise: bool) -> Numerics:
    x, weights = product.x, product.weights
    sixteen_bit = x.dtype == np.int16
    bias = _bias(product, np.int64 if sixteen_bit else np.int32)
    weight_type = np.dtype(np.int8 if weights.dtype == np.int8 and not weights.zero_point else np.int16)
    staged = Numerics(INT16, *_requantization(builder, product, bias), weight_type, weights.zero_point, converts=True)
    is_known = weights.is_constant and (product.bias is None or product.bias.is_constant)
    if sixteen_bit or (depthwise and not is_known):
        weight_type = np.dtype(np.float64 if depthwise else np.int32 if weights.zero_point else weights.dtype)
        return staged._replace(arithmetic=FLOAT64, weight_type=weight_type)
    if depthwise and not integer_simd.HAS_BYTE_DOT:
        return staged._replace(weight_type=np.dtype(np.int16), converts=False, input_offset=x.zero_point)
    is_plain = product.groups == 1 or depthwise or (weights.dtype == np.int8 and not weights.zero_point)
    if is_known and is_plain and product.has_one_matrix and _suits_bytes(builder, product):
        moved = 0 if x.dtype == BYTES.operand else 128 if x.dtype == np.int8 else -128
        offset = x.zero_point + moved
        return staged._replace(arithmetic=BYTES, weight_type=np.dtype(np.int8), converts=False, input_offset=offset)
    return staged


def choose(builder: Builder, product: Product, depthwise: bool) -> Numerics:
    if product.x.dtype.kind != "f":
        return _quantized(builder, product, depthwise)
    if product.weights.dtype.kind == "f":
        return _floats(builder, product, depthwise)
    if not (product.quantizes_inputs and product.x.size):
        return Numerics(FLOAT32, *float_epilogue(product, "none"), np.dtype(np.float32))
    return _dynamic_range(builder, product, depthwise)


def choose_tiled(builder: Builder, product: Product) -> Numerics:
    """Only the tiled product has bfloat16."""
    if _suits_bfloat16(builder, product):
        return Numerics(BFLOAT16, *float_epilogue(product, "none"), np.dtype(BFLOAT16.operand), converts=True)
    return choose(builder, product, depthwise=False)


def corrected_bias(product: Product, numerics: Numerics, weight_sums: Array, depth: int) -> Array:
    """The bias less what the input's offset adds. `weight_sums` are of `depth` raw weights for each column."""
    bias = 0 if product.bias is None else product.bias.data.ravel().astype(np.int64)
    centred = weight_sums.astype(np.int64) - depth * numerics.weight_zero_point
    return constant((bias - numerics.input_offset * centred).astype(np.int32))
