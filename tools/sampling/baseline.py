"""The state from which every sample starts."""

import functools
from collections.abc import Callable

import numpy as np

from ...builtin_ops.random.stream import StatefulRandom
from ...interpreter.graph import reset_variable
from ...interpreter.state.dataflow import family
from ...interpreter.state.holders import Holder, NodeHolder, overrides
from ...interpreter.state.manager import Control
from ...opkit import Node
from ...opkit.slot import Slot
from .hoisting import Division


class Baseline:
    """It covers only what the repeated nodes change, and no stream, as each sample seeds those."""

    def __init__(self, division: Division, control: Control) -> None:
        holders = control.holders
        nodes = [inner for node in division.repeated for inner in family(node)]
        nodes = [node for node in nodes if not isinstance(node._op, StatefulRandom)]
        self._slots = [each for each in division.changed if isinstance(each, Slot)]
        self._holders = [holders.named[each] for each in division.changed if isinstance(each, str)]
        self._holders += [holders.of_node[n] for n in nodes if n in holders.of_node and overrides(n._op, "get_state")]
        self._resets = [node for node in nodes if overrides(node._op, "reset") and not overrides(node._op, "get_state")]
        self._restorers: list[Callable[[], object]] = []

    def __bool__(self) -> bool:
        return bool(self._slots or self._holders or self._resets)

    def take(self) -> None:
        self._restorers = [functools.partial(_reset, node) for node in self._resets]
        for slot in self._slots:
            if not slot.is_placed:  # it is in a subgraph that only an invoke prepares
                slot.allocate()
                reset_variable(slot)
            self._restorers.append(functools.partial(np.copyto, slot.array, slot.array.copy()))
        for holder in self._holders:
            if isinstance(holder, NodeHolder) and not holder.node._was_prepared:
                holder.node._after_prepare = functools.partial(self._take_one, holder, holder.node._after_prepare)
            else:
                self._take_one(holder)

    def _take_one(self, holder: Holder, first: Callable[[], None] | None = None) -> None:
        if first:
            first()
        self._restorers.append(functools.partial(holder.set, holder.get()))

    def restore(self) -> None:
        for restorer in self._restorers:
            restorer()


def _reset(node: Node) -> None:
    if node._was_prepared:
        node._op.reset()
