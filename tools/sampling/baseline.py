"""The state from which every sample starts."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ...builtin_ops.random.stream import StatefulRandom
from ...interpreter.graph import Graph, reset_variable
from ...interpreter.operation import Operation, overrides
from ...interpreter.state.dataflow import with_inner_nodes
from ...interpreter.state.holders import Holder, NodeHolder
from ...interpreter.state.manager import StateManager
from ...ir import Pending
from ...opkit.slot import Slot
from .effects import overwrites_inputs


class Baseline:
    """It covers only what the repeated nodes change, and no stream, as each sample seeds those."""

    def __init__(self, graph: Graph, repeated: Sequence[Pending], state: StateManager) -> None:
        holders, self._graph, self._has_inputs = state.holders, graph, overwrites_inputs(graph)
        nodes = [inner for pending in repeated for inner in with_inner_nodes(pending.node)]
        nodes = [node for node in nodes if not isinstance(node.op, StatefulRandom)]
        changed = {each for pending in repeated if pending.effects for each in pending.effects.writes}
        self._slots = [each for each in changed if isinstance(each, Slot)]
        self._holders = [holders.named[each] for each in changed if isinstance(each, str)]
        self._holders += [holders.of_node[n] for n in nodes if n in holders.of_node and overrides(n.op, "get_state")]
        self._resets = [node for node in nodes if overrides(node.op, "reset") and not overrides(node.op, "get_state")]
        self._restorers: list[Callable[[], object]] = []

    def __bool__(self) -> bool:
        return bool(self._slots or self._holders or self._resets or self._has_inputs)

    def take(self) -> None:
        self._restorers = [functools.partial(_reset, node) for node in self._resets]
        for slot in self._slots + self._graph.inputs * self._has_inputs:
            if not slot.is_placed:  # it is in a subgraph that only an invoke prepares
                slot.allocate()
                reset_variable(slot)
            self._restorers.append(functools.partial(np.copyto, slot.array, slot.array.copy()))
        for holder in self._holders:
            if isinstance(holder, NodeHolder) and not holder.node.was_prepared:
                holder.node.after_prepare = functools.partial(self._take_one, holder, holder.node.after_prepare)
            else:
                self._take_one(holder)

    def _take_one(self, holder: Holder, first: Callable[[], None] | None = None) -> None:
        if first:
            first()
        self._restorers.append(functools.partial(holder.set, holder.get()))

    def restore(self) -> None:
        for restorer in self._restorers:
            restorer()


def _reset(node: Operation) -> None:
    if node.was_prepared:
        node.op.reset()
