"""Turns steps whose memory has been placed into a plan."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..jit import Array, Kernel, native_loop
from ..jit.arguments import PART, ArrayKind, TupleKind
from ..jit.memory import Block, address_of
from ..jit.step_table import CALL, JUMP, JUMP_UNLESS, RETURN, SPLIT_CALL, STEP_WORDS
from ..jit.steps import Call, Host, Jump, Label, Step
from ..opkit.settings import Settings
from .kernels import Needs, load_kernels
from .plan import ARENA, FIRST_KERNEL, ITSELF, MOST_WEIGHT, OUTCOME, TABLE, THREADS, Plan, PlannedStep

_CYCLES_WORTH_SHARING = 12_000  # handing work to a spinning thread and hearing back costs about a tenth of this
_CYCLES_PER_CHUNK = 40_000
_MOST_CHUNKS = 8  # for each thread
_LOOP = native_loop.run_steps, TupleKind(None, (PART, *[ArrayKind("int64", 1, True)] * 3))
_RETURN = RETURN, 0, 0, 0, 0, 1


def _chunks(call: Call, threads: int) -> int:
    if (call.count or 0) < 2 or call.cycles < _CYCLES_WORTH_SHARING:
        return 0
    return max(1, min(_MOST_CHUNKS, int(call.cycles / _CYCLES_PER_CHUNK), call.count or 0) // threads)


def _frozen(numbers: Sequence[object], dtype: type) -> Array:
    array: Array = np.array(numbers, dtype)
    array.flags.writeable = False
    return array


def assemble(
    steps: Sequence[Step], starts: Mapping[Block, int], arena_bytes: int, settings: Settings, spare: Needs | None = None
) -> tuple[Plan, list[Array]]:
    """The plan, and the buffers outside the arena that it uses: inputs, state and earlier stages' results.

    Its kernels are loaded or compiled, together with any `spare` ones.
    """
    targets = _targets(steps)
    steps = [step for step in steps if not isinstance(step, Label)] if targets else steps
    numbers: dict[tuple[Kernel, TupleKind], int] = {} if all(isinstance(each, Host) for each in steps) else {_LOOP: 0}
    needs, threads = dict.fromkeys(numbers), settings.threads
    table_words = STEP_WORDS * (len(steps) + 1)
    table = [8 * TABLE, table_words, 0, settings.workers.shared.size, 8 * OUTCOME, 2, 0, 0]
    positions, bases = [0, 2, 4], [ITSELF, THREADS, ITSELF]
    words: list[int] = []
    uses: list[tuple[int, Block]] = []  # the position of each view's word, and its block
    planned, hosts = list[PlannedStep](), dict[int, Callable[[], object]]()
    loops = shares_work = False
    for step in steps:
        row, first = len(table), TABLE + table_words + len(words)
        if isinstance(step, Call):
            number = numbers.setdefault(kind := (step.kernel, step.signature), known := len(numbers))
            if number == known:
                needs[kind] = step.owner
            for relative in step.relatives:
                needs[relative, step.signature] = step.owner
            chunks, nbytes = _chunks(step, threads) if threads > 1 else 0, 0
            for place, view in zip(step.places, step.views):
                uses.append((first + place, view[0]))
                nbytes += view[0].nbytes
            # Its rough cost, where the smallest step has 1.
            weight = min(1 + (int(step.cycles) if step.cycles < 1e18 else 0) // 32 + nbytes // 256, MOST_WEIGHT)
            table += SPLIT_CALL if chunks else CALL, 0, 8 * first, step.count or 0, chunks, weight
            positions += row + 1, row + 2
            bases += FIRST_KERNEL + number, ITSELF
            words += step.words
            shares_work |= chunks > 0
            planned.append(PlannedStep(step.owner, step.kernel))
        elif isinstance(step, Jump):
            offset = step.views[0].offset if step.views else 0
            table += JUMP_UNLESS if step.views else JUMP, targets[step.label], offset, 0, 0, 1
            uses += [(row + 2, view.block) for view in step.views]
            loops |= targets[step.label] <= len(planned)
            planned.append(PlannedStep(step.owner))
        elif isinstance(step, Host):
            table += _RETURN
            hosts[len(planned)] = step.function
            planned.append(PlannedStep(step.owner, function=step.function))
    words = [*table, *_RETURN, *words]

    weights: list[Array] = []
    buffers: list[Array] = []
    outside: dict[object, int] = {}  # bases, by block and by memory
    for position, block in uses:
        positions.append(position)
        if (start := starts.get(block)) is not None:
            words[position] += start
            bases.append(ARENA)
            continue
        if (base := outside.get(block)) is None:
            assert block.bytes is not None
            if block.is_constant:
                base = FIRST_KERNEL + len(numbers) + len(weights)
                weights.append(block.bytes)
            elif (base := outside.get(memory := (address_of(block.bytes), block.nbytes))) is None:
                buffers.append(block.bytes)
                base = outside[memory] = -len(buffers)
            outside[block] = base
        bases.append(base)

    keys = load_kernels({**spare, **needs} if spare else needs, settings.checked)
    plan = Plan(
        _frozen(words, np.int64),
        _frozen([positions, bases], np.int32),
        tuple([(keys[kind], kind[0].name) for kind in numbers]),
        tuple(weights),
        sum([each.nbytes for each in weights if not settings.weights.holds(each)]),
        arena_bytes,
        tuple([repr(step.owner) for step in steps]),
        hosts,
        loops,
        shares_work,
        planned,
    )
    return plan, buffers


def _targets(steps: Sequence[Step]) -> dict[Label, int]:
    labels = [(at, step) for at, step in enumerate(steps) if isinstance(step, Label)]
    return {label: at - earlier for earlier, (at, label) in enumerate(labels)}
