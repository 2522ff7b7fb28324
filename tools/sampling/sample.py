"""`litejit.sample`: many samples of a model for one set of inputs."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...interpreter.resolver import definitions_in
from ...interpreter.state.seeds import MOST_SAMPLES, checked_integer
from ...interpreter.state.serialization import portable_ops
from ...interpreter.state.snapshot import State
from ...jit import Array
from ..inputs.fitting import Reading, Values
from ..inputs.source import GivenInputs, Inputs, Named, entries
from ..model_file.model import ModelFile, ModelSource, position_of
from ..progress import ProgressLine
from .job import Job, Piece, Recipe
from .moments import Moments
from .spreading import Pieces, on_cluster, on_threads, ranges


@dataclass(frozen=True, eq=False)
class OutputStatistics:
    """They are of real values, dequantized where the tensor is quantized. Strings have none.

    `frequencies[..., c]` is the share of samples in which an integer was c, or in which c had the best of the scores
    along a float output's last axis. It is None where there are no classes, or too many.
    """

    shape: tuple[int, ...]
    mean: Array | None
    variance: Array | None
    frequencies: Array | None


@dataclass(frozen=True, eq=False)
class Samples:
    model: str
    seed: int
    start: int
    count: int
    outputs: dict[str, OutputStatistics]
    notes: list[str]
    _arrays: dict[str, Array] | None = field(repr=False)

    @property
    def arrays(self) -> dict[str, Array]:
        """The outputs by name, as the model stores them, with the samples along a new first axis."""
        if self._arrays is None:
            raise ValueError("with stack=False the samples are not kept; `outputs` has their statistics")
        return self._arrays


def sample(
    model: ModelSource,
    inputs: GivenInputs = None,
    *,
    count: int,
    seed: int | None = None,
    start: int = 0,
    stack: bool = True,
    state: State | None = None,
    num_threads: int = 1,
    precision: str = "float32",
    client: Any = None,
    progress: bool | Callable[[int, int], object] | None = None,
    custom_ops: Any = (),
    signature: str | None = None,
    pixels: tuple[float, float] | None = None,
    rate: int | None = None,
    values: Values | None = None,
    columns: str | Sequence[str] | None = None,
    seed_input: str | int | Sequence[str | int] | None = None,
    advance_like_tensorflow: bool = False,
) -> Samples:
    """Draw the samples `start` to `start + count` of a model. Each depends only on `seed` and its own number.

    Inputs are as for `litejit.run`. Without a `seed`, a new one is drawn and reported. With `stack=False` only the
    statistics are kept, in constant memory. Every sample starts from `state`, or from that of a new interpreter.
    `num_threads`, or a Dask `client`, shares the samples out and changes no bit of the result. `progress` is True,
    False or a function of (done, total); by default a long run shows it on a terminal. `seed_input` names the input,
    or the inputs, that seed a stateless model: each sample gets new values there.
    """
    seed = int.from_bytes(os.urandom(6), "little") if seed is None else checked_integer("seed", seed)
    count = checked_integer("count", count, 1, MOST_SAMPLES)
    start = checked_integer("start", start, 0, MOST_SAMPLES)
    num_threads = checked_integer("num_threads", num_threads, 1, 1 << 10)
    if client is not None and not hasattr(client, "nthreads"):
        raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    if client is not None and num_threads != 1:
        raise ValueError("give `num_threads` or `client`, not both; a cluster's workers have their own threads")
    model_file = ModelFile(model, signature)
    seeds = _seed_inputs(model_file, seed_input)
    source = Inputs(model_file, [*seeds.values(), *entries(inputs)], seed, Reading(pixels, rate, values, columns))
    source.notes += [f"{model_file.input_names[at]}: a new seed for each sample" for at in seeds]
    # For a signature, the model_file holds a model that is cut down to it, which a state would not fit.
    content = (
        model_file.content if signature is None else model if isinstance(model, bytes) else Path(model).read_bytes()
    )
    ops = portable_ops(definitions_in(() if custom_ops is None else custom_ops))
    names = model_file.output_names
    job = Job(
        Recipe(
            content,
            model_file.name,
            model_file.subgraph_index,
            source.draw(),
            names,
            seed,
            stack,
            state,
            ops,
            list(seeds),
            advance_like_tensorflow,
            precision,
        )
    )
    with ExitStack() as cleanup, source.blamed():
        cleanup.callback(job.close)
        notes = source.notes + _notes(job)
        if progress is None or progress is True:
            cleanup.callback((progress := ProgressLine("samples", always=bool(progress))).clear)
        spans = ranges(start, count)
        pieces = on_threads(job, spans, num_threads) if client is None else on_cluster(job, spans, client)
        total, arrays = _gather(cleanup.enter_context(closing(pieces)), names, count, progress or None)
    outputs = dict(zip(names, map(_statistics, total.firsts, total.moments)))
    return Samples(model_file.name, seed, start, count, outputs, notes, dict(zip(names, arrays)) if stack else None)


def _seed_inputs(model_file: ModelFile, keys: str | int | Sequence[str | int] | None) -> dict[int, Named]:
    """By position, each with a value that holds its place."""
    found = {}
    for key in [keys] if isinstance(keys, str | int) else keys or ():
        at = position_of(key, "input", model_file.input_names, model_file.inputs)
        tensor = model_file.inputs[at]
        if tensor.dtype.kind not in "iu" or tensor.dtype.itemsize < 4:
            raise ValueError(f"a seed has integers of 32 or 64 bits, and the input {key!r} is {tensor.type.lower()}")
        found[at] = Named(at, np.zeros(tensor.shape, tensor.dtype))
    return found


def _notes(job: Job) -> list[str]:
    """This prepares the model, so that a fault in it shows before any work is sent out."""
    sampler = job.add_sampler()
    notes = [
        f"{node!r} runs for every sample, as it is not declared pure; if it is random, it needs a `reseed` method"
        for node in sampler.undeclared
    ]
    if not job.recipe.seed_inputs and any(node.source == "input" for node in sampler.interpreter.get_random_nodes()):
        effect = "some numbers are the same in every sample" if sampler.varies else "every sample is the same"
        notes.append(f"{effect}, as a stateless node takes its seed from an input; name that input with --seed-input")
    elif not sampler.varies:
        notes.append("every sample is the same: the model has no random node that a seed decides")
    return notes


def _gather(
    pieces: Pieces, names: list[str], count: int, progress: Callable[[int, int], object] | None
) -> tuple[Piece, list[Array]]:
    total: Piece | None = None
    arrays: list[Array] = []
    for piece, (first, last) in zip(pieces, ranges(0, count), strict=True):
        total = total.joined(piece, names) if total else piece
        if piece.stacks is not None:
            arrays = arrays or [np.empty((count, *each.shape), each.dtype) for each in piece.firsts]
            for array, rows in zip(arrays, piece.stacks):
                array[first:last] = rows
        if progress:
            progress(last, count)
    assert total is not None
    return total, arrays


def _statistics(first: Array, moments: Moments | None) -> OutputStatistics:
    if moments is None:
        return OutputStatistics(first.shape, None, None, None)
    frequencies = None if moments.tallies is None else moments.tallies / moments.count
    return OutputStatistics(first.shape, moments.mean, np.asarray(moments.squares / moments.count), frequencies)
