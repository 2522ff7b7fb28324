"""Measures the latency of an invoke, beside a peer's."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import Array, cpu
from .engine import Engine
from .files.writing import PathLike
from .inputs.fitting import Reading, Values
from .inputs.source import GivenInputs, Inputs
from .model_file.model import ModelFile, ModelSource
from .peer.client import Peer, PeerFailure, PeerMissing
from .peer.worker import invoke, time_invokes

_ROUNDS = 10  # the runtimes take turns, so that a busy moment falls on both
_MOST_INVOKES = 20_000  # in a round


@dataclass(frozen=True)
class Latency:
    """Seconds for one invoke."""

    runtime: str
    invokes: int
    min: float
    p50: float
    p90: float
    p99: float
    max: float


@dataclass(frozen=True)
class Benchmark:
    model: str
    cpu: str
    threads: int
    litejit: Latency
    peer: Latency | None
    speedup: float | None  # the peer's median over ours
    notes: list[str]


def bench(
    model: ModelSource,
    inputs: GivenInputs = None,
    *,
    seconds: float = 2.0,
    peer: str | bool = True,
    peer_python: PathLike | None = None,
    custom_ops: Any = (),
    num_threads: int = 1,
    precision: str = "float32",
    seed: int | None = None,
    signature: str | None = None,
    pixels: tuple[float, float] | None = None,
    rate: int | None = None,
    values: Values | None = None,
    columns: str | Sequence[str] | None = None,
) -> Benchmark:
    """Time invokes for about `seconds`, and as long again on a peer with its default delegate.

    `peer` is "ai-edge-litert", "tflite-runtime", True for whichever is installed, or False for none.
    """
    model_file = ModelFile(model, signature)
    source = Inputs(model_file, inputs, seed, Reading(pixels, rate, values, columns))
    arrays, notes = source.draw(), source.notes
    ours: list[int] = []
    theirs: list[int] = []
    with contextlib.ExitStack() as stack, source.blamed():
        interpreter = stack.enter_context(
            Engine(custom_ops, num_threads, seed, precision=precision).open(model_file.content)
        )
        invoke(interpreter, arrays)
        rival = _start(peer, peer_python, notes) if peer else None
        if rival:
            stack.enter_context(rival)
        for turn in range(_ROUNDS):
            ours += time_invokes(interpreter, seconds / _ROUNDS, _MOST_INVOKES)
            try:
                if rival and not turn:
                    _warm_up(rival, model_file.content, arrays, num_threads)
                theirs += rival.time(seconds / _ROUNDS, _MOST_INVOKES) if rival else []
            except PeerFailure as failure:
                notes.append(f"{rival and rival.name} cannot run this model: {failure}")
                rival = None
    own, other = _latency("litejit", ours), _latency(rival.name, theirs) if rival else None
    return Benchmark(model_file.name, cpu.NAME, num_threads, own, other, other.p50 / own.p50 if other else None, notes)


def _start(peer: str | bool, python: PathLike | None, notes: list[str]) -> Peer | None:
    try:
        return Peer(peer if isinstance(peer, str) else None, python)
    except (PeerMissing, PeerFailure) as error:
        if python or isinstance(peer, str):
            raise
        notes.append(f"no peer: {error}")
        return None


def _warm_up(peer: Peer, content: bytes, arrays: list[Array], threads: int) -> None:
    peer.load(content, "AUTO", threads)
    peer.invoke(arrays)


def _latency(runtime: str, nanoseconds: list[int]) -> Latency:
    return Latency(runtime, len(nanoseconds), *(np.percentile(nanoseconds, [0, 50, 90, 99, 100]) / 1e9).tolist())
