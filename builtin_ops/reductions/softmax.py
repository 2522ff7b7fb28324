"""SOFTMAX and LOG_SOFTMAX along the last axis."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...ir import RowOp
from ...ir.values import nonzero_scale, scale_or_zero
from ...jit import Array
from ...kernels.maths.multipliers import fixed_point_multiplier, round_half_away
from ...kernels.reductions import softmax as kernels
from ...opkit import Node, Output, Tensor, define, describe, value_of

_Q0_ONE = 2**31 - 1


def transform_rows(
    node: Node, transform: Callable[..., None], x: Tensor, output: Output, how: Any, kept: DTypeLike | None = None
) -> None:
    """Size the output and describe a transform of each row."""
    if not x.ndim:
        raise ValueError(f"{x!r} must have at least one axis")
    output.resize(x.shape)
    if x.size:
        describe(node, RowOp(transform, value_of(x), value_of(output), how, None if kept is None else np.dtype(kept)))


def _times(left: Any, right: Any) -> Any:
    return (left * right + (1 << 30)) >> 31


def _halved(value: Array, times: int = 1) -> Array:
    return round_half_away(value / 2**times).astype(np.int64)


def _q0(real: float) -> int:
    return round(real * 2**31)


def _fixed_point_exp(exponents: Array) -> Array:
    """From Q5 values up to 0, to Q0: a Taylor series around -1/8, and a factor for each bit of the whole quarters."""
    quarters, rest = np.divmod(exponents, 1 << 24)
    x = (rest << 5) - (1 << 28)
    square = _times(x, x)
    tail = _halved(_times(_halved(_times(square, square), 2) + _times(square, x), _q0(1 / 3)) + square)
    centre = _q0(math.exp(-1 / 8))
    powers = centre + _times(centre, x + tail)
    for bit in range(7):
        powers = np.where(~quarters >> bit & 1, _times(powers, _q0(math.exp(-(2.0**bit) / 4))), powers)
    return np.where(exponents == 0, _Q0_ONE, powers)


def _tables(step: float) -> kernels.Tables:
    """For inputs one `step` apart. A difference that Q5 cannot hold has no weight."""
    fraction, shift = math.frexp(min(max(step * 2**26, 1), _Q0_ONE))
    multiplier = int(round_half_away(fraction * 2**31))
    if multiplier > _Q0_ONE:
        multiplier, shift = multiplier // 2, shift + 1
    drops = np.arange(256, dtype=np.int64) << shift
    held = drops <= 31 << 26
    exponents = _times(-drops * held, multiplier)
    powers = _fixed_point_exp(exponents) * held
    return kernels.Tables(np.where(held, exponents, -(2**31)).astype(np.int32), powers.astype(np.int32))


def _curve(function: Callable[[Array], Array], start: float, stop: float) -> Array:
    """512 pieces in steps of 2^-15, each moved by half of its error at the middle."""
    exact = function(np.linspace(start, stop, 1025)) * 32768
    knots, middles = round_half_away(exact[::2]), round_half_away(exact[1::2])
    knots[:-1] -= round_half_away((round_half_away((knots[:-1] + exact[2::2]) / 2) - middles) / 2)
    knots = np.minimum(knots, 32767).astype(np.int32)
    return np.asarray(np.diff(knots) << 16 | knots[:-1], np.int32)


@functools.cache
def _int16_curves() -> tuple[Array, Array]:
    return _curve(np.exp, -10, 0), _curve(np.reciprocal, 1, 2)


def _is_quantized_as(tensor: Tensor, steps: int, zero_point: int) -> bool:
    return tensor.zero_point == zero_point and abs(scale_or_zero(tensor) * steps - 1) <= 1e-3


def require_quantization(tensor: Tensor, steps: int, zero_point: int) -> None:
    if not _is_quantized_as(tensor, steps, zero_point):
        raise ValueError(f"{tensor!r} must have the scale 1/{steps} and the zero point {zero_point}")


def _scaling(x: Tensor, output: Tensor, beta: float) -> kernels.Scaling:
    if x.dtype.kind == "f":
        return kernels.Scaling(*map(np.float32, (beta, 1, 0)))
    values = beta * scale_or_zero(x), 1 / nonzero_scale(output), output.zero_point
    return kernels.Scaling(*(np.float32(min(value, 1e30)) for value in values))


def softmax(node: Node, x: Tensor, output: Output, beta: float = 1.0) -> None:
    x.require_dtype(np.float32, np.float16, np.int8, np.uint8, np.int16)
    output.require_dtype(x.dtype, *([np.int16] if x.dtype.itemsize == 1 else []))
    if x.dtype.kind == "f":
        return transform_rows(node, kernels.softmax, x, output, _scaling(x, output, beta), np.float32)
    if not 0 <= beta < math.inf:
        raise ValueError(f"beta is {beta}; on quantized values it must be finite and not negative")
    if x.dtype == np.int16:
        require_quantization(output, 32768, 0)
        step = float(np.float32(min(scale_or_zero(x) * beta, 1e30))) / (10 / 65535)
        curves = kernels.Curves(*_int16_curves(), *fixed_point_multiplier(step))
        return transform_rows(node, kernels.int16_softmax, x, output, curves, np.int32)
    if output.dtype == np.int8:
        require_quantization(output, 256, -128)
    # Sixteen bits are fine enough to show the reference's own rounding.
    if node.reference or _is_quantized_as(output, 65536, -32768):
        return transform_rows(node, kernels.fixed_point_softmax, x, output, _tables(beta * scale_or_zero(x)), np.int32)
    transform_rows(node, kernels.softmax, x, output, _scaling(x, output, beta), np.float32)


def log_softmax(node: Node, x: Tensor, output: Output) -> None:
    x.require_dtype(np.float32, np.int8, np.uint8)
    output.require_dtype(x.dtype)
    if x.dtype.kind != "f":
        require_quantization(output, 16, np.iinfo(x.dtype).max)
        if node.reference:
            return transform_rows(node, kernels.fixed_point_log_softmax, x, output, _tables(scale_or_zero(x)))
    transform_rows(node, kernels.log_softmax, x, output, _scaling(x, output, 1.0))


def _prepare_softmax(node: Node) -> None:
    (x,) = node.require(1)
    softmax(node, x, node.output, node.options["beta"])


def _prepare_log_softmax(node: Node) -> None:
    (x,) = node.require(1)
    log_softmax(node, x, node.output)


OPS = [
    define("SOFTMAX", _prepare_softmax, 4, "float32, float16, int8, uint8, int16"),
    define("LOG_SOFTMAX", _prepare_log_softmax, 2, "float32, int8, uint8"),
]
