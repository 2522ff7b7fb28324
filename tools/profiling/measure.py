"""Times a model step by step."""

import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ...compiler import arena
from ...compiler.layout import ArenaLayout
from ...compiler.plan import PlannedStep
from ...compiler.program import Program
from ...interpreter import Interpreter
from ...interpreter.core import runtime_of
from ...interpreter.graph import Graph
from ...interpreter.operation import Operation
from ...interpreter.runtime import Runtime
from ...jit import Array
from ...opkit import Node
from ..engine import Engine
from ..inputs.fitting import Reading, Values
from ..inputs.source import GivenInputs, Inputs
from ..model_file.model import ModelFile, ModelSource
from ..peer.worker import feed, time_invokes
from .profile import Profile
from .report import Arena, ArenaBlock, NodeTime, OpTime, Span

_MOST_INVOKES = 1000
_MOST_SPANS = 100_000  # a long loop is traced this far, and timed to its end


def profile(
    model: ModelSource,
    inputs: GivenInputs = None,
    *,
    seconds: float = 1.0,
    custom_ops: Any = (),
    num_threads: int = 1,
    precision: str = "float32",
    seed: int | None = None,
    signature: str | None = None,
    pixels: tuple[float, float] | None = None,
    rate: int | None = None,
    values: Values | None = None,
    columns: str | Sequence[str] | None = None,
) -> Profile:
    """Time a model by node and by op, invoking it for about `seconds`."""
    model_file, engine = ModelFile(model, signature), Engine(custom_ops, num_threads, seed, precision=precision)
    source = Inputs(model_file, inputs, seed, Reading(pixels, rate, values, columns))
    arrays = source.draw()
    start = time.perf_counter()
    with engine.open(model_file.content) as cold, source.blamed():
        runtime_of(cold)  # so that no stored plan hides the work
        load_seconds = time.perf_counter() - start
        cold_seconds = sum(_start_up(cold, arrays))
    # The second interpreter finds its kernels in memory, so what it saves is the time to get them.
    with engine.open(model_file.content) as interpreter:
        runtime = runtime_of(interpreter)
        prepare_seconds, first_seconds = _start_up(interpreter, arrays)
        timer = _Timer(runtime.graphs[0])
        whole: list[int] = []
        finish = time.perf_counter() + seconds
        while not whole or (len(whole) < _MOST_INVOKES and time.perf_counter() < finish):
            whole += time_invokes(interpreter, 0, 1)
            timer.invoke()
        timer.discount_stops(statistics.median(whole))
        nodes = {node: timer.summary(node) for node in runtime.nodes if timer.is_listed(node)}
        return Profile(
            model=model_file.name,
            threads=num_threads,
            invokes=len(whole),
            load_seconds=load_seconds,
            compile_seconds=max(0.0, cold_seconds - prepare_seconds - first_seconds),
            prepare_seconds=prepare_seconds,
            invoke_seconds=statistics.median(whole) / 1e9,
            fastest_invoke_seconds=min(whole) / 1e9,
            nodes=list(nodes.values()),
            ops=_by_op(nodes.values()),
            arenas=[_arena_map(stage.compiled.layout, runtime) for stage in runtime.graphs[0].frame.stages],
            notes=source.notes,
            _spans=[Span(nodes[s.owner], _kernel(s), begin, end) for s, begin, end in timer.spans],
        )


def _start_up(interpreter: Interpreter, arrays: list[Array]) -> tuple[float, float]:
    """The seconds to allocate, and those of the first invoke, which prepares nodes whose shapes depend on data."""
    start = time.perf_counter()
    feed(interpreter, arrays)
    allocated = time.perf_counter()
    interpreter.invoke()
    return allocated - start, time.perf_counter() - allocated


