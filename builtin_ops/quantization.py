"""What quantized ops work out in Prepare: the ranges of fused activations, and the scales of blocks."""

import math

import numpy as np

from ..ir import Blocks
from ..jit import Array
from ..opkit import Tensor
from ..opkit.tensor import sibling

_ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def activation_range(activation: str) -> tuple[float, float]:
    if activation not in _ACTIVATION_RANGES:
        raise ValueError(f"it cannot fuse the activation {activation}")
    return _ACTIVATION_RANGES[activation]


def quantized_activation_range(activation: str, output: Tensor) -> tuple[int, int]:
    limits, scale, zero_point = np.iinfo(output.dtype), output.scale, output.zero_point

    def level(bound: float) -> int:
        steps = float(np.float32(min(abs(bound) / scale, 2.0**40)))  # LiteRT divides in float32
        return min(max(int(math.copysign(steps + 0.5, bound)) + zero_point, limits.min), limits.max)

    low, high = activation_range(activation)
    return level(low), level(high)


def blocks_of(x: Tensor) -> Blocks | None:
    """The scales and zero points of a tensor that is quantized by blocks, which do not cross its first axis."""
    if x.quantization is None or (block := x.quantization.block) is None:
        return None
    size = block.block_size
    if size < 1 or not x.ndim or math.prod(x.shape[x.ndim > 1 :]) % size:
        raise ValueError(f"the rows of {x!r} do not split into blocks of {size}")

    def one_for_each_block(index: int) -> Array:
        found = sibling(x, index)
        if found is None or not found.is_constant or found.size * size != x.size or found.dtype.kind in "Obc":
            raise ValueError(f"{x!r} needs a constant with a scale, or a zero point, for each block of {size}")
        return found.value

    zero_points = None if block.zero_points_tensor < 0 else one_for_each_block(block.zero_points_tensor)
    return Blocks(size, one_for_each_block(block.scales_tensor), zero_points)
