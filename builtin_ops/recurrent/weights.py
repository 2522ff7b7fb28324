"""Gathers the weights of a recurrent op's gates into packed matrices and tables, and binds their products."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...ir.values import scale_or_zero
from ...jit import LANES, Array, View, ceil_div, integer_simd, padded_copy, padded_zeros, round_up
from ...kernels.maths.multipliers import fixed_point_multipliers
from ...kernels.products.arithmetic import BYTES, FLOAT32, INT16, Arithmetic
from ...kernels.products.packing import constant, pack
from ...kernels.products.staging import pack_weights
from ...kernels.products.tiles import Panels
from ...kernels.recurrent.product import TILE, Fixed, Hybrid, Matrix, multiply_rows, stage_rows
from ...kernels.recurrent.tables import place_values
from ...opkit import Node, Tensor
from ...opkit.node import site_of

Gates: TypeAlias = Sequence[Tensor | None]

_BLOCK_ROWS = 64  # that share one pass over a panel of weights


class Layout(NamedTuple):
    """A row of results: `count` gates, one every `stride` columns."""

    count: int  # type: ignore[assignment]
    stride: int

    @property
    def width(self) -> int:
        return round_up(self.count * self.stride, TILE.columns)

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
        scale = None if tensor.dtype == dtype else np.float32(scale_or_zero(tensor))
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


class _Packing(NamedTuple):
    """All that packed weights depend on, besides their values."""

    layout: Layout
    depth: int
    arithmetic: Arithmetic
    stored: np.dtype[Any]
    packed: np.dtype[Any]
    zero_point: int


def _arranged(packing: _Packing, gates: Sequence[Array | None], filler: int, dtype: DTypeLike) -> Array:
    """The gates side by side, with a row for each panel."""
    layout, depth = packing.layout, packing.depth
    panels = Panels(TILE.vectors, TILE.fold, 0, layout.width)
    if not layout.width * depth:
        return padded_zeros((panels.total, 0), dtype)
    columns = np.full((layout.width, depth), filler, dtype)
    for number, gate in enumerate(gates):
        if gate is not None:
            columns[number * layout.stride :][: len(gate)] = gate
    return pack(columns[None, :, None], filler, panels, packing.arithmetic.group).reshape(panels.total, -1)


def _pack_constants(packing: _Packing, arrays: Sequence[Array | None]) -> tuple[View, Array | None]:
    """The packed weights, and for a product of bytes the sums of their columns."""
    gates = [None if array is None else array.view(packing.stored) for array in arrays]
    if packing.zero_point:
        gates = [None if gate is None else gate.astype(packing.packed) - packing.zero_point for gate in gates]
    sums = None
    if packing.arithmetic == BYTES:
        sums = padded_zeros(packing.layout.width, np.int32)
        for number, gate in enumerate(gates):
            if gate is not None:
                sums[number * packing.layout.stride :][: len(gate)] = gate.sum(1, np.int32)
    packed = _arranged(packing, gates, 0, packing.packed)
    packed.flags.writeable = False
    return View.of(packed), sums


def _pack_fed(node: Node, packing: _Packing, gates: Gates, rows: int) -> View:
    """Bind the steps that join the gates, of `rows` rows each, and pack them on every invoke."""
    size = rows * packing.depth
    joined = node.scratch(len(gates) * size, packing.stored)
    for number, gate in enumerate(gates):
        if gate is not None:
            node.copy(gate, joined.window(number * size, size))
    index_type = np.int32 if joined.size < 2**31 else np.int64
    places = np.arange(joined.size, dtype=index_type).reshape(len(gates), rows, packing.depth)
    order = _arranged(packing, [None if gate is None else each for gate, each in zip(gates, places)], -1, index_type)
    packed = node.scratch(order.shape, packing.packed)
    arguments = joined.readonly, joined.size, constant(order.ravel()), packing.zero_point, packed.flat
    node.run_parallel(pack_weights, ceil_div(order.size, LANES), *arguments, cycles=2 * order.size)
    return packed.readonly


def matrix(
    node: Node,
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
    depth, is_constant = first.shape[1], all(gate is None or gate.is_constant for gate in gates)
    # Bytes need the sums of the weights, so those must be known.
    integers = BYTES if integer_simd.HAS_BYTE_DOT and is_constant and wide is None else INT16
    arithmetic, dtype = (FLOAT32, first.dtype) if first.dtype == np.float32 else (integers, np.dtype(wide or np.int8))
    # LiteRT takes uint8 weights of a hybrid op for the int8 values with the same bits.
    stored, zero_point = (first.dtype, first.zero_point) if dtype == np.int16 else (dtype, 0)
    packing = _Packing(layout, depth, arithmetic, stored, dtype, zero_point)
    settings = site_of(node).settings
    size, limit = layout.width * depth * dtype.itemsize, settings.limits.tensor_bytes
    if size > limit:
        raise ValueError(f"its packed weights would take {size} bytes, over the limit `tensor_bytes` of {limit}")
    weights: Any
    if is_constant:
        arrays = [None if gate is None else gate.value for gate in gates]
        present, key = [array for array in arrays if array is not None], (packing, *(each is None for each in arrays))
        weights, sums = settings.weights.packed(present, key, lambda: _pack_constants(packing, arrays))
    else:
        weights, sums = _pack_fed(node, packing, gates, first.shape[0]), None
    bias = gate_table(node, layout, biases, np.int32 if fixed else np.float32)
    if arithmetic == FLOAT32:
        return Matrix(weights, depth, bias, None, None, None)
    staged: Any = node.scratch((rows, round_up(depth, LANES)), arithmetic.operand)
    return Matrix(weights, depth, bias, sums, staged, fixed or _hybrid(node, layout, gates, rows))


def _hybrid(node: Node, layout: Layout, gates: Gates, rows: int) -> Hybrid:
    scales = layout.spread([0 if gate is None else scale_or_zero(gate) for gate in gates], np.float32)
    ranges: list[Any] = [node.scratch(rows, np.float32), node.scratch(rows, np.int32)]
    return Hybrid(not node.options["asymmetric_quantize_inputs"], ranges[0], ranges[1], scales)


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
    count, cycles = ceil_div(rows, _BLOCK_ROWS) * weights.weights.shape[0], rows * cycles_for_a_row(weights)
    node.run_parallel(multiply_rows, count, weights, source, results, target is not None, _BLOCK_ROWS, cycles=cycles)
    return results
