"""Fills the cache ahead of time."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..interpreter import Interpreter
from ..interpreter.core import core_of, runtime_of
from ..jit import cache, cpu
from ..jit.targets import TARGETS
from .cross import allocate_entries, fill_cache
from .engine import Engine
from .inputs.fitting import Reading, Values
from .inputs.source import GivenInputs, Inputs
from .model_file.model import ModelFile, ModelSource
from .peer.worker import invoke


@dataclass(frozen=True)
class Compilation:
    model: str
    kernels: int  # that an invoke runs; for a target, all that the model may need
    seconds: float
    cache_directory: str
    cpu: str
    notes: list[str]


def compile(
    model: ModelSource,
    inputs: GivenInputs = None,
    *,
    custom_ops: Any = (),
    num_threads: int = 1,
    precision: str = "float32",
    signature: str | None = None,
    pixels: tuple[float, float] | None = None,
    rate: int | None = None,
    values: Values | None = None,
    columns: str | Sequence[str] | None = None,
    target: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Compilation:
    """Put a model's kernels, plans and packed weights into the cache, for every signature unless one is named.

    It invokes each once, since nodes whose shapes depend on data are compiled only then.

    With a `target`, such as "pi5", it fills the folder `out` instead, to be the cache of a Linux device of that kind.
    """
    if target is not None and target not in TARGETS:
        raise ValueError(f"there is no target {target!r}; choose from {', '.join(sorted(TARGETS))}")
    if bool(target) != bool(out):
        raise ValueError("give both a target and the folder `out` to fill for it, or neither")
    start, first = time.perf_counter(), ModelFile(model, signature)
    others = [] if signature else [each.key for each in first.model.signatures if each.subgraph]
    keys: set[str] = set()
    source = Inputs(first, inputs, None, Reading(pixels, rate, values, columns))
    engine = Engine(custom_ops, num_threads, precision=precision)
    if target and out:
        files, folder = [ModelFile(model, key) for key in others], os.path.abspath(out)
        sources = {first.subgraph_index: source} | {each.subgraph_index: Inputs(each, None, None) for each in files}
        os.makedirs(folder, 0o700, exist_ok=True)
        count, notes = fill_cache(
            target, folder, model if isinstance(model, bytes) else Path(model).read_bytes(), sources, engine
        )
        notes = [note for each in sources.values() if not each.missing_paths for note in each.notes] + notes
        return Compilation(first.name, count, time.perf_counter() - start, folder, target, notes)
    notes = _run_once(first, source, engine, keys)
    for key in others:
        other = ModelFile(model, key)
        notes += _run_once(other, Inputs(other, None, None), engine, keys)
    _store_plans(model, engine)
    # An interpreter shrugs at a cache that it cannot write, but here the cache is the whole point.
    if not all(map(cache.load, keys)):
        raise OSError(f"the kernels were not stored in {cache.directory()}; set LITEJIT_CACHE_DIR to a writable folder")
    return Compilation(first.name, len(keys), time.perf_counter() - start, cache.directory(), cpu.NAME, notes)


def _store_plans(model: ModelSource, engine: Engine) -> None:
    """For the model just as a program will open it, with the kernels of every size that it leaves open."""
    given: dict[str, Any] = {"model_content" if isinstance(model, bytes) else "model_path": model}
    with Interpreter(
        **given, num_threads=engine.threads, custom_ops=engine.custom_ops, precision=engine.precision
    ) as interpreter:
        allocate_entries(core_of(interpreter).complete())


def _run_once(model_file: ModelFile, source: Inputs, engine: Engine, keys: set[str]) -> list[str]:
    """Adds the cache keys of the kernels that it ran."""
    with engine.open(model_file.content) as interpreter, source.blamed():
        if source.missing_paths:  # it cannot run without a checkpoint
            interpreter.allocate_tensors()
        else:
            invoke(interpreter, source.draw())
        stages = [stage for graph in runtime_of(interpreter).graphs for stage in graph.frame.stages]
        plans = [stage.compiled.program.plan for stage in stages]
        names = {step.kernel.name for plan in plans for step in plan.steps if step.kernel}
        keys.update(key for plan in plans for key, name in plan.kernels if name in names)
    return [] if source.missing_paths else source.notes
