"""Dense layers whose quantization has no integer kernel. Their weights are decoded, and multiply floats."""

import numpy as np

from ..ir import Blocks, Elementwise, Product, RowOp, Term, Value
from ..ir.values import nonzero_scale
from ..jit import LANES
from ..kernels.elementwise import quantized
from ..kernels.reductions.normalization import fake_quantize_int4
from ..opkit import Node, Options, Tensor, describe, value_of
from ..opkit.node import site_of
from .elementwise.conversion import affine_parameters, dequantize_blocks
from .elementwise.levels import target_of
from .quantization import blocks_of, product_activation

# The weights' zero point for each name that `quant_spec` may hold. "c" stands for a grid centred on zero.
_SPECS = {"int2_fp32_int4_e8m0_drq": 0.0, "cint2_fp32_int4_e8m0_drq": -0.5}
_INPUT_BLOCK = 32


def _multiply(
    node: Node, x: Value, weights: Tensor, blocks: Blocks, bias: Tensor | Value | None, output: Value, activation: str
) -> None:
    columns, depth = weights.shape
    if bias is not None and bias.size != columns:
        raise ValueError(f"the bias {bias!r} must have {columns} values")
    geometry = output.size // columns, depth, columns, (0, 1)
    operands = x, value_of(weights), None if bias is None else value_of(bias), output
    epilogue = product_activation(activation, node.output)
    product = Product(*operands, *geometry, blocks=blocks, quantizes_inputs=False, **epilogue)
    if not weights.is_constant:
        product = product._replace(weights=value_of(node.scratch(weights.shape, np.float32)), blocks=None)
        dequantize_blocks(node, weights, blocks, product.weights)
    describe(node, product)


def _dequantized(node: Node, x: Tensor) -> Value:
    """The flat real values. `x` has one scale, or one for each value."""
    flat = value_of(x).reshaped((x.size,))
    scales, zeros = (value_of(np.ravel(each)) for each in affine_parameters(x, x.shape))
    if scales.size not in (1, x.size):
        raise ValueError(f"{x!r} needs one quantization scale")
    output = value_of(node.scratch(x.size, np.float32))
    if x.size:
        describe(node, Elementwise((flat, scales, zeros), (Term(quantized.dequantize, (0, 1, 2)),), output, 2, LANES))
    return output


def blockwise(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> None:
    """Weights by blocks, with float32 or int8 in and out. An int32 bias has scales of its own."""
    output, blocks, activation = node.output, blocks_of(node, weights), node.options["fused_activation_function"]
    assert blocks is not None
    x.require_dtype(np.float32, np.int8)
    weights.require_dtype(np.int8, np.uint8, np.int16)
    output.require_dtype(x.dtype)
    if bias is not None:
        bias.require_dtype(np.int32 if x.dtype == np.int8 else np.float32)
    if x.dtype == np.float32:
        return _multiply(node, value_of(x), weights, blocks, bias, value_of(output), activation)
    sums = value_of(node.scratch(output.shape, np.float32))
    _multiply(node, _dequantized(node, x), weights, blocks, bias and _dequantized(node, bias), sums, "NONE")
    parameters = np.float64(nonzero_scale(output)), target_of(output, activation)
    describe(node, Elementwise((sums,), (Term(quantized.real_quantize, (0,), parameters),), value_of(output), 8, LANES))


def _read_spec(raw: bytes) -> tuple[float, float]:
    """The weights' zero point, and the steps that a block's largest input may take."""
    try:
        spec = dict(Options(raw=raw))
    except ValueError:
        raise ValueError("its option quant_spec is not a FlexBuffer map") from None
    name, dilation = spec.get("spec"), spec.get("act_dilation")
    if not isinstance(name, str) or name not in _SPECS:
        raise ValueError(f"its quant_spec names {str(name)[:100]!r}; it must name {' or '.join(_SPECS)}")
    if not isinstance(dilation, int | float) or not 0 <= dilation <= np.finfo(np.float32).max.item():
        raise ValueError("its quant_spec needs an act_dilation that is finite and not negative")
    return _SPECS[name], 7 + dilation


def by_quant_spec(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> None:
    """int2 weights, and float inputs that are rounded to int4 in blocks whose scales are powers of two."""
    zero_point, steps = _read_spec(node.options["quant_spec"])
    (columns, depth), quantization = weights.shape, weights.quantization
    for tensor in filter(None, (x, bias, node.output)):
        tensor.require_dtype(np.float32)
    if weights.type != "INT2" or not depth or depth % _INPUT_BLOCK:
        raise ValueError(
            f"its quant_spec needs int2 weights in rows of whole blocks of {_INPUT_BLOCK}, not {weights!r}"
        )
    if (
        not quantization
        or (quantization.axis, quantization.scales.size) != (0, columns)
        or quantization.zero_points.any()
    ):
        raise ValueError(f"its quant_spec needs a scale for each row of {weights!r}, and zero points of 0")
    scales, shape = quantization.scales, (x.size // _INPUT_BLOCK, _INPUT_BLOCK)
    zero_points = site_of(node).settings.weights.packed([scales], zero_point, lambda: np.full(columns, zero_point))
    rounded = value_of(node.scratch(shape, np.float32))
    describe(node, RowOp(fake_quantize_int4, value_of(x).reshaped(shape), rounded, np.float32(steps), None))
    blocks = Blocks(depth, scales, zero_points)
    _multiply(node, rounded, weights, blocks, bias, value_of(node.output), node.options["fused_activation_function"])
