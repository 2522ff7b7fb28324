"""Runs an op that computes in float32 on float16 tensors, by describing casts around it."""

import copy
import dataclasses
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..ir import Elementwise, Term, Value
from ..jit import LANES, padded_copy
from ..kernels.elementwise.formulas import identity
from .node import Node, describe, site_of
from .slot import Scope, Slot
from .tensor import Output, Tensor, slot_of, value_of

T = TypeVar("T", bound=Tensor)


def widening(prepare: Callable[[Node], None], packs: int | None = None) -> Callable[[Node], None]:
    """`prepare`, which now sees float32 wherever the node has float16. Each result is rounded once.

    It must bind only native work, and no shape may depend on a float's value. A constant at the input position `packs`
    stays as it is, since packing it is the one conversion that it needs.
    """

    def prepare_widened(node: Node) -> None:
        if not site_of(node).scope.has_float16 or not any(map(_is_half, filter(None, (*node.inputs, *node.outputs)))):
            return prepare(node)
        wide = copy.copy(node)
        wide.inputs = [
            _widened(node, x) if x is not None and _is_half(x) and not (at == packs and x.is_constant) else x
            for at, x in enumerate(node.inputs)
        ]
        wide.outputs = tuple(_stand_in(node, output) if _is_half(output) else output for output in node.outputs)
        prepare(wide)
        for result, output in zip(wide.outputs, node.outputs):
            if result is not output:
                _narrow(node, result, output)

    return prepare_widened


def _is_half(tensor: Tensor) -> bool:
    return tensor.type == "FLOAT16" and not tensor.is_variable


def _stand_in(node: Node, tensor: T) -> T:
    """A float32 tensor of the same name and shape, which is in no graph."""
    site, slot = site_of(node), slot_of(tensor)
    spec = dataclasses.replace(slot.spec, type="FLOAT32", shape=slot.shape, data=None, sparsity=None)
    scope = Scope(site.settings)
    scope.slots.append(Slot(slot.index, spec, site.scope))
    return type(tensor)(scope, 0)


def _widened(node: Node, x: Tensor) -> Tensor:
    wide = _stand_in(node, x)
    if x.is_constant:
        values = site_of(node).settings.weights.packed([x.value], "widened", lambda: padded_copy(x.value, np.float32))
        values.flags.writeable = False
        slot_of(wide).set_constant(values)
    else:
        _cast(node, value_of(x), value_of(wide))
    return wide


def _narrow(node: Node, result: Tensor, output: Output) -> None:
    output.resize(result.shape)
    if result.is_constant:
        with np.errstate(over="ignore"):
            return output.set_constant(result.value)
    _cast(node, value_of(result), value_of(output))


def _cast(node: Node, source: Value, target: Value) -> None:
    if target.size:
        describe(node, Elementwise((source,), (Term(identity, (0,)),), target, 1, LANES))
