"""What an `Interpreter` runs on. That is a stored plan for as long as it will do, and from then on a `Runtime`.

So the runtime, with the compiler and the ops behind it, is imported and built only by a call that needs it. Those
marked *inside* are for a caller that holds the gate.
"""

import os
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..compiler.program import StepError
from ..jit import Shape, loader
from ..jit.collector import without_collector
from ..jit.forking import fork_lock
from ..jit.workers import Workers
from .frame import Frame
from .gate import Gate
from .loans import Loan
from .quick_start import QuickStart, Signatures, signatures_of
from .shared_model import SharedModel, Shelf

if TYPE_CHECKING:
    from ..jit import Array
    from .entry import Entry
    from .graph import Graph
    from .resolver import Resolver
    from .runtime import Runtime


class Core:
    def __init__(self, model: SharedModel, name: str, options: dict[str, Any], resolver: "Resolver | None") -> None:
        """`options` are those of `Settings` that a user chooses."""
        self.gate, self.loans, self.options = Gate(), dict[int, Loan](), options
        self._runtime: Runtime | None = None
        self._copy: tuple[dict[int, Frame], Runtime] | None = None
        self._name, self._resolver = name, resolver
        users = [(op.name, op.versions) for op in resolver.users] if resolver else []
        self._shelf: Shelf | None = Shelf(model, repr((options, users, loader.ALWAYS_CHECKED)), 0)
        self._skips_passes = bool(os.environ.get("LITEJIT_SKIP_PASSES"))
        is_unusual = self._skips_passes or options["preserve"] or options["time_limit"] or options["device"] != "cpu"
        self.shares_plans = not is_unusual
        self.main: QuickStart | Entry
        description = self.shares_plans and self._shelf.record("description")
        if description and (snapshot := self._shelf.snapshot(None)):
            self.main = QuickStart(description, snapshot, Workers(options["threads"]))
        else:
            self._start_runtime(None)

    def _start_runtime(self, quick: QuickStart | None) -> None:
        runtime = without_collector(lambda: self._new_runtime(self.gate))
        if quick and quick.frame.whole:
            runtime.settings.workers = quick.workers
            whole, ports = quick.frame.whole, quick.frame.ports
            without_collector(lambda: runtime.entries[0].take_over(whole, ports, quick.workspace))
        self._runtime, self.main = runtime, runtime.entries[0]

    def _new_runtime(self, gate: Gate) -> "Runtime":
        with fork_lock:
            from ..opkit.settings import Settings
            from ..schema import Limits
            from .resolver import Resolver
            from .runtime import Runtime

        assert self._shelf
        shared, options = self._shelf.model, self.options
        (model, weights), limits = shared.parsed(), shared.limits or Limits()
        own = {**options, "shared": dict(options["shared"]), "skipped_passes": None if self._skips_passes else ()}
        settings = Settings(**own, limits=limits, weights=weights)
        runtime = Runtime(model, self._resolver or Resolver(), settings, shared.source.content, self._name, gate)
        self.shares_plans = self.shares_plans and all(node.is_ours for node in runtime.nodes)
        settings.shares_plans = self.shares_plans
        for entry in () if self._skips_passes else runtime.entries.values():
            entry.shelf = self._shelf._replace(subgraph=entry.index)
        return runtime

    def runtime(self) -> "Runtime":
        """Inside. Its frames may be bare."""
        if isinstance(self.main, QuickStart):
            self._start_runtime(self.main)
        return cast("Runtime", self._runtime)

    def complete(self) -> "Runtime":
        """Inside. Every tensor and op is as Prepare left it."""
        runtime = self.runtime()
        for entry in runtime.entries.values():
            if entry.frame.is_bare:
                without_collector(entry.fill_in)
        return runtime

    def serialized(self) -> dict[str, Any]:
        """Inside."""
        from .state.serialization import serialize

        assert self._shelf
        self._shelf.model.source.require_unchanged()  # a pickle holds the file's bytes
        return serialize(self.complete())

    def graph_with(self, subgraph: int, tensor: int) -> "Graph":
        """Inside. The graph, with this tensor as Prepare left it."""
        graphs = self.runtime().graphs
        self.require_subgraph(subgraph)
        graph = graphs[subgraph]
        if not (graph.is_entry and (tensor in graph.spec.inputs or tensor in graph.spec.outputs)):
            self.complete()
        return graph

    def require_subgraph(self, index: int) -> None:
        count = self.subgraphs()
        if not 0 <= index < count:
            raise ValueError(
                f"Invalid subgraph index {index}: subgraph_index is out of range, as the model has {count}"
            )

    def allocate(self, subgraph: int = 0) -> None:
        """Inside."""
        main = self.main
        if isinstance(main, QuickStart):
            if not subgraph:
                return main.allocate()
        elif not subgraph and (main.frame.is_allocated or main.allocate_from_kept()):
            return
        runtime = self.runtime()
        runtime.allocate(runtime.graphs[subgraph])

    def resize(self, subgraph: int, tensor: int, shape: Shape, strict: bool) -> None:
        """Inside."""
        main = self.main
        if not (subgraph or strict):
            if isinstance(main, QuickStart):
                if (port := main.snapshot.ports.get(tensor)) and port.is_input and port.shape == shape:
                    return
            elif tensor in main.frame.ports and tensor in main.spec.inputs:
                return main.resize(tensor, shape)
        runtime = self.runtime()
        if tensor not in (graph := runtime.graphs[subgraph]).spec.inputs:
            self.complete()
        runtime.resize(graph, tensor, shape, strict)

    def write(self, subgraph: int, tensor: int, value: Any) -> None:
        """Inside."""
        port = None if subgraph else self.main.frame.ports.get(tensor)
        if (
            port is not None
            and isinstance(value, np.ndarray | np.generic)
            and (value.shape, value.dtype) == (port.shape, port.dtype)
        ):
            port[...] = value
            return
        self.runtime().write(self.graph_with(subgraph, tensor), tensor, value)

    def contents(self, subgraph: int, tensor: int) -> "Array":
        """Inside. The tensor's own memory."""
        if not subgraph and (port := self.main.frame.ports.get(tensor)) is not None:
            return port
        return self.runtime().contents(self.graph_with(subgraph, tensor), tensor)

    def read(self, subgraph: int, tensor: int) -> Any:
        """Inside. A copy, or a scalar."""
        array = self.contents(subgraph, tensor)
        return array.copy() if array.ndim or array.dtype.hasobject else array[()]

    def invoke(self, subgraph: int) -> None:
        """Inside."""
        if not (isinstance(main := self.main, QuickStart) and main.frame.whole) or subgraph:
            return self.runtime().invoke(self.runtime().graphs[subgraph])
        try:
            main.frame.whole.run()
        except StepError as failure:
            error = failure.for_user("invoke")
            raise error from error.__cause__

    def close(self) -> None:
        if not self.gate.closed:
            self.gate.exclusively(self._close)

    def _close(self) -> None:
        main, self._shelf, self._copy = self.main, None, None
        self.gate.closed, main.frame = True, Frame([])
        self.loans.clear()
        if isinstance(main, QuickStart):
            main.close()
        if self._runtime:
            self._runtime.free()

    # Descriptions, which need no gate

    def subgraphs(self) -> int:
        self.gate.require_open()
        if isinstance(main := self.main, QuickStart):
            return main.description.subgraphs
        return len(self.runtime().model.subgraphs)

    def signatures(self) -> Signatures:
        self.gate.require_open()
        return (
            main.description.signatures
            if isinstance(main := self.main, QuickStart)
            else signatures_of(self.runtime().model)
        )

    def sides(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The main graph's inputs and outputs."""
        self.gate.require_open()
        spec = main.description if isinstance(main := self.main, QuickStart) else main.spec
        return spec.inputs, spec.outputs

    def details(self, subgraph: int, tensor: int) -> dict[str, Any]:
        self.require_subgraph(subgraph)
        if isinstance(main := self.main, QuickStart):
            if not subgraph and tensor in main.snapshot.ports:
                return main.details(tensor)
        elif (entry := self.runtime().entries.get(subgraph)) and (
            not entry.frame.is_bare or tensor in entry.frame.ports
        ):
            return self.runtime().details(entry, tensor)
        runtime = self.described()
        return runtime.details(runtime.graphs[subgraph], tensor)

    def described(self) -> "Runtime":
        """One with no bare frame. If need be it is a copy, since another thread may be running this one."""
        self.gate.require_open()
        if isinstance(main := self.main, QuickStart):
            frames = {0: main.frame}
        else:
            frames = {index: entry.frame for index, entry in self.runtime().entries.items()}
            if not any(frame.is_bare for frame in frames.values()):
                return self.runtime()
        if (known := self._copy) is None or known[0] != frames:
            (copy := self._new_runtime(Gate())).follow(frames)
            self._copy = known = frames, copy
        return known[1]


class CoreOwner:
    _core: Core

    @property
    def _runtime(self) -> "Runtime":
        return runtime_of(self)

    @property
    def _graph(self) -> "Graph":
        return runtime_of(self).graphs[0]


def core_of(interpreter: CoreOwner) -> Core:
    return interpreter._core  # noqa: SLF001


def runtime_of(interpreter: CoreOwner) -> "Runtime":
    """For a tool that looks into the graphs or takes them over. From here on they prepare every plan themselves."""
    core = core_of(interpreter)
    is_complete = not (isinstance(core.main, QuickStart) or core.runtime().settings.shares_plans)
    runtime = core.runtime() if is_complete else core.gate.exclusively(core.complete)
    runtime.settings.shares_plans = False
    return runtime


def runtime_for_buffers(interpreter: CoreOwner) -> "Runtime":
    """Of an interpreter that has not been allocated. Its plans leave the outputs where a caller's buffers can go."""
    runtime = core_of(interpreter).runtime()
    runtime.settings.outputs_apart = True
    for entry in runtime.entries.values():
        entry.shelf = entry.shelf and entry.shelf._replace(options=(entry.shelf.options, "outputs apart"))
    for each in runtime.model.signatures:
        spec = runtime.model.subgraphs[each.subgraph]
        if not {*each.inputs.values(), *each.outputs.values()} <= {*spec.inputs, *spec.outputs}:
            runtime.settings.shares_plans = False  # a bare frame knows no other tensor
    return runtime
