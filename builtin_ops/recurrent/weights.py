"""Gathers the weights of a recurrent op's gates into packed matrices and tables, and binds their products."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...jit import LANES, Array, View, ceil_div, padded_copy, padded_zeros, round_up
from ...kernels.recurrent.packing import PANEL, packer, place_values
from ...kernels.recurrent.product import STAGED_BYTE, Fixed, Hybrid, Matrix, multiply_rows, stage_rows
from ...opkit import Node, Tensor
from ..quantization import fixed_point_multipliers

Gates: TypeAlias = Sequence[Tensor | None]

_BLOCK_ROWS = 64  # that share one pass over a panel of weights


class Layout(NamedTuple):
    """A row of results: `count` gates, one every `stride` columns."""

    count: int  # type: ignore[assignment]
    stride: int

    @property
    def width(self) -> int:
        return round_up(self.count * self.stride, PANEL)

    def spread(self, values: ArrayLike, dtype: DTypeLike) -> Array:
        """A table with each gate's value in all of its columns."""
        table = padded_zeros(self.width, dtype)
        table[: self.count * self.stride] = np.repeat(values, self.stride)
        return table

    def multipliers(self, reals: ArrayLike) -> tuple[Array, Array]:
        multipliers, shifts = fixed_point_multipliers(reals)
        return self.spread(multipliers, np.int32), self.spread(shifts, np.int32)


def table(
    shape: Any, dtype: DTypeLike, node: Node, tensors: Sequence[tuple[int, Tensor | None]], most: int | None = None
) -> Array:
    """Zeros, with up to `most` values of each tensor at its flat position. A float table dequantizes 8-bit ones."""
    result = padded_zeros(shape, dtype)
    flat = result.reshape(-1)
    for start, tensor in tensors:
        if tensor is None:
            continue
        scale = None if tensor.dtype == dtype else np.float32(tensor.scale)
        stored, count = tensor.dtype if scale is None else np.int8, tensor.size if most is None else most
        if tensor.is_constant:
            values = tensor.value.reshape(-1)[:count].view(stored)
            with np.errstate(over="ignore"):
                flat[start : start + count] = values if scale is None else values * scale
        else:
            node.run(place_values, tensor.flat.retyped(stored).window(0, count).readonly, scale, flat, start)
    return result


def gate_table(node: Node, layout: Layout, gates: Gates, dtype: DTypeLike) -> Array:
    return table(layout.width, dtype, node, [(number * layout.stride, gate) for number, gate in enumerate(gates)])


def _pack(
    node: Node, key: Hashable, layout: Layout, gates: Gates, depth: int, group: int, dtype: DTypeLike
) -> tuple[Array, Any]:
    """The packed weights, and the sums of their columns if they are integers."""
    jobs = [(number * layout.stride, gate) for number, gate in enumerate(gates) if gate is not None]
    size, limit = layout.width * depth * np.dtype(dtype).itemsize, node._settings.limits.tensor_bytes
    if size > limit:
        raise ValueError(f"its packed weights would take {size} bytes, over the limit `tensor_bytes` of {limit}")

    def zero_point(gate: Tensor) -> int:
        return gate.zero_point if dtype == np.int16 else 0

    def stored(gate: Tensor) -> DTypeLike:
        # LiteRT takes uint8 weights of a hybrid op for the int8 values with the same bits.
        return np.int8 if dtype == np.int8 else gate.dtype

    def pack_constants() -> tuple[Array, Any]:
        packed = padded_zeros((layout.width // PANEL, round_up(depth, group) * PANEL), dtype)
        sums = None if group == 1 else padded_zeros(layout.width, np.int32)
        for column, gate in jobs:
            if gate.is_constant and not node._settings.plan_only:
                source = View.of(gate.value.view(stored(gate))).readonly
                packer(group).bound(source, zero_point(gate), packed, sums, column)()
        return packed, sums

    constants = [gate for _, gate in jobs if gate.is_constant]
    packed, sums = node.memo(key, constants, pack_constants) if len(constants) == len(jobs) else pack_constants()
    for column, gate in jobs:
        if not gate.is_constant:
            source = gate.flat.retyped(stored(gate)).reshape(gate.shape).readonly
            node.run(packer(group), source, zero_point(gate), packed, sums, column)
    return packed, sums


def matrix(
    node: Node,
    key: Hashable,
    layout: Layout,
    gates: Gates,
    rows: int,
    biases: Gates = (),
    fixed: Fixed | None = None,
    wide: DTypeLike | None = None,
) -> Matrix:
    """The gates' weights, for `rows` inputs. Integer weights are hybrid unless `fixed` says how to rescale.

    With `wide` the inputs are multiplied as int16, by weights packed in that type.
    """
    first = next(gate for gate in gates if gate is not None)
    depth = first.shape[1]
    bias = gate_table(node, layout, biases, np.int32 if fixed else np.float32)
    if first.dtype == np.float32:
        return Matrix(_pack(node, key, layout, gates, depth, 1, np.float32)[0], depth, bias, None, None, None)
    staged: Any = node.scratch((rows, round_up(depth, LANES)), STAGED_BYTE if wide is None else np.int16)
    weights, sums = _pack(node, key, layout, gates, depth, 4 // staged.dtype.itemsize, wide or np.int8)
    return Matrix(weights, depth, bias, sums, staged, fixed or _hybrid(node, layout, gates, rows))


def _hybrid(node: Node, layout: Layout, gates: Gates, rows: int) -> Hybrid:
    scales = layout.spread([0 if gate is None else gate.scale for gate in gates], np.float32)
    ranges: list[Any] = [node.scratch(rows, np.float32), node.scratch(rows, np.int32)]
    return Hybrid(bool(node.options["asymmetric_quantize_inputs"]), ranges[0], ranges[1], scales)


def fixed(layout: Layout, zero_point: int, reals: ArrayLike) -> Fixed:
    """The rescaling to int16, by one real for each gate."""
    return Fixed(zero_point, *layout.multipliers(reals), 2**15 - 1)


def per_gate(reals: ArrayLike) -> list[Array]:
    """Multipliers and shifts, with one entry for each gate."""
    return [padded_copy(part) for part in fixed_point_multipliers(reals)]


def cycles_for_a_row(weights: Matrix | None) -> float:
    return 0 if weights is None else (weights.weights.nbytes + 32 * weights.bias.size) / (4 * LANES)


def multiply(node: Node, weights: Matrix, source: View, target: View | None = None) -> View:
    """Bind the product of a rank-2 source, and add it to `target` or put it in new scratch."""
    rows, source = source.shape[0], source.readonly
    results = target or node.scratch((rows, weights.bias.size), weights.bias.dtype)
    if weights.staged is not None:
        node.run_parallel(stage_rows, rows, weights, source, cycles=source.size / 4)
    count, cycles = ceil_div(rows, _BLOCK_ROWS) * len(weights.weights), rows * cycles_for_a_row(weights)
    node.run_parallel(multiply_rows, count, weights, source, results, target is not None, _BLOCK_ROWS, cycles=cycles)
    return results