class _Timer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._invokes: list[defaultdict[Operation, float]] = []
        self._steps: list[Counter[Operation]] = []
        self._kernels: defaultdict[Operation, dict[str, None]] = defaultdict(dict)
        self._fastest = math.inf
        self.spans: list[tuple[PlannedStep, float, float]] = []  # of the fastest invoke

    def invoke(self) -> None:
        spans: list[tuple[PlannedStep, float, float]] = []
        totals: defaultdict[Operation, float] = defaultdict(float)
        steps: Counter[Operation] = Counter()

        def run(program: Program, deadline: float | None) -> None:
            for span in program.run_timed():
                step, start, end = span
                totals[step.owner] += end - start
                steps[step.owner] += 1
                self._kernels[step.owner][_kernel(step)] = None
                if len(spans) < _MOST_SPANS:
                    spans.append(span)

        self._graph.invoke(run)
        self._invokes.append(totals)
        self._steps.append(steps)
        if (total := sum(totals.values())) < self._fastest:
            self._fastest, self.spans = total, spans

    def discount_stops(self, whole: float) -> None:
        """Take out what stopping adds to each step, which swamps small ones, so that the nodes add up to `whole`."""
        traced = min(self._invokes, key=lambda totals: sum(totals.values()))
        before = traced.copy()
        extra = [(sum(each.values()) - whole) / (steps.total() or 1) for each, steps in zip(self._invokes, self._steps)]
        stop = max(0, statistics.median(extra))
        for totals, steps in zip(self._invokes, self._steps):
            for node, count in steps.items():
                totals[node] = max(totals[node] - count * stop, count)
        nodes = {node for totals in self._invokes for node in totals}
        scale = whole / (sum(statistics.median(totals[node] for totals in self._invokes) for node in nodes) or 1)
        for totals in self._invokes:
            for node in totals:
                totals[node] *= scale
        spans, now = self.spans, 0.0
        self.spans = []
        for step, start, end in spans:
            self.spans.append((step, now, now := now + (end - start) * traced[step.owner] / (before[step.owner] or 1)))

    def is_listed(self, node: Operation) -> bool:
        return node.subgraph_index == 0 or node in self._kernels

    def summary(self, node: Operation) -> NodeTime:
        times = [totals[node] / 1e9 for totals in self._invokes]
        sides = [tensor for tensor in node.node.inputs if tensor is not None][:2], node.node.outputs[:2]
        return NodeTime(
            subgraph=node.subgraph_index,
            index=node.index,
            op=node.name,
            output=sides[1][0].name if sides[1] else "",
            shapes=" > ".join(" ".join("x".join(map(str, t.shape)) or "()" for t in side) for side in sides),
            kernels=tuple(self._kernels.get(node, ())),
            seconds=statistics.median(times),
            fastest_seconds=min(times),
            operations=_operations(node.node),
        )


def _kernel(step: PlannedStep) -> str:
    return step.kernel.name if step.kernel else "Python" if step.function else "jump"


def _operations(node: Node) -> int:
    shapes = [tensor.shape if tensor else () for tensor in node.inputs]
    match node.name, shapes:
        case "CONV_2D" | "FULLY_CONNECTED", [_, (_, *filter_shape), *_]:
            return 2 * node.output.size * math.prod(filter_shape)
        case "DEPTHWISE_CONV_2D", [_, (_, height, width, _), *_]:
            return 2 * node.output.size * height * width
        case "TRANSPOSE_CONV", [_, (*filter_shape, _), source, *_]:
            return 2 * math.prod(source) * math.prod(filter_shape)
        case "BATCH_MATMUL", [(*_, rows, columns), _]:
            return 2 * node.output.size * (rows if node.options.get("adj_x") else columns)
    return 0


def _by_op(nodes: Iterable[NodeTime]) -> list[OpTime]:
    groups: defaultdict[str, list[float]] = defaultdict(list)
    for node in nodes:
        groups[node.op].append(node.seconds)
    return sorted((OpTime(op, len(times), sum(times)) for op, times in groups.items()), key=lambda op: -op.seconds)


def _arena_map(layout: ArenaLayout, runtime: Runtime) -> Arena:
    slots = [slot for graph in runtime.graphs for slot in graph.frame.slots if slot.has_memory]
    names = {slot.value.block: slot.spec.name or f"tensor {slot.index}" for slot in reversed(slots)}
    blocks = [
        ArenaBlock(names.get(block, "scratch"), start, block.nbytes, *layout.lifetimes[block])
        for block, start in layout.starts.items()
        if block.nbytes
    ]
    return Arena(layout.size, arena.lower_bound(layout.requests), blocks)
