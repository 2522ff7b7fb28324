"""Binds a formula to a node: works out the broadcast, folds its axes, and picks the loop."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ...jit import LANES, Array, Shape, View, ceil_div, cpu
from ...jit.steps import Call
from ...kernels.elementwise import loops
from ...kernels.elementwise.elements import stored_as
from ...kernels.elementwise.loops import COLUMN, FULL, ROW, SCALAR, Form, Formula, Grid
from ...opkit import Node, Tensor

Prepare: TypeAlias = Callable[[Node], None]

# Families of types, by NumPy's letters.
FLOATS, INTEGERS, COMPLEX, BOOLS = "f", "iu", "c", "b"
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
_FAMILY_NAMES = {"f": "a float", "i": "a signed integer", "u": "an unsigned integer", "c": "complex", "b": "bool"}

_SPREADS = {(True, True): FULL, (False, True): ROW, (True, False): COLUMN, (False, False): SCALAR}
# A long float32 formula waits on its own results unless several registers go through it side by side.
INTERLEAVED = (4 if cpu.AVX512 else 2) * LANES
_TILED_VECTORS, _MOST_TILED_BYTES = 8, 8192


class Operand(NamedTuple):
    view: View
    is_constant: bool


class Map(NamedTuple):
    """`out = formula(*operands, *parameters)`, at about `cost` cycles for each `LANES` elements."""

    formula: Formula
    operands: tuple[Operand, ...]
    parameters: tuple[Any, ...]
    out: View
    cost: float
    lanes: int


class MapCall(Call):
    """A step that keeps its `Map`, so that a rewrite can join it with its neighbours."""

    __slots__ = ("map",)

    def __init__(self, owner: Node, work: Map) -> None:
        self.map = work
        spreads, views, extent, count = _arranged(work)
        kinds = tuple(view.dtype.name for view in views)
        arrays = tuple(view.retyped(stored_as(kind)).readonly for view, kind in zip(views, kinds))
        result = work.out.dtype.name
        kernel = loops.map_kernel(work.formula, Form(kinds, spreads, result, work.lanes))
        arguments = arrays, work.out.retyped(stored_as(result)), work.parameters, extent
        super().__init__(owner, kernel, arguments, count, work.out.size / LANES * work.cost)


def _folded_axes(shape: Shape, operands: Sequence[Shape]) -> list[tuple[int, tuple[bool, ...]]]:
    """Each run of axes that the same operands vary along, as its size and which those are. Innermost first."""
    axes: list[tuple[int, tuple[bool, ...]]] = []
    for back in range(1, len(shape) + 1):
        if (size := shape[-back]) > 1:
            varies = tuple(back <= len(each) and each[-back] > 1 for each in operands)
            if axes and axes[-1][1] == varies:
                size *= axes.pop()[0]
            axes.append((size, varies))
    return axes


def _arranged(work: Map) -> tuple[tuple[str, ...], list[View], Grid | int, int]:
    """The operands' spreads and memory, the kernel's extent, and the length of its work range."""
    views, total, lanes = [operand.view for operand in work.operands], work.out.size, work.lanes
    sizes = [view.size for view in views]
    if all(size in (1, total) for size in sizes):
        return tuple(FULL if size == total else SCALAR for size in sizes), views, total, ceil_div(total, lanes)
    axes = _folded_axes(work.out.shape, [view.shape for view in views])
    (width, along), (rows, down) = axes[:2]
    spreads, size = tuple(_SPREADS[varies] for varies in zip(down, along)), width * rows
    strides, outer = [1] * len(views), []
    for length, varies in axes:
        outer.append([length, *(stride * varying for stride, varying in zip(strides, varies))])
        strides = [stride * length if varying else stride for stride, varying in zip(strides, varies)]

    # Constant rows are laid end to end until they fill whole vectors.
    repeated = [at for at, spread in enumerate(spreads) if spread == ROW]
    if COLUMN not in spreads and all(work.operands[at].is_constant and sizes[at] == width for at in repeated):
        period = math.lcm(width, lanes)
        period *= ceil_div(_TILED_VECTORS * lanes, period)
        if period > width and all(period * views[at].dtype.itemsize <= _MOST_TILED_BYTES for at in repeated):
            for at in repeated:
                views[at] = View.of(np.tile(views[at].flat.array(), period // width))
            width = period

    picks, units = None, ceil_div(size, width)
    if width < lanes:
        row_of, column_of = np.divmod(np.arange(lanes * width), width)
        picks, units = np.concatenate([column_of, row_of]).astype(np.uint8), ceil_div(rows, lanes)
    return spreads, views, Grid(size, width, units, np.array(outer[2:], np.int64).ravel(), picks), total // size * units


def broadcast_shape(operands: Sequence[Tensor | View | Array]) -> Shape:
    shape = operands[0].shape
    if any(operand.shape != shape for operand in operands):
        try:
            return np.broadcast_shapes(*(operand.shape for operand in operands))
        except ValueError:
            names = (repr(each) if isinstance(each, Tensor) else str(list(each.shape)) for each in operands)
            raise ValueError(f"cannot broadcast {' with '.join(names)}") from None
    return shape


def _operand(source: Tensor | View | Array) -> Operand:
    if isinstance(source, Tensor):
        return Operand(source.kernel_view(), source.is_constant)
    return Operand(source, False) if isinstance(source, View) else Operand(View.of(source), True)


def bind(
    node: Node,
    formula: Formula,
    operands: Sequence[Tensor | View | Array],
    *parameters: Any,
    cost: float = 2,
    lanes: int | None = None,
    written_as: DTypeLike | None = None,
) -> None:
    """Size the node's output, and fill it with `formula(*operands, *parameters)` on every invoke.

    Operands broadcast. Parameters are NumPy scalars, arrays and tuples of them. The caller has checked all types.
    """
    output = node.output
    output.resize(broadcast_shape(operands))
    if not output.size:
        return node._add()
    out = output.kernel_view()
    if written_as is not None:
        out = out._replace(dtype=np.dtype(written_as))
    if lanes is None:
        lanes = 4 * LANES if all(each.dtype.itemsize == 1 for each in (out, *operands)) else LANES
    output.may_overwrite(*(tensor for tensor in node.inputs if tensor is not None))
    node._add(MapCall(node, Map(formula, tuple(map(_operand, operands)), parameters, out, cost, lanes)))


def forbid(node: Node, tensor: Tensor, is_bad: Formula, bound: int, message: str) -> None:
    """Fail any invoke in which `is_bad(value, bound)` holds for a value. `is_bad` must work on arrays too."""
    if not tensor.is_constant or is_bad(tensor.value, bound).any():
        node.run(loops.check_kernel(is_bad, message), tensor.flat, tensor.dtype.type(bound))


def family_of(tensor: Tensor) -> str:
    return FLOATS if tensor.type == "BFLOAT16" else "" if tensor.type.startswith("FLOAT8") else tensor.dtype.kind


def require_family(tensor: Tensor, families: str) -> None:
    if family_of(tensor) not in set(families):
        wanted = " or ".join(_FAMILY_NAMES[family] for family in families)
        raise ValueError(f"{tensor!r} is {tensor.type.lower()}; it must be {wanted}")


def alike_inputs(node: Node, count: int | None, families: str, result: DTypeLike | None = None) -> list[Tensor]:
    """The inputs, checked to share one type from these families. The output has it too, or else `result`."""
    inputs = node.require(count)
    if not inputs:
        raise ValueError("it has no inputs")
    require_family(inputs[0], families)
    for tensor in inputs[1:]:
        tensor.require_dtype(inputs[0].dtype)
    node.output.require_dtype(inputs[0].dtype if result is None else result)
    return inputs


def mapping(formula: Formula, count: int, families: str, result: DTypeLike | None = None, cost: float = 2) -> Prepare:
    """The prepare function of an op that is one formula on `count` inputs of one type."""
    return lambda node: bind(node, formula, alike_inputs(node, count, families, result), cost=cost)


def computed_number(value: float, tensor: Tensor) -> Any:
    """A parameter in the type that a formula sees for the tensor, brought into that type's range."""
    if tensor.dtype.kind in "iu":
        limits = np.iinfo(tensor.dtype)
        return tensor.dtype.type(min(max(value, limits.min), limits.max))
    return np.float64(value) if tensor.dtype == np.float64 else np.float32(value)
