"""Fills a cache for another kind of CPU.

A process lowers for one CPU only, so a child does the work, and it can run no kernel. But Prepare needs what kernels
compute: folded constants, and the data that later shapes come from. So the model is first run here, and the child
replays a recording of those.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..compiler.kernels import load_kernels
from ..compiler.program import StepError
from ..interpreter import Interpreter
from ..interpreter.core import Core, core_of
from ..interpreter.graph import Graph
from ..interpreter.load import load
from ..interpreter.resolver import Resolver
from ..interpreter.runtime import Runtime
from ..interpreter.shared_model import shared_model
from ..interpreter.stages import Preparation
from ..ir import Region
from ..jit import Array, Shape, cache, loader, padded_copy, targets
from ..jit.native_loop import THREAD_KERNELS
from .engine import Engine
from .inputs.source import Inputs
from .ops_file import modules_of_files
from .units import WARNING

_THREADS = 1, 2, 3, 4  # a plan is for one count, and a Pi has four cores
_CHILD = "import sys; sys.path[:] = sys.argv[2:]; from litejit.tools.cross import serve; serve(sys.argv[1])"


class _Tensor(NamedTuple):
    shape: Shape
    is_constant: bool
    data: Array | None


class _Stage(NamedTuple):
    graph: int
    start: int | None  # as `Preparation` takes it
    tensors: dict[int, _Tensor]  # that it was given


class _Recording:
    def __init__(self) -> None:
        self.folds: dict[bytes, list[Array] | None] = {}  # None for one that failed
        self.stages: list[_Stage] = []

    def note_fold(self, region: Region, run: Callable[[], None]) -> None:
        self.folds[key := _fold_key(region)] = None
        run()
        self.folds[key] = [value.data.copy() for value in region.results if value.block]

    def replay_fold(self, region: Region, run: Callable[[], None]) -> None:
        if (key := _fold_key(region)) not in self.folds:
            raise RuntimeError("the target folds this node and this machine does not, so compile on the device")
        if (results := self.folds[key]) is None:
            raise StepError("a fold")
        for value, data in zip([value for value in region.results if value.block], results, strict=True):
            value.data[...] = data

    def note_stage(self, number: int, graph: Graph, prepared: Preparation) -> Region:
        order, tensors = graph.order, {}
        earlier = [at for at, node in order.writer.items() if node < prepared.start <= order.last_reader.get(at, -1)]
        for at in (*graph.spec.inputs, *earlier):
            slot = graph.scope.slots[at]
            is_known = slot.is_constant or (prepared.has_data and slot.is_placed)
            has_data = is_known and (slot.spec.type == "STRING" or not slot.dtype.hasobject)
            if not slot.spec.is_variable:
                tensors[at] = _Tensor(slot.shape, slot.is_constant, slot.array.copy() if has_data else None)
        self.stages.append(_Stage(number, prepared.start if prepared.has_data else None, tensors))
        return prepared.region(prepared.start, prepared.end)


def _fold_key(region: Region) -> bytes:
    digest = hashlib.sha256(repr((region.instructions[0].nodes, [value.shape for value in region.results])).encode())
    for value in (value for each in region.instructions for value in each.inputs if value.is_constant):
        data = value.data
        digest.update(repr(data.tolist()).encode() if data.dtype.hasobject else data.tobytes())
    return digest.digest()


def allocate_entries(runtime: Runtime) -> None:
    """At the file's own shapes, with the kernels of every size that it leaves open."""
    for graph in runtime.entries.values():
        with contextlib.suppress(RuntimeError):  # it takes only other shapes
            load_kernels(graph.spare_kernels() or {}, checked=False)
            runtime.allocate(graph)


def _start(runtime: Runtime, run_fold: Callable[[Region, Callable[[], None]], None]) -> None:
    runtime.settings.run_fold = run_fold
    allocate_entries(runtime)
    runtime.settings.shares_plans = False


