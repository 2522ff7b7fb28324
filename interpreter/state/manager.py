"""What `Interpreter.reseed`, `get_state` and `set_state` do."""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence

from ...jit import Array
from ...jit.lazy import cached_property
from ...opkit.errors import node_error
from ..entry import Entry as EntryGraph
from ..graph import Graph
from ..operation import Operation
from .dataflow import Dataflow, with_inner_nodes
from .holders import Entry, Holders, NodeHolder
from .seeds import MOST_SAMPLES, Seeds, checked_integer
from .snapshot import State


class StateManager:
    def __init__(self, graphs: Sequence[Graph], content: Array, name: str) -> None:
        self._content, self._name = content, name
        self.flow = Dataflow(graphs)
        self.holders = Holders(self.flow)
        self.seeds = Seeds(self.flow, self.holders)

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self._content.data).hexdigest()

    def reseed(self, seed: int, sample: int) -> None:
        self.seeds.reseed(checked_integer("seed", seed), checked_integer("sample", sample, below=MOST_SAMPLES))

    def get_state(self) -> State:
        return State(self._name, self._digest, self._entries())

    def set_state(self, state: State) -> None:
        if not isinstance(state, State):
            raise TypeError(f"set_state takes a litejit.State, not {type(state).__name__}; State.load(path) reads one")
        if state.sha256 != self._digest:
            raise ValueError(
                f"the state belongs to the model {state.model!r} (SHA-256 {state.sha256[:12]!r}), "
                f"and this one is {self._name!r} (SHA-256 {self._digest[:12]!r})"
            )
        if differing := sorted(state.keys() ^ self.holders.named.keys()):
            side = "state" if differing[0] in state else "interpreter"
            raise ValueError(f"only the {side} has {differing[0]!r}; the state was made with other custom ops")
        allocated = [graph for graph in self.flow.entries if graph.frame.stages]
        before = self._entries()
        try:
            self._apply(state, allocated)
        except BaseException:
            self._put_back(before, allocated)
            raise

    def _entries(self) -> dict[str, Entry]:
        return {name: holder.get() for name, holder in self.holders.named.items()}

    def _apply(self, entries: Mapping[str, Entry], allocated: list[EntryGraph]) -> None:
        """`allocated` has the graphs that must be ready to invoke afterwards."""
        others = []
        for name, entry in entries.items():
            holder = self.holders.named[name]
            if isinstance(holder, NodeHolder) and "prepared" not in entry:
                raise ValueError(f"the state does not fit {holder.node!r}; it was made with other custom ops")
            if isinstance(holder, NodeHolder) and holder.needs_new_op(entry):
                self._renew(holder.node)
                holder.set(entry)
            else:
                others.append(name)
        for graph in allocated:
            graph.allocate()
        for name in others:
            self.holders.named[name].set(entries[name])

    def _put_back(self, entries: Mapping[str, Entry], allocated: list[EntryGraph]) -> None:
        """The op that refused a state may refuse this one too, and that must not keep the others from theirs."""
        for name, entry in entries.items():
            with contextlib.suppress(Exception):
                self._apply({name: entry}, [])
        for graph in allocated:
            with contextlib.suppress(Exception):
                graph.allocate()

    def _renew(self, node: Operation) -> None:
        """Take a node back to before its first Prepare."""
        old = node.op
        try:
            node.op, node.after_prepare = node.new_op(), None
            if node.was_prepared:
                node.was_prepared = False
                entry = next(
                    graph for graph in self.flow.entries if any(node in with_inner_nodes(n) for n in graph.nodes)
                )
                for graph in entry.family():
                    graph.unallocate()
            old.free()
        except Exception as error:
            raise node_error(repr(node), "set_state", error)  # noqa: B904 (it sets the cause)
