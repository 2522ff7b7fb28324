"""Ops that change how numbers are held: casts, quantization and buckets."""

import functools

import numpy as np

from ...ir import Blocks, Codes, Elementwise, Encoded, Term, Value
from ...ir.values import PACKED_RANGES, level_range, nonzero_scale, scale_or_zero
from ...jit import LANES, Array, padded_copy, padded_zeros
from ...kernels.elementwise import formulas, quantized
from ...kernels.elementwise.quantized import Target
from ...kernels.maths.multipliers import MOST_MULTIPLIER, round_half_away
from ...opkit import Node, Tensor, define, describe, value_of
from ...opkit.node import site_of
from ...opkit.tensor import slot_of
from ..quantization import blocks_of
from .common import BOOLS, NUMBERS, alike_inputs, apply, family_of, require_family
from .levels import affines, apply_table, ratio_of, scaling, target_of
from .tables import rescaled

_MOST_SCANNED_BOUNDARIES = 64
_LEAST_ENCODED = 1 << 16  # fewer weights than this stay in cache as floats


def prepare_cast(node: Node) -> None:
    (x,) = node.require(1)
    output = node.output
    if x.type == output.type:
        return node.alias(x, output)
    for tensor in (x, output):
        if not tensor.type.startswith("FLOAT8"):
            require_family(tensor, NUMBERS + BOOLS)
    if "FLOAT8" in x.type + output.type:
        return _cast_float8(node, x)
    formula = formulas.cast_to(output.dtype.name)
    if output.type in PACKED_RANGES:
        return apply(node, formula, [x], clamp=tuple(map(output.dtype.type, level_range(output))))
    apply(node, formula, [x])


def _cast_float8(node: Node, x: Tensor) -> None:
    output = node.output
    output.resize(x.shape)

    @np.errstate(all="ignore")
    def convert() -> None:
        values = np.real(x.data).astype(np.float32)
        if output.dtype.kind in "iu":
            # Every finite 8-bit float fits an int32.
            low, high = level_range(output)
            bounded = np.clip(np.nan_to_num(values), max(low, -(2**20)), min(high, 2**20)).astype(output.dtype)
            bounded = np.where(values == -np.inf, output.dtype.type(low), bounded)
            values = np.where(values < np.inf, bounded, output.dtype.type(high))
        output.assign(values.astype(output.dtype))

    node.run_python(convert)


