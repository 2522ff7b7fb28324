"""What the elementwise ops share: checks of types, and describing an output as a formula."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ...ir import Elementwise, Term, Value
from ...ir.elementwise import CLAMP
from ...jit import LANES, Array, Shape
from ...kernels.elementwise import loops
from ...kernels.elementwise.loops import Formula
from ...opkit import Node, Tensor, describe, value_of

Prepare: TypeAlias = Callable[[Node], None]

# Families of types, by NumPy's letters.
FLOATS, INTEGERS, COMPLEX, BOOLS = "f", "iu", "c", "b"
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
_FAMILY_NAMES = {"f": "a float", "i": "a signed integer", "u": "an unsigned integer", "c": "complex", "b": "bool"}


def broadcast_shape(operands: Sequence[Tensor | Value | Array]) -> Shape:
    shape = operands[0].shape
    if any(operand.shape != shape for operand in operands):
        try:
            return np.broadcast_shapes(*(operand.shape for operand in operands))
        except ValueError:
            names = (str(list(each.shape)) if isinstance(each, np.ndarray) else repr(each) for each in operands)
            raise ValueError(f"cannot broadcast {' with '.join(names)}") from None
    return shape


def apply(
    node: Node,
    formula: Formula,
    operands: Sequence[Tensor | Value | Array],
    *parameters: Any,
    cost: float = 2,
    lanes: int | None = None,
    clamp: tuple[Any, ...] = (),
    written_as: DTypeLike | None = None,
) -> None:
    """Size the node's output, and describe it as `formula(*operands, *parameters)`, kept between any `clamp` bounds.

    Operands broadcast. Parameters are NumPy scalars, arrays and tuples of them. The caller has checked all types.
    """
    output = node.output
    output.resize(broadcast_shape(operands))
    if not output.size:
        return describe(node)
    inputs, result = tuple(map(value_of, operands)), value_of(output)
    if written_as is not None:
        result = retyped(result, written_as)
    if lanes is None:
        lanes = 4 * LANES if all(each.dtype.itemsize == 1 for each in (result, *inputs)) else LANES
    terms = [Term(formula, tuple(range(len(inputs))), parameters)]
    terms += [Term(CLAMP, (len(inputs),), clamp)] if clamp else []
    describe(node, Elementwise(inputs, tuple(terms), result, cost, lanes))


def retyped(value: Value, dtype: DTypeLike) -> Value:
    """The same bits, as another type of their width."""
    return value.over(value.view._replace(dtype=np.dtype(dtype)))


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
    return lambda node: apply(node, formula, alike_inputs(node, count, families, result), cost=cost)


def computed_number(value: float, tensor: Tensor) -> Any:
    """A parameter in the type that a formula sees for the tensor, brought into that type's range."""
    if tensor.dtype.kind in "iu":
        limits = np.iinfo(tensor.dtype)
        return tensor.dtype.type(min(max(value, limits.min), limits.max))
    return np.float64(value) if tensor.dtype == np.float64 else np.float32(value)
