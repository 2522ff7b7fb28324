"""The product builtins: each checks its shapes and describes a `Layer`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...jit import Array
from ...opkit import Node, Op, Tensor, define
from ..windows import window
from . import bind_depthwise, bind_winograd, numerics
from .bind_matrix import bind_matrix
from .layer import Axis, Layer


class Product(Op):
    """An op that `describe(node)` turns into a layer. Rewrites bind it again with more fused in."""

    pure = True

    def __init__(self, describe: Callable[[Node], Layer]) -> None:
        self._describe = describe

    def prepare(self, node: Node) -> None:
        self.bind(node, self._describe(node))

    def bind(self, node: Node, layer: Layer) -> None:
        self.layer = layer
        if not layer.output.size:
            return
        if bind_depthwise.suits(layer):
            bind_depthwise.bind_depthwise(node, layer, numerics.choose(node, layer, depthwise=True))
        elif bind_winograd.suits(node, layer):
            bind_winograd.bind_winograd(node, layer, numerics.choose(node, layer, depthwise=False))
        else:
            bind_matrix(node, layer, numerics.choose(node, layer, depthwise=False))


def _as_is(values: Array) -> Array:
    return values


def _moved(source: int) -> Callable[[Array], Array]:
    return lambda values: np.moveaxis(values, source, 0)


def _window_options(node: Node, letters: str) -> dict[str, Any]:
    options = node.options
    return {
        "strides": [options[f"stride_{letter}"] for letter in letters],
        "dilations": [options.get(f"dilation_{letter}_factor", 1) for letter in letters],
        "padding": options["padding"],
        "activation": options["fused_activation_function"],
        "wide_sums": options.get("quantized_bias_type") != "INT32",
    }


def convolution(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    *,
    arrange: Callable[[Array], Array],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: str,
    out_shape: Sequence[int] | None = None,
    **rest: Any,
) -> Layer:
    """A convolution over any number of axes, which is transposed if it is told its `out_shape`.

    `arrange` takes the weights to [columns, *window, channels of a group].
    """
    x.require_rank(len(strides) + 2)
    weights.require_rank(len(strides) + 2)
    batch, *sizes, channels = x.shape
    columns, *extents, group_channels = arrange(np.broadcast_to(np.int8(0), weights.shape)).shape
    groups = channels // group_channels if group_channels and out_shape is None else 1
    if groups * group_channels != channels or not groups or columns % groups:
        raise ValueError(f"the weights {weights!r} do not fit the {channels} channels of {x!r}")
    if out_shape is not None and (len(out_shape) != x.ndim or (out_shape[0], out_shape[-1]) != (batch, columns)):
        raise ValueError(f"the output shape {list(out_shape)} does not fit {x!r} and the weights {weights!r}")
    axes = []
    for at, (size, *shape) in enumerate(zip(sizes, extents, strides, dilations)):
        if out_shape is None:
            out_size, pad = window(size, shape[0], shape[1], shape[2], padding)
        else:
            out_size = out_shape[at + 1]
            count, pad = window(max(out_size, 0), shape[0], shape[1], shape[2], padding)
            if count != size:
                raise ValueError(f"the output shape {list(out_shape)} does not convolve back to {x!r}")
        axes.append(Axis(size, out_size, shape[0], shape[1], shape[2], pad))
    node.output.resize((batch, *(axis.out_size for axis in axes), columns))
    rest.update(axes=tuple(axes), groups=groups, transposed=out_shape is not None)
    return Layer(x, weights, bias, node.output, batch, channels, columns, arrange, **rest)


def _conv_2d(node: Node) -> Layer:
    x, weights = node.require(2, optional=1)
    # LiteRT quantizes a float input about zero unless the weights' scales differ or there are groups.
    scales = weights.quantization.scales if weights.quantization else np.zeros(0)
    symmetric = bool((scales == scales[:1]).all()) and x.shape[-1:] == weights.shape[-1:]
    options = _window_options(node, "hw")
    return convolution(node, x, weights, node.optional(2), arrange=_as_is, symmetric_inputs=symmetric, **options)


def _depthwise_conv_2d(node: Node) -> Layer:
    x, weights = node.require(2, optional=1)
    if weights.shape[:1] != (1,):
        raise ValueError(f"the weights {weights!r} must have the shape [1, height, width, channels]")
    options = _window_options(node, "hw")
    return convolution(node, x, weights, node.optional(2), arrange=lambda w: w.swapaxes(0, 3), column_axis=3, **options)


def _conv_3d(node: Node) -> Layer:
    x, weights = node.require(2, optional=1)
    return convolution(node, x, weights, node.optional(2), arrange=_moved(4), **_window_options(node, "dhw"))


def _transposed(letters: str, arrange: Callable[[Array], Array], node: Node) -> Layer:
    shape, weights, x = node.require(3, optional=1)
    shape.require_dtype(np.int32)
    shape.require_shape([len(letters) + 2])
    options = _window_options(node, letters)
    return convolution(node, x, weights, node.optional(3), arrange=arrange, out_shape=shape.value.tolist(), **options)


def _unshuffled(values: Array) -> Array:
    """Undo the 4 x 16 blocks, and the flipped sign bits, of the shuffled weights format."""
    columns, depth = values.shape
    return (values.reshape(columns // 4, depth // 16, 4, 16).swapaxes(1, 2) ^ 0x80).reshape(columns, depth)


def _fully_connected(node: Node) -> Layer:
    options = node.options
    shuffled = options["weights_format"] != "DEFAULT"
    x, weights = node.require(2, optional=1, outputs=2 if shuffled else 1)
    weights.require_rank(2)
    columns, depth = weights.shape
    if options["quant_spec"]:
        raise ValueError("its option quant_spec is not supported")
    if shuffled and (columns % 4 or depth % 16 or weights.dtype != np.uint8 or not weights.is_constant):
        raise ValueError(f"shuffled weights {weights!r} must be constant uint8, in blocks of 4 x 16")
    if not depth or x.size % depth or (options["keep_num_dims"] and x.shape[-1:] != (depth,)):
        raise ValueError(f"cannot multiply {x!r} by the weights {weights!r}")
    rows = x.size // depth
    node.output.resize((*x.shape[:-1], columns) if options["keep_num_dims"] else (rows, columns))
    by_blocks = weights.quantization is not None and weights.quantization.block is not None
    return Layer(
        *(x, weights, node.optional(2), node.output, rows, depth, columns, _unshuffled if shuffled else _as_is),
        activation=options["fused_activation_function"],
        rescales_in_double=not shuffled,
        symmetric_inputs=not (options["asymmetric_quantize_inputs"] or by_blocks),
    )


def matrix_product(
    node: Node, x: Tensor, y: Tensor, adjoint_x: bool, adjoint_y: bool, symmetric: bool = False
) -> Layer:
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError(f"{x!r} and {y!r} must have rank 2 or more")
    rows, depth = x.shape[:-3:-1] if adjoint_x else x.shape[-2:]
    y_depth, columns = y.shape[:-3:-1] if adjoint_y else y.shape[-2:]
    leading = [(1,) * (max(x.ndim, y.ndim) - each.ndim) + each.shape[:-2] for each in (x, y)]
    if depth != y_depth or any(a != b and 1 not in (a, b) for a, b in zip(*leading)):
        raise ValueError(f"cannot multiply {x!r} by {y!r}")
    node.output.resize((*(b if a == 1 else a for a, b in zip(*leading)), rows, columns))
    if not node.output.size or (math.prod(leading[1]) == 1 and not adjoint_x):
        pairs, rows = np.zeros((1, 2), np.int64), rows * math.prod(leading[0])
    else:
        numbered = np.broadcast_arrays(*(np.arange(math.prod(shape)).reshape(shape) for shape in leading))
        pairs = np.stack(numbered, -1).reshape(-1, 2)

    def arrange(values: Array) -> Array:
        matrices = values.reshape(math.prod(values.shape[:-2]), *values.shape[-2:])
        return matrices if adjoint_y else matrices.swapaxes(1, 2)

    described = x, y, None, node.output, rows, depth, columns, arrange, y.ndim - 1 - adjoint_y
    return Layer(*described, pairs=pairs, x_by_columns=adjoint_x, symmetric_inputs=symmetric)


def _batch_matmul(node: Node) -> Layer:
    (x, y), options = node.require(2), node.options
    return matrix_product(node, x, y, options["adj_x"], options["adj_y"], not options["asymmetric_quantize_inputs"])


_ALL_TYPES = "float32, int8, uint8, int16, dynamic range"

OPS = [
    define("CONV_2D", partial(Product, _conv_2d), 8, f"{_ALL_TYPES}, int4 weights"),
    define("DEPTHWISE_CONV_2D", partial(Product, _depthwise_conv_2d), 7, f"{_ALL_TYPES}, int4 weights"),
    define("TRANSPOSE_CONV", partial(Product, partial(_transposed, "hw", _as_is)), 5, _ALL_TYPES),
    define("CONV_3D", partial(Product, _conv_3d), 1, "float32"),
    define("CONV_3D_TRANSPOSE", partial(Product, partial(_transposed, "dhw", _moved(3))), 1, "float32"),
    define("FULLY_CONNECTED", partial(Product, _fully_connected), 17, f"{_ALL_TYPES}, int4, int2 and sparse weights"),
    define("BATCH_MATMUL", partial(Product, _batch_matmul), 5, "float32, int8, int16, dynamic range"),
]