def affine_parameters(tensor: Tensor, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """A tensor's scales and zero points in float32, shaped to broadcast against its data."""
    quantization = tensor.quantization
    if quantization is None or quantization.scales.size <= 1:
        return np.array(scale_or_zero(tensor), np.float32), np.array(tensor.zero_point, np.float32)
    scales, zeros, axis = quantization.scales, quantization.zero_points, quantization.axis
    if not 0 <= axis < len(shape) or scales.size != shape[axis] or zeros.size not in (0, 1, scales.size):
        raise ValueError(f"{tensor!r} has {scales.size} scales and {zeros.size} zero points for its axis {axis}")
    along = (-1,) + (1,) * (len(shape) - axis - 1)
    return scales.reshape(along), (zeros if zeros.size else np.zeros(1)).astype(np.float32).reshape(along)


@np.errstate(all="ignore")
def dequantize_blocks(node: Node, x: Tensor, blocks: Blocks, output: Tensor | Value) -> None:
    if not x.size:
        return describe(node)
    tables = blocks.scales, np.zeros(1) if blocks.zero_points is None else blocks.zero_points
    columns = (value_of(table.astype(np.float32).reshape(-1, 1)) for table in tables)
    levels, reals = (value_of(each).reshaped((blocks.scales.size, blocks.size)) for each in (x, output))
    describe(node, Elementwise((levels, *columns), (Term(quantized.dequantize, (0, 1, 2)),), reals, 2, LANES))


def _codes(x: Tensor, blocks: Blocks | None) -> Codes | None:
    """Of a matrix of weights that a product or a lookup could read as they are, with its scales along the rows."""
    if x.ndim != 2 or x.size < _LEAST_ENCODED or x.type not in ("FLOAT16", "INT8", "INT4", "INT2"):
        return None
    value, quantization = value_of(x), x.quantization
    if x.type == "FLOAT16":
        return None if isinstance(value, Encoded) else Codes(x.value, 16)
    if blocks is None and quantization and (quantization.scales.size == 1 or quantization.axis == 0):
        zero_points = quantization.zero_points
        blocks = Blocks(x.shape[1], quantization.scales, zero_points if zero_points.any() else None)
    if isinstance(value, Encoded):
        return blocks and value.codes._replace(blocks=blocks)
    return blocks and Codes(x.value, 8, blocks)


def _dequantize_constant(node: Node, x: Tensor, blocks: Blocks | None) -> None:
    """By NumPy, so that loading a model's weights compiles nothing. Large weights wait until something needs them."""
    output, value, weights = node.output, value_of(x), site_of(node).settings.weights
    affine = None if blocks or "FLOAT" in x.type else affine_parameters(x, x.shape)

    @np.errstate(all="ignore")
    def decode() -> Array:
        if affine is None:
            return blocks.decode(value.data) if blocks else padded_copy(value.data, np.float32)
        reals = np.subtract(value.data, affine[1], out=padded_zeros(value.shape, np.float32), dtype=np.float32)
        reals *= affine[0]
        return reals

    codes = _codes(x, blocks) if output.dtype == np.float32 and not output.is_variable else None
    if codes is None:
        return output.set_constant(decode())
    tables = codes.blocks and (codes.blocks.size, *map(weights.digest, codes.blocks[1:]))
    layout = "dequantized", x.shape, codes.bits, tables
    slot_of(output).set_encoded(codes, functools.partial(weights.packed, [codes.stored], layout, decode, save=False))


@np.errstate(all="ignore")
def prepare_dequantize(node: Node) -> None:
    (x,) = node.require(1)
    output = node.output
    output.require_dtype(np.float32, np.float16)
    output.resize(x.shape)
    if "FLOAT" in x.type:
        return _dequantize_constant(node, x, None) if x.is_constant else prepare_cast(node)
    x.require_dtype(np.int8, np.uint8, np.int16, np.int32)
    blocks = blocks_of(node, x)
    if x.is_constant:
        _dequantize_constant(node, x, blocks)
    elif blocks:
        dequantize_blocks(node, x, blocks, output)
    else:
        apply(node, quantized.dequantize, [x, *affine_parameters(x, x.shape)])


def _prepare_requantize(node: Node, x: Tensor) -> None:
    output = node.output
    x.require_dtype(np.float32, np.int8, np.uint8, np.int16, np.int32)
    output.require_dtype(np.int8, np.uint8, np.int16, np.int32)
    ratio, zero_point = ratio_of(x, output), np.int32(x.zero_point)
    if (x.type, ratio, x.zero_point) == (output.type, 1, output.zero_point):
        node.alias(x, output)
    elif x.dtype.itemsize == output.dtype.itemsize == 1:
        apply_table(node, x, lambda steps: rescaled(steps, ratio))
    elif ratio > MOST_MULTIPLIER:
        apply(node, quantized.real_requantize, [x], *affines(x), np.float64(nonzero_scale(output)), target_of(output))
    elif node.reference or output.dtype == np.int32 or ratio > 2**16:
        apply(node, quantized.exact_requantize, [x], zero_point, scaling(ratio), target_of(output), cost=8)
    else:
        apply(node, quantized.requantize, [x], zero_point, np.float32(ratio), target_of(output))


@np.errstate(all="ignore")
def prepare_quantize(node: Node) -> None:
    (x,) = node.require(1)
    if family_of(x) != "f":
        return _prepare_requantize(node, x)
    output = node.output
    if x.type == output.type == "FLOAT32":
        return node.alias(x, output)
    x.require_dtype(np.float32, np.float16)
    output.require_dtype(np.int8, np.uint8, np.int16)
    scales, zeros = affine_parameters(output, x.shape)
    if not ((scales >= 0) & (scales < np.inf)).all():
        raise ValueError(f"{output!r} has a scale that is negative or not finite")
    scales = np.where(scales > 0, scales, np.finfo(np.float32).smallest_subnormal)  # so that 0 stays 0
    inverse = np.float32(1) / scales
    if node.reference or scales.ndim or np.isinf(inverse):
        target = Target(np.int32(0), *map(output.dtype.type, level_range(output)))
        return apply(node, quantized.exact_quantize, [x, scales, zeros], target, cost=8)
    apply(node, quantized.quantize, [x], inverse, target_of(output), lanes=4 * LANES)


@np.errstate(all="ignore")
def prepare_fake_quant(node: Node, low: float, high: float, bits: int, narrow_range: bool = False) -> None:
    """The range is moved a little, so that zero is one of its levels."""
    (x,) = alike_inputs(node, 1, "f")
    x.require_dtype(np.float32)
    if not 1 <= bits <= 30:
        raise ValueError(f"num_bits is {bits}; it must be from 1 to 30")
    ends = np.array([narrow_range, 2**bits - 1], np.float32)
    scale = (np.float32(high) - np.float32(low)) / (ends[1] - ends[0])
    if not 0 < scale < np.inf:
        raise ValueError(f"the range from {low} to {high} must be finite, and not empty")
    zero_point = round_half_away(np.clip(ends[0] - np.float32(low) / scale, ends[0], ends[1]))
    apply(node, quantized.fake_quantize, [x], *((ends - np.float32(zero_point)) * scale), scale, cost=4)


def prepare_bucketize(node: Node, boundaries: Array) -> None:
    (x,) = alike_inputs(node, 1, "fiu", np.int32)
    boundaries = np.asarray(boundaries, np.float32).astype(np.float64 if x.dtype == np.float64 else np.float32)
    if not (boundaries[1:] >= boundaries[:-1]).all():
        raise ValueError("the boundaries must be sorted")
    formula = formulas.bucket if boundaries.size <= _MOST_SCANNED_BOUNDARIES else formulas.searched_bucket
    apply(node, formula, [x], boundaries, cost=2 + min(boundaries.size, 200))


def _fake_quant(node: Node) -> None:
    prepare_fake_quant(node, *(node.options[name] for name in ("min", "max", "num_bits", "narrow_range")))


OPS = [
    define("CAST", prepare_cast, 10, "floats, integers, int4, int2, bool, complex; float8 in NumPy"),
    define("QUANTIZE", prepare_quantize, 6, "float32, int8, uint8, int16, int32; to int4 too, and per channel"),
    define(
        "DEQUANTIZE", prepare_dequantize, 10, "float16, float8, int8, uint8, int16, int4, int2; per channel or block"
    ),
    define("FAKE_QUANT", _fake_quant, 2, "float32"),
    define("BUCKETIZE", lambda node: prepare_bucketize(node, node.options["boundaries"]), 1, "floats, integers"),
]
