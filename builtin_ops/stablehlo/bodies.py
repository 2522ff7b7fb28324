"""Recognizes the subgraphs with which ops combine or compare two values. Those subgraphs never run."""

import math
from typing import Any, NamedTuple

from ...opkit import Node
from ...opkit.node import site_of

_SYNONYMS = {
    "STABLEHLO_ADD": "ADD",
    "STABLEHLO_SUBTRACT": "SUB",
    "STABLEHLO_MULTIPLY": "MUL",
    "STABLEHLO_MAXIMUM": "MAXIMUM",
    "STABLEHLO_MINIMUM": "MINIMUM",
    "STABLEHLO_AND": "LOGICAL_AND",
    "STABLEHLO_OR": "LOGICAL_OR",
    "STABLEHLO_SELECT": "SELECT",
    "SELECT_V2": "SELECT",
}
_COMPARISONS = {"EQ": "EQUAL", "NE": "NOT_EQUAL", "LT": "LESS", "GT": "GREATER"}
_FOLDS = {"ADD": "sum", "MUL": "product", "MAXIMUM": "max", "MINIMUM": "min", "LOGICAL_AND": "all", "LOGICAL_OR": "any"}


class _Body:
    """Tensors go by their indices."""

    def __init__(self, node: Node, option: str, arguments: int, results: int) -> None:
        self.spec = spec = site_of(node).callees[option].spec
        self.writers = {at: operator for operator in spec.operators for at in operator.outputs}
        if (len(spec.inputs), len(spec.outputs)) != (arguments, results):
            counts = f"takes {len(spec.inputs)} values and returns {len(spec.outputs)}"
            raise ValueError(f"its subgraph {counts}; it must take {arguments} and return {results}")

    def step(self, tensor: int) -> tuple[Any, ...]:
        """The name and the inputs of the plain builtin that writes a tensor. Empty if there is none."""
        operator = self.writers.get(tensor)
        if operator is None or operator.is_custom:
            return ()
        if operator.options.get("fused_activation_function", "NONE") != "NONE":
            return ()
        if operator.name == "STABLEHLO_COMPARE":
            return _COMPARISONS.get(operator.options["comparison_direction"]), *operator.inputs
        return _SYNONYMS.get(operator.name, operator.name), *operator.inputs


def folds_of(node: Node, option: str, count: int, is_scatter: bool = False) -> list[str]:
    """How a body folds a new value into an old one, for each of `count` operands.

    Each is a key of the kernels' `FOLDS`, or for a scatter "difference", "old" or "new".
    """
    body, folds = _Body(node, option, 2 * count, count), []
    for old, new, result in zip(body.spec.inputs, body.spec.inputs[count:], body.spec.outputs):
        match body.step(result):
            case (name, x, y) if name in _FOLDS and {x, y} == {old, new}:
                folds.append(_FOLDS[name])
            case ("SUB", x, y) if is_scatter and (x, y) == (old, new):
                folds.append("difference")
            case () if is_scatter and result in (old, new):
                folds.append("new" if result == new else "old")
            case _:
                raise ValueError(
                    "its subgraph must combine each operand's two values with one add, multiply, maximum, minimum, "
                    "logical and or logical or" + ", or subtract or return one of them" * is_scatter
                )
    return folds


class SortKey(NamedTuple):
    operand: int
    descending: bool
    is_total: bool  # -0 comes before 0, and NaN goes by its sign. Otherwise the zeros are equal and NaN is greatest.


def sort_keys(node: Node, count: int) -> list[SortKey]:
    """The keys of a comparator, from the one that counts most.

    Several keys are chained as `less(a, b) or (equal(a, b) and rest)`.
    """
    body = _Body(node, "comparator_subgraph_index", 2 * count, 1)
    keys: list[SortKey] = []
    (result,) = body.spec.outputs
    while len(keys) < count:
        if last := _comparison(body, result, "LESS", "GREATER"):
            return [*keys, last]
        for first, tied in _both_ways(body, result, "LOGICAL_OR"):
            key = _comparison(body, first, "LESS", "GREATER")
            pairs = ((_comparison(body, tie, "EQUAL"), rest) for tie, rest in _both_ways(body, tied, "LOGICAL_AND"))
            if key and (rests := [rest for tie, rest in pairs if tie == key._replace(descending=False)]):
                keys.append(key)
                result = rests[0]
                break
        else:
            break
    raise ValueError("its comparator must order operands by less or greater, with any further ones to break ties")


def _both_ways(body: _Body, tensor: int, name: str) -> list[tuple[int, int]]:
    match body.step(tensor):
        case (found, x, y) if found == name:
            return [(x, y), (y, x)]
    return []


def _comparison(body: _Body, tensor: int, *names: str) -> SortKey | None:
    """If one of these ops compares the two values of an operand."""
    match body.step(tensor):
        case (name, x, y) if name in names:
            sources = _before_canonicalizing(body, x), _before_canonicalizing(body, y)
            if (sources[0] == x) != (sources[1] == y) or not set(sources) <= set(body.spec.inputs):
                return None
            left, right = map(body.spec.inputs.index, sources)
            is_total = sources[0] == x and body.writers[tensor].options.get("compare_type") == "FLOAT_TOTAL_ORDER"
            if left ^ right == 1:
                return SortKey(left // 2, name == ("GREATER" if left < right else "LESS"), is_total)
    return None


def _before_canonicalizing(body: _Body, tensor: int) -> int:
    """The `x` of `select(x != x, NaN, select(x == 0, 0, x))`, which JAX and litert-torch compare. Else the tensor."""
    match body.step(tensor):
        case ("SELECT", is_nan, nan, rest) if _stands_for(body, nan, math.nan):
            match body.step(rest):
                case ("SELECT", is_zero, zero, int(x)) if body.step(is_nan) == ("NOT_EQUAL", x, x):
                    zeros = [other for value, other in _both_ways(body, is_zero, "EQUAL") if value == x]
                    if zeros and _stands_for(body, zeros[0], 0) and _stands_for(body, zero, 0):
                        return x
    return tensor


def _stands_for(body: _Body, tensor: int, number: float) -> bool:
    """The converter loses the constants of a comparator, and writes the index 0 in their place."""
    if tensor < 0 or (spec := body.spec.tensors[tensor]).data is None:
        return tensor == 0
    if math.prod(spec.shape) != 1 or "FLOAT" not in spec.type:
        return False
    value = float(spec.array().item())
    return math.isnan(value) if math.isnan(number) else value == number
