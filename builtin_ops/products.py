"""The product builtins: each checks its shapes and types, and describes a `Product`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..ir import Axis, Product, Value
from ..jit import Array, Shape
from ..jit.forking import fork_lock
from ..opkit import Node, Tensor, define, describe, value_of
from ..opkit.widening import widening
from .quantization import blocks_of, fused_clamp, product_activation
from .windows import window


def _check_types(x: Tensor, weights: Value, bias: Tensor | None, output: Tensor, is_batched: bool) -> None:
    x.require_dtype(np.float32, np.int8, np.uint8, np.int16, np.float64)
    if x.dtype == np.float32 and weights.dtype == np.int16 and weights.quantization and weights.quantization.block:
        output.require_dtype(x.dtype)
    elif x.dtype.kind == "f":
        narrower = [np.float16] * weights.is_constant + [np.int8, np.uint8]
        weights.require_dtype(x.dtype, *narrower * (x.dtype == np.float32))
        output.require_dtype(x.dtype)
    else:
        weights.require_dtype(*((np.int8, np.int16) if x.dtype == np.int16 else (x.dtype,)))
        output.require_dtype(*{x.dtype, np.dtype(np.int16)}, *[np.int32] * is_batched)
    if bias is not None:
        bias.require_dtype(*([x.dtype] if x.dtype.kind == "f" else [np.int64] * (x.dtype == np.int16) + [np.int32]))


def _describe(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    activation: str = "NONE",
    stored: Value | None = None,
    **geometry: Any,
) -> None:
    """The output has its shape. `stored` stands for weights that the file keeps in another shape or order."""
    output, stored = node.output, stored or value_of(weights)
    if not output.size:
        return
    _check_types(x, stored, bias, output, "stacks" in geometry)
    if bias is not None and bias.size != geometry["columns"]:
        raise ValueError(f"the bias {bias!r} must have {geometry['columns']} values")
    if (blocks := blocks_of(node, weights) if weights.dtype.kind != "f" else None) and not weights.is_constant:
        raise ValueError(f"the weights {weights!r} are quantized by blocks, so they must be constant")
    operands = value_of(x), stored, value_of(bias) if bias else None, value_of(output)
    describe(node, Product(*operands, blocks=blocks, **geometry | product_activation(activation, output)))


def _window_options(node: Node, letters: str) -> dict[str, Any]:
    options = node.options
    return {
        "strides": [options[f"stride_{letter}"] for letter in letters],
        "dilations": [options.get(f"dilation_{letter}_factor", 1) for letter in letters],
        "padding": options["padding"],
        "activation": fused_clamp(options),
        "wide_sums": options.get("quantized_bias_type") != "INT32",
    }


def convolution(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    *,
    weight_axes: tuple[int, ...],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    out_shape: Sequence[int] | None = None,
    stored: Value | None = None,
    **rest: Any,
) -> None:
    """A convolution over any number of axes, which is transposed if it is told its `out_shape`.

    `weight_axes` transposes the weights to [columns, *window, channels of a group]. `padding` is "SAME", "VALID" or
    the amounts before and after each axis.
    """
    x.require_rank(len(strides) + 2)
    weights.require_rank(len(strides) + 2)
    batch, *sizes, channels = x.shape
    columns, *extents, group_channels = ((stored or weights).shape[axis] for axis in weight_axes)
    groups = channels // group_channels if group_channels and out_shape is None else 1
    if groups * group_channels != channels or not groups or columns % groups:
        raise ValueError(f"the weights {weights!r} do not fit the {channels} channels of {x!r}")
    if out_shape is not None and (len(out_shape) != x.ndim or (out_shape[0], out_shape[-1]) != (batch, columns)):
        raise ValueError(f"the output shape {list(out_shape)} does not fit {x!r} and the weights {weights!r}")
    axes = []
    for at, (size, extent, stride, dilation) in enumerate(zip(sizes, extents, strides, dilations)):
        if not isinstance(padding, str):
            (out_size, _), pad = window(size + sum(padding[at]), extent, stride, dilation, "VALID"), padding[at][0]
        elif out_shape is None:
            out_size, pad = window(size, extent, stride, dilation, padding)
        else:
            out_size = out_shape[at + 1]
            count, pad = window(max(out_size, 0), extent, stride, dilation, padding)
            if count != size:
                raise ValueError(f"the output shape {list(out_shape)} does not convolve back to {x!r}")
        axes.append(Axis(size, out_size, extent, stride, dilation, pad))
    node.output.resize((batch, *(axis.out_size for axis in axes), columns))
    rest.update(batch=batch, channels=channels, columns=columns, weight_axes=weight_axes, axes=tuple(axes))
    _describe(node, x, weights, bias, stored=stored, groups=groups, transposed=out_shape is not None, **rest)


def _conv_2d(node: Node) -> None:
    x, weights = node.require(2, optional=1)
    # LiteRT quantizes a float input about zero unless the weights' scales differ or there are groups.
    scales = weights.quantization.scales if weights.quantization else np.zeros(0)
    symmetric = x.dtype.kind == "f" and bool((scales == scales[:1]).all()) and x.shape[-1:] == weights.shape[-1:]
    options = _window_options(node, "hw")
    convolution(node, x, weights, node.optional(2), weight_axes=(0, 1, 2, 3), symmetric_inputs=symmetric, **options)


def _depthwise_conv_2d(node: Node) -> None:
    x, weights = node.require(2, optional=1)
    if weights.shape[:1] != (1,):
        raise ValueError(f"the weights {weights!r} must have the shape [1, height, width, channels]")
    convolution(node, x, weights, node.optional(2), weight_axes=(3, 1, 2, 0), **_window_options(node, "hw"))


def _conv_3d(node: Node) -> None:
    x, weights = node.require(2, optional=1)
    convolution(node, x, weights, node.optional(2), weight_axes=(4, 0, 1, 2, 3), **_window_options(node, "dhw"))


def _transposed(letters: str, weight_axes: tuple[int, ...], node: Node) -> None:
    shape, weights, x = node.require(3, optional=1)
    shape.require_dtype(np.int32)
    shape.require_shape([len(letters) + 2])
    options = _window_options(node, letters)
    convolution(node, x, weights, node.optional(3), weight_axes=weight_axes, out_shape=shape.value.tolist(), **options)


def _unshuffled(values: Array) -> Array:
    """Undo the 4 x 16 blocks, and the flipped sign bits, of the shuffled weights format."""
    columns, depth = values.shape
    return (values.reshape(columns // 4, depth // 16, 4, 16).swapaxes(1, 2) ^ 0x80).reshape(columns, depth)


def _fully_connected(node: Node) -> None:
    options = node.options
    shuffled = options["weights_format"] != "DEFAULT"
    x, weights = node.require(2, optional=1, outputs=2 if shuffled else 1)
    weights.require_rank(2)
    columns, depth = weights.shape
    if shuffled and (columns % 4 or depth % 16 or weights.dtype != np.uint8 or not weights.is_constant):
        raise ValueError(f"shuffled weights {weights!r} must be constant uint8, in blocks of 4 x 16")
    if x.shape[-1:] != (depth,) and (not depth or x.size % depth or options["keep_num_dims"]):
        raise ValueError(f"cannot multiply {x!r} by the weights {weights!r}")
    rows = x.size // depth if depth else math.prod(x.shape[:-1])
    node.output.resize((*x.shape[:-1], columns) if options["keep_num_dims"] else (rows, columns))
    block = weights.quantization.block if weights.quantization and weights.dtype.kind in "iu" else None
    if node.output.size and options["quant_spec"]:
        with fork_lock:
            from .decoded_products import by_quant_spec  # most models never need its kernels

        return by_quant_spec(node, x, weights, node.optional(2))
    if node.output.size and block and not (x.dtype.kind == "f" and weights.is_constant):
        with fork_lock:
            from .decoded_products import blockwise

        return blockwise(node, x, weights, node.optional(2))
    stored = (
        value_of(weights).over(node.memo("unshuffled", [weights], lambda: _unshuffled(weights.value)))
        if shuffled
        else None
    )
    geometry: dict[str, Any] = {"batch": rows, "channels": depth, "columns": columns, "weight_axes": (0, 1)}
    symmetric = not (options["asymmetric_quantize_inputs"] or (block and not block.shape))
    operands = x, weights, node.optional(2), options["fused_activation_function"], stored
    _describe(node, *operands, rescales_in_double=not shuffled, symmetric_inputs=symmetric, **geometry)


def product_shape(x: Tensor, y: Tensor, adjoint_x: bool, adjoint_y: bool) -> Shape:
    """Of the product of two stacks of matrices, which broadcast."""
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError(f"{x!r} and {y!r} must have rank 2 or more")
    rows, depth = x.shape[:-3:-1] if adjoint_x else x.shape[-2:]
    y_depth, columns = y.shape[:-3:-1] if adjoint_y else y.shape[-2:]
    leading = [(1,) * (max(x.ndim, y.ndim) - each.ndim) + each.shape[:-2] for each in (x, y)]
    if depth != y_depth or any(a != b and 1 not in (a, b) for a, b in zip(*leading)):
        raise ValueError(f"cannot multiply {x!r} by {y!r}")
    return *(b if a == 1 else a for a, b in zip(*leading)), rows, columns


def matrix_product(node: Node, x: Tensor, y: Tensor, adjoint_x: bool, adjoint_y: bool, symmetric: bool = False) -> None:
    node.output.resize(shape := product_shape(x, y, adjoint_x, adjoint_y))
    rows, stacks = shape[-2], (x.shape[:-2], y.shape[:-2])
    if math.prod(stacks[1]) == 1 and not adjoint_x:  # one tall matrix
        rows, stacks = math.prod(shape[:-1]), ((), ())
    *leading, first, second = range(y.ndim)
    weight_axes = (*leading, first, second) if adjoint_y else (*leading, second, first)
    geometry: dict[str, Any] = {
        "batch": rows,
        "channels": x.shape[-2 if adjoint_x else -1],
        "columns": shape[-1],
        "stacks": stacks,
    }
    _describe(node, x, y, None, weight_axes=weight_axes, x_by_columns=adjoint_x, symmetric_inputs=symmetric, **geometry)


def _batch_matmul(node: Node) -> None:
    (x, y), options = node.require(2), node.options
    matrix_product(node, x, y, options["adj_x"], options["adj_y"], not options["asymmetric_quantize_inputs"])


_ALL_TYPES = "float32, float16, int8, uint8, int16, dynamic range"

OPS = [
    define("CONV_2D", widening(_conv_2d, packs=1), 8, f"{_ALL_TYPES}, int4 weights"),
    define("DEPTHWISE_CONV_2D", widening(_depthwise_conv_2d, packs=1), 7, f"{_ALL_TYPES}, int4 weights"),
    define("TRANSPOSE_CONV", widening(partial(_transposed, "hw", (0, 1, 2, 3)), packs=1), 5, _ALL_TYPES),
    define("CONV_3D", _conv_3d, 1, "float32"),
    define("CONV_3D_TRANSPOSE", partial(_transposed, "dhw", (3, 0, 1, 2, 4)), 1, "float32"),
    define("FULLY_CONNECTED", widening(_fully_connected, packs=1), 17, f"{_ALL_TYPES}, int4, int2 and sparse weights"),
    define("BATCH_MATMUL", widening(_batch_matmul, packs=1), 5, "float32, float16, int8, int16, dynamic range"),
]
