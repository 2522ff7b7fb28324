"""A plan: steps as a table that never changes, and in which every address is a base and an offset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..jit import Array, Kernel, View
from ..jit.arguments import TupleKind
from ..jit.memory import Block
from ..jit.native_loop import CALL, JUMP, JUMP_UNLESS, RETURN, SPLIT_CALL
from ..jit.steps import Call, Host, Jump, Label, Step
from ..opkit.settings import Settings

MOST_WEIGHT = 1 << 22
_CYCLES_WORTH_SHARING = 12_000  # handing work to a spinning thread and hearing back costs about a tenth of this
_CYCLES_PER_CHUNK = 40_000
_MOST_CHUNKS = 8  # for each thread


class PlannedStep(NamedTuple):
    """A kernel's call, a Python function, or with neither a jump."""

    owner: Any
    kernel: Kernel | None = None
    signature: TupleKind | None = None
    function: Callable[[], object] | None = None


class Plan(NamedTuple):
    """Base 0 is the arena, and `weights` follow it. Bases from -1 down are the buffers that it is linked with."""

    steps: tuple[PlannedStep, ...]
    table: Array  # the native loop's rows, with a position in `words` for each address and a step for each kernel
    words: Array  # the steps' arguments
    relocations: Array  # the positions of the words that are offsets, and then the base of each
    weights: tuple[Array, ...]
    arena_bytes: int
    checked: bool


def _chunks(call: Call, threads: int) -> int:
    if threads == 1 or (call.count or 0) < 2 or call.cycles < _CYCLES_WORTH_SHARING:
        return 0
    return max(1, min(_MOST_CHUNKS, int(call.cycles / _CYCLES_PER_CHUNK), call.count or 0) // threads)


def _weight(call: Call) -> int:
    """Its rough cost, where the smallest step has 1."""
    cycles = int(call.cycles) if call.cycles < 1e18 else 0
    return min(1 + cycles // 32 + sum([view.block.nbytes for view in call.views]) // 256, MOST_WEIGHT)


def _frozen(numbers: Sequence[Any]) -> Array:
    array = np.array(numbers, np.int64)
    array.flags.writeable = False
    return array


def assemble(
    steps: Sequence[Step], starts: Mapping[Block, int], arena_bytes: int, settings: Settings
) -> tuple[Plan, list[Array]]:
    """The plan, and the buffers outside the arena that it uses: inputs, state and earlier stages' results."""
    places = {block: (0, start) for block, start in starts.items()}
    weights: list[Array] = []
    buffers: list[Array] = []
    words: list[int] = []
    positions: list[int] = []
    bases: list[int] = []

    def offset_of(view: View) -> int:
        if (block := view.block) not in places:
            assert block.bytes is not None
            (weights if block.is_constant else buffers).append(block.bytes)
            places[block] = len(weights) if block.is_constant else -len(buffers), 0
        base, start = places[block]
        positions.append(len(words))
        bases.append(base)
        return start + view.offset

    targets, planned, rows = _targets(steps), list[PlannedStep](), list[tuple[int, ...]]()
    first_calls: dict[tuple[Kernel, TupleKind], int] = {}
    for step in steps:
        if isinstance(step, Call):
            first, chunks = (
                first_calls.setdefault((step.kernel, step.signature), len(rows)),
                _chunks(step, settings.threads),
            )
            rows.append((SPLIT_CALL if chunks else CALL, first, len(words), step.count or 0, chunks, _weight(step)))
            planned.append(PlannedStep(step.owner, step.kernel, step.signature))
            for word in step.words:
                words.append(word if isinstance(word, int) else offset_of(word))
        elif isinstance(step, Jump):
            rows.append((JUMP_UNLESS if step.views else JUMP, targets[step.label], len(words), 0, 0, 1))
            planned.append(PlannedStep(step.owner))
            words += [offset_of(view) for view in step.views]
        elif isinstance(step, Host):
            rows.append((RETURN, 0, 0, 0, 0, 1))
            planned.append(PlannedStep(step.owner, function=step.function))
    tables = _frozen([*rows, (RETURN, 0, 0, 0, 0, 1)]), _frozen(words), _frozen([positions, bases])
    return Plan(tuple(planned), *tables, tuple(weights), arena_bytes, settings.checked), buffers


def _targets(steps: Sequence[Step]) -> dict[Label, int]:
    labels = [(at, step) for at, step in enumerate(steps) if isinstance(step, Label)]
    return {label: at - earlier for earlier, (at, label) in enumerate(labels)}
