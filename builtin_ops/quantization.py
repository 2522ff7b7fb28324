"""What quantized ops work out in Prepare: the ranges of fused activations, and the scales of blocks."""

import math
from typing import Any

import numpy as np

from ..ir import Blocks
from ..ir.values import nonzero_scale
from ..jit import Array, Shape, ceil_div
from ..kernels.elementwise import formulas
from ..opkit import Node, Options, Tensor
from ..opkit.node import site_of
from ..opkit.tensor import sibling

_ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}
_ACTIVATION_FUNCTIONS = {"TANH": formulas.tanh, "SIGN_BIT": formulas.sign_bit}


def fused_clamp(options: Options) -> str:
    """The fused activation of an op that can only clamp. LiteRT ignores the two that are not clamps."""
    activation: str = options["fused_activation_function"]
    return activation if activation in _ACTIVATION_RANGES else "NONE"


def activation_range(activation: str) -> tuple[float, float]:
    if activation not in _ACTIVATION_RANGES:
        raise ValueError(f"it cannot fuse the activation {activation}")
    return _ACTIVATION_RANGES[activation]


def quantized_activation_range(activation: str, output: Tensor) -> tuple[int, int]:
    limits, scale, zero_point = np.iinfo(output.dtype), nonzero_scale(output), output.zero_point

    def level(bound: float) -> int:
        steps = float(np.float32(min(abs(bound) / scale, 2.0**40)))  # LiteRT divides in float32
        return min(max(int(math.copysign(steps + 0.5, bound)) + zero_point, limits.min), limits.max)

    low, high = activation_range(activation)
    return level(low), level(high)


def product_activation(activation: str, output: Tensor) -> dict[str, Any]:
    """The fields of a `Product` that apply a fused activation."""
    if activation == "NONE":
        return {}
    if output.dtype.kind != "f":
        return {"clamp": quantized_activation_range(activation, output)}
    if output.dtype == np.float32 and activation in _ACTIVATION_FUNCTIONS:
        return {"function": _ACTIVATION_FUNCTIONS[activation]}
    return {"clamp": activation_range(activation)}


def _by_runs(table: Array, shape: Shape, block_shape: Shape, run: int) -> Array:
    """A table's entry for each run of values along the last axis. An axis of one entry serves all its blocks."""
    for axis, (size, block) in enumerate(zip(shape, block_shape)):
        starts = np.arange(0, size, run if axis == len(shape) - 1 else 1)
        table = table.take(starts // block, axis, mode="clip")
    return table


def _shaped_blocks(node: Node, x: Tensor, indices: tuple[int, int], block_shape: Shape) -> Blocks:
    """Blocks with a size on each axis, of which the last may be cut short."""
    if len(block_shape) != x.ndim:
        raise ValueError(f"{x!r} does not have the rank of its blocks {list(block_shape)}")
    shape, counts = x.shape, list(map(ceil_div, x.shape, block_shape))
    run = math.gcd(shape[-1], block_shape[-1]) if counts[-1] > 1 else max(shape[-1], 1)

    def table(index: int) -> Array:
        found = _block_constant(x, index)
        if found.ndim != x.ndim or any(size not in (1, count) for size, count in zip(found.shape, counts)):
            raise ValueError(
                f"{x!r} has {counts} blocks, which scales or zero points of {list(found.shape)} do not fit"
            )
        layout = shape, block_shape, run
        return site_of(node).settings.weights.packed([found], layout, lambda: _by_runs(found, *layout))

    return Blocks(run, table(indices[0]), None if indices[1] < 0 else table(indices[1]))


def _block_constant(x: Tensor, index: int) -> Array:
    found = sibling(x, index)
    if found is None or not found.is_constant or found.dtype.kind in "Obc":
        raise ValueError(f"the scales and zero points of the blocks of {x!r} must be constant numbers")
    return found.value


def blocks_of(node: Node, x: Tensor) -> Blocks | None:
    """The scales and zero points of a tensor that is quantized by blocks, as runs that do not cross its first axis."""
    if x.quantization is None or (block := x.quantization.block) is None:
        return None
    if block.shape:
        return _shaped_blocks(node, x, (block.scales_tensor, block.zero_points_tensor), block.shape)
    size = block.block_size
    if size < 1 or not x.ndim or math.prod(x.shape[x.ndim > 1 :]) % size:
        raise ValueError(f"the rows of {x!r} do not split into blocks of {size}")

    def one_for_each_block(index: int) -> Array:
        if (found := _block_constant(x, index)).size * size != x.size:
            raise ValueError(f"{x!r} needs a constant with a scale, or a zero point, for each block of {size}")
        return found

    zero_points = None if block.zero_points_tensor < 0 else one_for_each_block(block.zero_points_tensor)
    return Blocks(size, one_for_each_block(block.scales_tensor), zero_points)
