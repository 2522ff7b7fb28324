"""The machine code that runs a plan's steps and shares their work among threads."""

from . import atomics, simd
from .arguments import PART, ArrayKind, Part, TupleKind
from .compiled import kernel
from .memory import Array
from .step_table import (
    ACQUIRE,
    ARGUMENTS,
    ASLEEP,
    BLOCK,
    BUDGET,
    CALL,
    CHUNKS,
    COUNT,
    FAILURE,
    FIRST_THREAD,
    FUNCTION,
    JUMP,
    LINE,
    LOCK,
    NEXT,
    PENDING,
    QUIT,
    RAISED,
    RELEASE,
    RETURN,
    SHARE_JOB,
    SPLIT_CALL,
    START,
    STEP_WORDS,
    THREADS,
    UNCLAIMED,
    UNLIMITED,
)

SPINS_BEFORE_SLEEP = 30_000  # about half a millisecond: longer than the gap between two steps or two invokes
SPINS_BEFORE_YIELD = 2_000


def _help(shared: Array, worker: int) -> None:
    """Run chunks of the current job: this thread's own, so that its cache stays warm, and then the others'."""
    threads = shared[THREADS]
    for turn in range(threads):
        owner = (worker + turn) % threads
        counter = FIRST_THREAD + owner * LINE + UNCLAIMED
        while True:
            unclaimed = atomics.load(shared, counter)
            if unclaimed == 0:
                break
            if atomics.replace(shared, counter, unclaimed, unclaimed - 1):
                # The job cannot change before this chunk is reported done.
                count, chunks = shared[COUNT], shared[CHUNKS] * threads
                chunk = (owner + 1) * shared[CHUNKS] - unclaimed
                start, stop = count * chunk // chunks, count * (chunk + 1) // chunks
                failure = atomics.call(shared[FUNCTION], shared[BLOCK], start, stop, worker) if start < stop else 0
                if failure:
                    atomics.publish(shared, FAILURE, failure)
                atomics.add(shared, PENDING, -1)


def _wake(shared: Array) -> None:
    for worker in range(1, shared[THREADS]):
        at = FIRST_THREAD + worker * LINE
        if atomics.load(shared, at + ASLEEP) and atomics.replace(shared, at + ASLEEP, 1, 0):
            atomics.call(shared[RELEASE], shared[at + LOCK])


@kernel
def share_job(shared: Array) -> None:
    """Run the job that `run_steps` has set up. It stands apart so that a plan for one thread never compiles it."""
    shared[PENDING], shared[FAILURE] = shared[CHUNKS] * shared[THREADS], 0
    for worker in range(shared[THREADS]):
        atomics.publish(shared, FIRST_THREAD + worker * LINE + UNCLAIMED, shared[CHUNKS])
    _wake(shared)
    _help(shared, 0)
    spins = 0
    while atomics.load(shared, PENDING):
        atomics.pause()
        spins += 1
        if spins > SPINS_BEFORE_YIELD:  # the worker may be waiting for this core
            atomics.yield_core()


@kernel
def run_steps(steps: Array, shared: Array, control: Array) -> None:
    """Run from step `control[START]` until the steps weigh `control[BUDGET]`, and leave those two for a whole run.

    It also leaves the next step, and any failure. Each argument of a call from Python would cost as much as a step.
    """
    at, budget, failure = control[START], control[BUDGET], 0
    control[START], control[BUDGET] = 0, UNLIMITED
    while budget > 0:
        step = simd.window(steps, at * STEP_WORDS, STEP_WORDS)
        kind = step[0]
        budget -= step[5]
        if kind == CALL:
            failure = atomics.call(step[1], step[2], 0, step[3], 0)
        elif kind == SPLIT_CALL:
            shared[FUNCTION], shared[BLOCK], shared[COUNT], shared[CHUNKS] = step[1], step[2], step[3], step[4]
            atomics.call(shared[SHARE_JOB], shared[ARGUMENTS])
            failure = shared[FAILURE]
        elif kind == RETURN:
            break
        elif kind == JUMP or atomics.byte_at(step[2]) == 0:
            at = step[1]
            continue
        if failure:
            break
        at += 1
    control[NEXT], control[RAISED] = at, failure
    if failure:
        raise RuntimeError


@kernel
def serve(part: Part, shared: Array) -> None:
    """A worker's life. One that sleeps through a job costs nothing, since the others take its chunks."""
    worker = part.worker
    at = FIRST_THREAD + worker * LINE
    spins = 0
    while not atomics.load(shared, QUIT):
        if atomics.load(shared, at + UNCLAIMED):
            _help(shared, worker)
            spins = 0
        elif spins < SPINS_BEFORE_SLEEP:
            atomics.pause()
            spins += 1
            if spins % SPINS_BEFORE_YIELD == 0:
                atomics.yield_core()
        else:
            atomics.add(shared, at + ASLEEP, 1)
            if not atomics.load(shared, QUIT):
                atomics.call(shared[ACQUIRE], shared[at + LOCK], 1)
            spins = 0


@kernel
def dismiss(shared: Array) -> None:
    atomics.add(shared, QUIT, 1)
    _wake(shared)


_WORDS = ArrayKind("int64", 1, True)
# With their signatures. A native plan's kernels begin with the first, and one that shares work ends with the others.
LOOP = run_steps, TupleKind(None, (_WORDS,) * 3)
THREAD_KERNELS = (
    (share_job, TupleKind(None, (_WORDS,))),
    (serve, TupleKind(None, (PART, _WORDS))),
    (dismiss, TupleKind(None, (_WORDS,))),
)