def _record(content: bytes, sources: Mapping[int, Inputs], engine: Engine) -> _Recording:
    with engine.open(content) as interpreter:
        options = core_of(interpreter).options
    # A model with no identity finds no stored plan, so nothing is left out.
    model = shared_model(load(None, content)._replace(identity=None), None)
    recording = _Recording()
    with contextlib.closing(Core(model, "model", options, Resolver(engine.custom_ops or ()))) as core:
        runtime = core.runtime()
        _start(runtime, recording.note_fold)
        for number, graph in enumerate(runtime.graphs):
            graph.schedule = functools.partial(recording.note_stage, number, graph)
        for index, source in sources.items():
            graph, arrays = runtime.entries[index], [] if source.missing_paths else source.draw()
            graph.unallocate()
            for at, array in zip(graph.spec.inputs, arrays):
                core.resize(index, at, array.shape, strict=False)
            core.allocate(index)
            for at, array in zip(graph.spec.inputs, arrays):
                core.write(index, at, array)
            if not source.missing_paths:  # it cannot run without a checkpoint
                with source.blamed():
                    core.invoke(index)
    return recording


def _replay_stage(graph: Graph, stage: _Stage) -> None:
    slots = graph.declared.copy()
    for at, (shape, is_constant, data) in stage.tensors.items():
        slots[at] = slot = slots[at].renewed(is_exposed=graph.is_entry and at in graph.spec.inputs)
        slot.shape = shape
        if is_constant and data is not None:
            constant = data if data.dtype.hasobject else padded_copy(data)
            constant.flags.writeable = False
            slot.set_constant(constant)
        else:
            slot.allocate()
            if data is not None:
                slot.array[...] = data
    graph.rehearse(slots, stage.start)


def _replay(content: bytes, recording: _Recording, custom_ops: Any, threads: int, precision: str) -> list[str]:
    notes = []
    with Interpreter(model_content=content, num_threads=threads, custom_ops=custom_ops, precision=precision) as opened:
        runtime = core_of(opened).runtime()
        _start(runtime, recording.replay_fold)
        for stage in recording.stages:
            try:
                _replay_stage(runtime.graphs[stage.graph], stage)
            except RuntimeError as error:
                notes.append(f"{WARNING}the device may have to compile some kernels: {error}")
    return notes


def serve(path: str) -> None:
    """The child. Its answer takes the place of the job."""
    answer: tuple[int, list[str]] | str
    try:
        content, recording, custom_ops, threads, precision = pickle.loads(Path(path).read_bytes())
        load_kernels(dict.fromkeys(THREAD_KERNELS), checked=False)
        counts = sorted({threads, *_THREADS})
        notes = [note for count in counts for note in _replay(content, recording, custom_ops, count, precision)]
        keys = loader.loaded_keys()
        if not all(map(cache.load, [*keys, targets.label_cache()])):
            raise OSError(f"the kernels were not stored in {cache.directory()}; choose a writable folder")
        answer = len(keys), notes[:1]
    except Exception as error:
        answer = str(error) or type(error).__name__
    Path(path).write_bytes(pickle.dumps(answer))


def fill_cache(
    target: str, folder: str, content: bytes, sources: Mapping[int, Inputs], engine: Engine
) -> tuple[int, list[str]]:
    """`sources` has the inputs of each subgraph that is to run. Return the number of kernels, and notes."""
    job = content, _record(content, sources, engine), engine.custom_ops, engine.threads, engine.precision
    from numba import cloudpickle  # it also takes ops that no other process could import

    for module in modules_of_files():
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(job)
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise ValueError(f"custom ops must be picklable to compile for a target: {error}") from None
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CPU_")}
    environment |= {targets.VARIABLE: target, "LITEJIT_CACHE_DIR": folder}
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "job")).write_bytes(pickled)
        if status := subprocess.run([sys.executable, "-c", _CHILD, path, *sys.path], env=environment).returncode:
            raise RuntimeError(f"the process that compiles for {target} ended with status {status}")
        answer: tuple[int, list[str]] | str = pickle.loads(path.read_bytes())
    if isinstance(answer, str):
        raise RuntimeError(f"cannot compile for {target}: {answer}")
    return answer
