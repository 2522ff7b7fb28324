"""Keeps the plans of input shapes that come back, as in a loop over a growing tensor, or calls that alternate.

A plan is all that Prepare leaves in a graph and in the graphs that it calls. Putting that back spares Prepare, which
is sound only for ops that keep nothing elsewhere.
"""

import operator
from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..builtin_ops.control_flow import Composite, If, While
from ..builtin_ops.random.stream import StatefulRandom
from ..opkit import Op
from ..opkit.function_op import FunctionOp

if TYPE_CHECKING:
    from .graph import Graph

_MOST_SHAPES = 4096
_BYTES_OF_AN_OBJECT = 1024  # roughly, for each tensor, node and step

_slot_state = operator.attrgetter(
    "shape", "is_constant", "is_dynamic", "is_mutable", "exposed", "_constant", "_view", "_array"
)


def _can_skip_prepare(op: Op) -> bool:
    """Users' ops are promised a Prepare for each change of shape."""
    if not type(op).__module__.startswith("litejit.") or isinstance(op, FunctionOp):
        return False
    return op.pure or isinstance(op, If | While | Composite) or type(op).set_state is StatefulRandom.set_state


class _Prepared:
    """One graph's share of a plan."""

    def __init__(self, graph: "Graph") -> None:
        self.graph, self.stages, self.inputs_are_shared = graph, list(graph.stages), graph.inputs_are_shared
        slots = [*graph.inputs, *(graph.slots[at] for at in graph.producer)]
        self.slots = [(slot, _slot_state(slot)) for slot in slots]
        self.nodes = [(node, node._steps, node._scratch, node._bound, dict(vars(node._op))) for node in graph.nodes]

    def put_back(self) -> None:
        self.graph.stages[:], self.graph.inputs_are_shared = self.stages, self.inputs_are_shared
        for s, state in self.slots:
            s.shape, s.is_constant, s.is_dynamic, s.is_mutable, s.exposed, s._constant, s._view, s._array = state
        for node, steps, scratch, bound, attributes in self.nodes:
            node._steps, node._scratch, node._bound = steps, scratch, bound
            node._op.__dict__.update(attributes)


class SparePlans:
    """A plan is kept once its shapes have been left twice, so a single resize still frees the memory."""

    def __init__(self, graph: "Graph") -> None:
        self._graph, self._family = graph, list(graph.family())
        self._is_possible = not any(member.variables for member in self._family) and all(
            _can_skip_prepare(node._op) for member in self._family for node in member.nodes
        )
        self._seen: set[Hashable] = set()
        self._plans: dict[Hashable, list[_Prepared]] = {}
        self._counted: set[int] = set()  # addresses of the weights and tables that the plans hold

    def _key(self) -> Hashable:
        return tuple([id(slot.array) if slot.is_constant else slot.shape for slot in self._graph.inputs])

    def keep(self) -> None:
        """The graph is prepared, and its inputs are about to change."""
        key, settings = self._key(), self._graph.settings
        if not self._is_possible or key in self._plans:
            return
        if key not in self._seen:
            if len(self._seen) < _MOST_SHAPES:
                self._seen.add(key)
            return
        arenas, others = self._memory()
        fresh = sum(size for address, size in others.items() if address not in self._counted) if self._plans else 0
        if settings.ledger.may_spare(arenas + fresh, settings.limits):
            self._counted.update(others)
            self._plans[key] = [_Prepared(member) for member in self._family]

    def _memory(self) -> tuple[int, dict[int, int]]:
        """The bytes that are this plan's alone, and by address those that it may share with others."""
        own, others = 0, {}
        for member in self._family:
            own += _BYTES_OF_AN_OBJECT * (len(member.slots) + len(member.nodes))
            own += sum(slot._array.nbytes for slot in member.slots if slot.is_dynamic and slot._array is not None)
            own += sum(slot.array.nbytes for slot in member.inputs if slot.is_placed and not slot.is_constant)
            others.update(
                {id(slot._constant): slot._constant.nbytes for slot in member.slots if slot._constant is not None}
            )
            for stage in member.stages:
                own += stage.layout.size + _BYTES_OF_AN_OBJECT * len(stage.program.steps)
                blocks = (view.block for step in stage.program.steps for view in step.views)
                others.update({block.address: block.nbytes for block in blocks if block not in stage.layout})
        return own, others

    def put_back(self) -> bool:
        """Prepare the graph for its inputs' shapes, if there is a plan for them."""
        plan = self._plans.get(self._key())
        if plan is None:
            return False
        inputs = [slot for slot in self._graph.inputs if not slot.is_constant] if self._graph.is_entry else []
        contents = [slot.array if slot.is_placed else b"" if slot.dtype.hasobject else 0 for slot in inputs]
        for prepared in plan:
            prepared.put_back()
        for slot, values in zip(inputs, contents):
            slot.array[...] = values
        return True
