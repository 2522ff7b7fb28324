"""Turns steps whose memory has been placed into a plan."""

import struct
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..jit import Array, View
from ..jit.memory import Block, address_of
from ..jit.native_loop import LOOP, THREAD_KERNELS
from ..jit.step_table import CALL, JUMP, JUMP_UNLESS, RETURN, SPLIT_CALL, STEP_WORDS, UNLIMITED
from ..jit.steps import Call, Host, Jump, Label, Step
from ..opkit.settings import Settings
from .kernels import Kind, Needs, load_kernels
from .plan import ARENA, CONTROL, FIRST_KERNEL, ITSELF, MOST_WEIGHT, TABLE, THREADS, Plan, PlannedStep

_CYCLES_WORTH_SHARING = 12_000  # handing work to a spinning thread and hearing back costs about a tenth of this
_CYCLES_PER_CHUNK = 40_000
_MOST_CHUNKS = 8  # for each thread
_RETURN = RETURN, 0, 0, 0, 0, 1
_SMALL_TABLE = 256
_new = tuple.__new__  # half the cost of a named tuple's own


def _chunks(call: Call, threads: int) -> int:
    if threads == 1 or (call.count or 0) < 2 or call.cycles < _CYCLES_WORTH_SHARING:
        return 0
    return max(1, min(_MOST_CHUNKS, int(call.cycles / _CYCLES_PER_CHUNK), call.count or 0) // threads)


def _weight(call: Call) -> int:
    """Its rough cost, where the smallest step has 1."""
    cycles = int(call.cycles) if call.cycles < 1e18 else 0
    return min(1 + cycles // 32 + sum([view[0].nbytes for view in call.views]) // 256, MOST_WEIGHT)


def _frozen(numbers: Sequence[int], code: str) -> Array:
    """Three times as fast as `np.array`."""
    return np.frombuffer(struct.pack(f"{len(numbers)}{code}", *numbers), code)


def assemble(
    steps: Sequence[Step], starts: Mapping[Block, int], arena_bytes: int, settings: Settings, spare: Needs | None = None
) -> tuple[Plan, list[Array]]:
    """The plan, and the buffers outside the arena that it uses: inputs, state and earlier stages' results.

    Its kernels are loaded or compiled, together with any `spare` ones.
    """
    targets = _targets(steps)
    steps = [step for step in steps if type(step) is not Label] if targets else steps
    table_words, threads = STEP_WORDS * (len(steps) + 1), settings.threads
    table = [8 * TABLE, table_words, 0, settings.workers.shared.size, 8 * CONTROL, TABLE - CONTROL, 0, UNLIMITED, 0, 0]
    words: list[int] = []
    positions, bases = [0, 2, 4], [ITSELF, THREADS, ITSELF]
    memory = _Memory(starts)
    needs: Needs = {LOOP: None}
    numbers: dict[Kind, int] = {LOOP: 0}
    seen: dict[int, tuple[int, int, int]] = {}  # by the words, which twins share: the kernel's base, chunks and weight
    planned, hosts = list[PlannedStep](), dict[int, Callable[[], object]]()
    loops = shares_work = False
    for step in steps:
        row, first = len(table), TABLE + table_words + len(words)
        if type(step) is Call:
            if (facts := seen.get(id(step.words))) is None:
                for kernel in (step.kernel, *step.relatives):
                    needs[kernel, step.signature] = step.owner
                base = FIRST_KERNEL + numbers.setdefault((step.kernel, step.signature), len(numbers))
                facts = seen[id(step.words)] = base, _chunks(step, threads), _weight(step)
                shares_work |= facts[1] > 0
            table += SPLIT_CALL if facts[1] else CALL, 0, 8 * first, step.count or 0, facts[1], facts[2]
            positions += row + 1, row + 2
            bases += facts[0], ITSELF
            words += step.words
            memory.positions += [first + place for place in step.places]
            memory.views += step.views
            planned.append(_new(PlannedStep, (step.owner, step.kernel, None)))
        elif isinstance(step, Jump):
            offset = step.views[0].offset if step.views else 0
            table += JUMP_UNLESS if step.views else JUMP, targets[step.label], offset, 0, 0, 1
            memory.positions += [row + 2] * len(step.views)
            memory.views += step.views
            loops |= targets[step.label] <= len(planned)
            planned.append(PlannedStep(step.owner))
        elif isinstance(step, Host):
            table += _RETURN
            hosts[len(planned)] = step.function
            planned.append(PlannedStep(step.owner, function=step.function))
    for kind in THREAD_KERNELS if shares_work else ():
        needs[kind], numbers[kind] = None, len(numbers)
    words = [*table, *_RETURN, *words]
    bases += memory.resolve(words, FIRST_KERNEL + len(numbers))
    if len(hosts) == len(steps):  # nothing is native, not even the loop
        needs, numbers = {}, {}
    keys = load_kernels(spare | needs if spare else needs, settings.checked)
    plan = Plan(
        _frozen(words, "q"),
        _frozen([*positions, *memory.positions, *bases], "i").reshape(2, -1),
        [(keys[kind], kind[0].name) for kind in numbers],
        memory.weights,
        sum(
            [each.nbytes for each in memory.weights if each.nbytes > _SMALL_TABLE and not settings.weights.holds(each)]
        ),
        arena_bytes,
        [repr(step.owner) for step in steps],
        hosts,
        loops,
        shares_work,
        planned,
    )
    return plan, memory.buffers


class _Memory:
    """The views that steps use, each with the position of its word."""

    def __init__(self, starts: Mapping[Block, int]) -> None:
        self._starts = starts
        self.views: list[View] = []
        self.positions: list[int] = []
        self.weights: list[Array] = []
        self.buffers: list[Array] = []

    def resolve(self, words: list[int], first_weight: int) -> list[int]:
        """Add to each word its block's place in the arena, and return the bases."""
        bases: list[int] = []
        outside: dict[object, int] = {}  # by block, and for a buffer also by its memory
        for position, view in zip(self.positions, self.views):
            if (start := self._starts.get(block := view[0])) is not None:
                words[position] += start
                base = ARENA
            elif (base := outside.get(block, 0)) == 0:
                assert block.bytes is not None
                if not block.bytes.flags.writeable:
                    base = first_weight + len(self.weights)
                    self.weights.append(block.bytes)
                elif (base := outside.get(span := (address_of(block.bytes), block.nbytes), 0)) == 0:
                    self.buffers.append(block.bytes)
                    base = outside[span] = -len(self.buffers)
                outside[block] = base
            bases.append(base)
        return bases


def _targets(steps: Sequence[Step]) -> dict[Label, int]:
    labels = [(at, step) for at, step in enumerate(steps) if type(step) is Label]
    return {label: at - earlier for earlier, (at, label) in enumerate(labels)}
