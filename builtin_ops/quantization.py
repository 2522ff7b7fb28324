"""What quantized ops work out in Prepare: fixed-point multipliers, and the ranges of fused activations."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..jit import Array
from ..opkit import Tensor

_ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def round_half_away(values: ArrayLike) -> Array:
    """C's `round`."""
    whole = np.trunc(values)
    return np.asarray(whole + np.trunc(2 * (np.asarray(values) - whole)))


def fixed_point_multipliers(reals: ArrayLike) -> tuple[Array, Array]:
    """Each real as `multiplier * 2^(shift - 31)`, in int32 arrays, for `kernels.fixed_point.rescale`."""
    reals = np.asarray(reals, np.float64)
    if not (np.abs(reals) < 2.0**30 - 1).all():
        raise ValueError(f"the quantization scales give a multiplier of {np.abs(reals).max()}, which is out of range")
    fractions, shifts = np.frexp(reals)
    multipliers = round_half_away(fractions * 2.0**31)
    carried = multipliers == 2.0**31
    multipliers, shifts = np.where(carried, 2.0**30, multipliers), shifts + carried
    vanished = shifts < -31
    return np.where(vanished, 0, multipliers).astype(np.int32), np.where(vanished, 0, shifts).astype(np.int32)


def fixed_point_multiplier(real: float) -> tuple[np.int32, np.int32]:
    multipliers, shifts = fixed_point_multipliers([real])
    return multipliers[0], shifts[0]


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
