"""What the quantized elementwise ops work out in Prepare."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir.values import level_range, nonzero_scale, scale_or_zero
from ...jit import LANES, Array, padded_copy
from ...kernels.elementwise import quantized
from ...kernels.elementwise.loops import Formula
from ...kernels.elementwise.quantized import Scaling, Target
from ...kernels.maths.multipliers import fixed_point_multiplier
from ...opkit import Node, Tensor, value_of
from ..quantization import quantized_activation_range
from .common import apply, retyped


def is_quantized(tensor: Tensor) -> bool:
    return tensor.dtype.kind in "iu" and tensor.dtype.name in ("int8", "uint8", "int16") and bool(tensor.quantization)


def target_of(output: Tensor, activation: str = "NONE") -> Target:
    low, high = level_range(output) if activation == "NONE" else quantized_activation_range(activation, output)
    return Target(np.int32(output.zero_point), output.dtype.type(low), output.dtype.type(high))


def scaling(ratio: Any) -> Scaling:
    return Scaling(*fixed_point_multiplier(float(ratio)))


def scale_of(tensor: Tensor) -> np.float32:
    """For the tables, which LiteRT works out in float32."""
    return np.float32(scale_or_zero(tensor))


def ratio_of(x: Tensor, output: Tensor) -> float:
    """Output steps for one input step."""
    return scale_or_zero(x) / nonzero_scale(output)


def affines(*tensors: Tensor) -> tuple[tuple[np.float64, np.float64], ...]:
    return tuple((np.float64(scale_or_zero(tensor)), np.float64(tensor.zero_point)) for tensor in tensors)


def apply_to_reals(node: Node, formula: Formula, x: Tensor, y: Tensor, target: Target) -> None:
    """For scales that are too far apart for float32 or fixed point."""
    parameters = affines(x, y), np.float64(nonzero_scale(node.output)), target
    apply(node, quantized.on_reals(formula), [x, y], *parameters, cost=24, lanes=LANES)


def zero_points(*tensors: Tensor) -> tuple[np.int32, ...]:
    return tuple(np.int32(tensor.zero_point) for tensor in tensors)


def alignment(x: Tensor, y: Tensor, headroom: int, unit: float) -> tuple[Any, ...]:
    """What brings both inputs to steps of `unit / 2^headroom`."""
    return zero_points(x, y), np.int32(headroom), tuple(scaling(scale_or_zero(each) / unit) for each in (x, y))


def apply_table(node: Node, x: Tensor, result_of: Callable[[Array], Array]) -> None:
    """Look each level of `x` up in a table. `result_of` works in int64 steps above the zero points."""
    output, bits = node.output, np.dtype(f"uint{8 * x.dtype.itemsize}")

    def table() -> Array:
        levels = np.arange(np.iinfo(bits).max + 1).astype(x.dtype).astype(np.int64)
        with np.errstate(all="ignore"):
            results = np.nan_to_num(result_of(levels - x.zero_point)) + output.zero_point
        return padded_copy(np.clip(results, *level_range(output)).astype(output.dtype).view(bits))

    entries = node.memo("table", (), table)
    operand = retyped(value_of(x), bits)
    if entries.size == 256 and np.array_equal(entries, np.arange(256) ^ 0x80):
        apply(node, quantized.flip_top_bit, [operand], cost=0.5, written_as=bits)
    else:
        apply(node, quantized.look_up, [operand], entries, cost=1 if entries.size == 256 else 16, written_as=bits)
