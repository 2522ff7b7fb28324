"""The types and scales of a layer decide its arithmetic."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, cpu, integer_simd
from ...kernels.maths import vector_math
from ...kernels.products.arithmetic import BYTES, FLOAT32, FLOAT64, PAIRS, Arithmetic
from ...kernels.products.epilogue import Epilogue, Terms
from ...kernels.products.packing import constant
from ...opkit import Node
from ..quantization import activation_range, fixed_point_multipliers, quantized_activation_range
from .layer import Layer

_UNCACHED_WEIGHTS = 1 << 14
_MOST_INT32_DEPTH = 1 << 15  # products of two 9-bit values that an int32 can sum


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


def _bias(layer: Layer, *dtypes: Any) -> Any:
    if layer.bias is None:
        return constant(np.zeros(layer.columns, dtypes[0]))
    layer.bias.require_dtype(*dtypes)
    if layer.bias.size != layer.columns:
        raise ValueError(f"the bias {layer.bias!r} must have {layer.columns} values")
    return layer.bias.flat


def weight_scales(layer: Layer) -> Array:
    quantization = layer.weights.quantization
    if quantization is None or not quantization.scales.size:
        raise ValueError(f"the weights {layer.weights!r} have no quantization scales")
    scales = quantization.scales
    if scales.size > 1 and (scales.size != layer.columns or quantization.axis != layer.column_axis):
        raise ValueError(
            f"the weights {layer.weights!r} need one scale, or one for each index of axis {layer.column_axis}"
        )
    if not 0 <= scales.min() <= scales.max() < np.inf:
        raise ValueError(f"the weights {layer.weights!r} have a scale that is negative or not finite")
    if quantization.zero_points.min() != quantization.zero_points.max():
        raise ValueError(f"the weights {layer.weights!r} must have one zero point for all channels")
    return scales if scales.size == layer.columns else scales.repeat(layer.columns)


def _float_epilogue(layer: Layer, rescale: str, bias: Any) -> tuple[Epilogue, Terms]:
    terms, function = Terms(bias), layer.function
    if layer.activation == "TANH" and layer.output.dtype == np.float32:
        function = vector_math.tanh
    elif layer.activation != "NONE":
        low, high = map(layer.output.dtype.type, activation_range(layer.activation))
        terms = terms._replace(low=low, high=high)
    if layer.residual is not None:
        stride = 0 if layer.residual_repeats else layer.residual.size // layer.rows
        terms = terms._replace(
            residual=layer.residual.flat, residual_stride=stride, residual_columns=stride or layer.columns
        )
    if layer.slopes is not None:
        terms = terms._replace(slopes=constant(layer.slopes))
    return Epilogue(rescale, function), terms


def _fits_float16(weights: Array) -> bool:
    with np.errstate(over="ignore"):
        return all((part.astype(np.float16) == part).all() for part in (weights.ravel()[:64], weights))


def _floats(node: Node, layer: Layer, depthwise: bool) -> Numerics:
    dtype = layer.x.dtype
    layer.output.require_dtype(dtype)
    arithmetic = FLOAT32 if dtype == np.float32 else FLOAT64
    # A dense layer may wait on memory, and the weights of a float16 model lose nothing at half the size.
    weights = layer.weights
    is_read_bound = layer.pixels <= 4 and weights.size >= _UNCACHED_WEIGHTS and weights.is_constant and not depthwise
    may_halve = is_read_bound and arithmetic == FLOAT32 and (cpu.AVX2 or cpu.NEON)
    halves = may_halve and node.memo("float16", [weights], lambda: _fits_float16(weights.value))
    weight_type = np.dtype(np.float16) if halves else dtype
    return Numerics(arithmetic, *_float_epilogue(layer, "none", _bias(layer, dtype)), weight_type)


def _dynamic_range(layer: Layer, depthwise: bool) -> Numerics:
    layer.output.require_dtype(np.float32)
    if not layer.x.size:
        raise ValueError(f"{layer.x!r} is empty, so it has no range to quantize")
    epilogue, terms = _float_epilogue(layer, "hybrid", _bias(layer, np.float32))
    by_blocks = layer.weights.quantization is not None and layer.weights.quantization.block is not None
    terms = terms._replace(scales=constant(np.ones(layer.columns) if by_blocks else weight_scales(layer), np.float32))
    if depthwise or by_blocks or layer.depth > 2 * _MOST_INT32_DEPTH:
        return Numerics(FLOAT32, epilogue, terms, np.dtype(np.float32), converts=True, quantizes=True)
    has_known_sums = layer.weights.is_constant and (layer.pairs is None or len(layer.pairs) == 1)
    arithmetic = BYTES if integer_simd.HAS_BYTE_DOT and has_known_sums else PAIRS
    return Numerics(arithmetic, epilogue, terms, np.dtype(np.int8), converts=True, quantizes=True)


def _requantization(node: Node, layer: Layer, bias: Any) -> tuple[Epilogue, Terms]:
    x, output = layer.x, layer.output
    if output.dtype == np.int32:
        return Epilogue(), Terms(bias)
    reals = x.scale * weight_scales(layer).astype(np.float64) / output.scale
    low, high = quantized_activation_range(layer.activation, output)
    terms = Terms(bias, zero_point=output.zero_point, low=low, high=high)
    # Below 1, no sum can overflow the conversion back to int32.
    if not node.reference and x.dtype.itemsize == 1 and reals.max() < 0.99:
        return Epilogue("float"), terms._replace(
            scales=constant(reals, np.float32), zero_point=np.float32(output.zero_point)
        )
    if layer.rescales_in_double:
        return Epilogue("double"), terms._replace(scales=constant(reals))
    wide = x.dtype == np.int16 and (layer.wide_sums if layer.bias is None else layer.bias.dtype == np.int64)
    multipliers, shifts = fixed_point_multipliers(reals)
    if wide and shifts.max() >= 8:
        raise ValueError(f"the quantization scales give a multiplier of {reals.max()}, and 16-bit sums allow 128")
    return Epilogue("wide" if wide else "fixed"), terms._replace(scales=constant(multipliers), shifts=constant(shifts))


def _quantized(node: Node, layer: Layer, depthwise: bool) -> Numerics:
    x, weights = layer.x, layer.weights
    sixteen_bit = x.dtype == np.int16
    weights.require_dtype(*((np.int8, np.int16) if sixteen_bit else (x.dtype,)))
    layer.output.require_dtype(*{x.dtype, np.dtype(np.int16)}, *[np.int32] * (layer.pairs is not None))
    bias = _bias(layer, *((np.int64, np.int32) if sixteen_bit else (np.int32,)))
    weight_type = np.dtype(np.int8 if weights.dtype == np.int8 and not weights.zero_point else np.int16)
    staged = Numerics(PAIRS, *_requantization(node, layer, bias), weight_type, weights.zero_point, converts=True)
    is_known = weights.is_constant and (layer.bias is None or layer.bias.is_constant)
    if sixteen_bit or (depthwise and not is_known):
        weight_type = np.dtype(np.float64 if depthwise else np.int32 if weights.zero_point else weights.dtype)
        return staged._replace(arithmetic=FLOAT64, weight_type=weight_type)
    if depthwise and not integer_simd.HAS_BYTE_DOT:
        return staged._replace(weight_type=np.dtype(np.int16), converts=False, input_offset=x.zero_point)
    is_plain = layer.groups == 1 or depthwise or (weights.dtype == np.int8 and not weights.zero_point)
    if integer_simd.HAS_BYTE_DOT and is_known and is_plain and (layer.pairs is None or len(layer.pairs) == 1):
        moved = 0 if x.dtype == BYTES.operand else 128 if x.dtype == np.int8 else -128
        offset = x.zero_point + moved
        return staged._replace(arithmetic=BYTES, weight_type=np.dtype(np.int8), converts=False, input_offset=offset)
    return staged


def choose(node: Node, layer: Layer, depthwise: bool) -> Numerics:
    layer.x.require_dtype(np.float32, np.int8, np.uint8, np.int16, np.float64)
    if layer.x.dtype.kind != "f":
        return _quantized(node, layer, depthwise)
    layer.weights.require_dtype(*((np.float32, np.int8, np.uint8) if layer.x.dtype == np.float32 else (np.float64,)))
    return _floats(node, layer, depthwise) if layer.weights.dtype.kind == "f" else _dynamic_range(layer, depthwise)


def corrected_bias(layer: Layer, numerics: Numerics, weight_sums: Array, depth: int) -> Array:
    """The bias less what the input's offset adds. `weight_sums` are of `depth` raw weights for each column."""
    bias = 0 if layer.bias is None else layer.bias.value.ravel().astype(np.int64)
    centred = weight_sums.astype(np.int64) - depth * numerics.weight_zero_point
    return constant((bias - numerics.input_offset * centred).astype(np.int32))


def stored_weights(node: Node, layer: Layer) -> Array:
    """Constant weights as [columns, *window, channels of a group], after any leading matrix axis."""
    values, quantization = layer.weights.value, layer.weights.quantization
    if layer.x.dtype == np.float32 and values.dtype == np.uint8:
        values = values.view(np.int8)  # old dynamic-range models mislabel their signed weights
    if values.dtype.kind != "f" and quantization is not None and quantization.block is not None:
        scales, size = node._slots[quantization.block.scales_tensor], quantization.block.block_size
        if (
            not scales.is_constant
            or size < 1
            or values.shape[-1] % size
            or math.prod(scales.shape) * size != values.size
        ):
            raise ValueError(f"the weights {layer.weights!r} need a constant scale for each block of {size}")
        blocks = values.reshape(-1, size) * scales.array.reshape(-1, 1).astype(np.float32)
        values = blocks.reshape(values.shape)
    return layer.arrange(values)
