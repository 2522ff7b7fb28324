"""A plan linked with an arena, buffers and machine code. The native loop runs it, and returns for each Python step."""

import ctypes
import functools
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..jit import Array, loader, padded_copy, padded_zeros
from ..jit.forking import fork_lock
from ..jit.memory import BYTE, address_of
from ..jit.step_table import STEP_WORDS
from ..jit.workers import Workers
from .plan import FIRST_KERNEL, MOST_WEIGHT, OUTCOME, TABLE, Plan, PlannedStep

_SECONDS_BETWEEN_RETURNS = 0.02  # Python handles Ctrl-C only when the native loop returns
_word = ctypes.c_void_p.from_param  # arguments that are already C values halve the cost of a call
_UNLIMITED, _ZERO = _word(1 << 62), _word(0)


class StepError(Exception):
    """A step failed; the cause is in `__cause__`."""

    def __init__(self, place: str, kernel: str | None = None) -> None:
        self.place, self.kernel = place, kernel

    def for_user(self, phase: str) -> BaseException:
        with fork_lock:
            from ..opkit.errors import node_error  # a stored plan runs without the op API

        cause = self.__cause__ or self
        if self.kernel and isinstance(cause, IndexError):  # a bounds check says nothing of where it is
            phase += f" of kernel {self.kernel}"
        return node_error(self.place, phase, cause)


@functools.cache
def _entry(address: int) -> Callable[..., None]:
    enter = ctypes.CFUNCTYPE(None)(address)
    enter.argtypes = None  # type: ignore[assignment]
    return enter


class Program:
    """The plan's kernels must be loaded. An arena that is given has at least the plan's size, and holds anything."""

    def __init__(self, plan: Plan, buffers: Sequence[Array], workers: Workers, arena: Array | None = None) -> None:
        self.plan, self.buffers, self._workers = plan, buffers, workers
        self.arena = padded_zeros(plan.arena_bytes, BYTE) if arena is None else arena
        self.is_native = bool(plan.places) and not plan.hosts
        self.own_addresses = list(map(address_of, buffers))
        self._budget = 1  # the weight of the steps between returns, where a loop or a deadline calls for them
        self._run_whole: Callable[[], None] | None = None  # if one call with no preparation is all of a run
        if plan.kernels:
            self._link()

    @property
    def steps(self) -> Sequence[PlannedStep]:
        return self.plan.steps

    def _link(self) -> None:
        plan = self.plan
        self._words = words = padded_copy(plan.words)
        kernels = [loader.find(key) or 0 for key, _ in plan.kernels]
        memory = list(map(address_of, (self.arena, words, self._workers.shared)))
        self._bases = np.array([*memory, *kernels, *map(address_of, plan.weights), *self.own_addresses[::-1]], np.int64)
        self._relocate()
        self._outcome = words.data[OUTCOME:TABLE]
        self._enter = functools.partial(_entry(kernels[0]), _word(memory[1]))
        self._start = functools.partial(self._enter, _ZERO, _UNLIMITED, _ZERO)
        if self.is_native and not (plan.loops or plan.shares_work):
            self._run_whole = self._start

    def _relocate(self) -> None:
        positions, bases = self.plan.relocations.astype(np.intp)
        self._words[positions] = self.plan.words[positions] + self._bases[bases]

    def relink(self, addresses: Sequence[int]) -> None:
        """Put the buffers at these addresses. Python steps still see their own memory.

        The caller keeps the new memory alive during a run, and repeats a relink that was interrupted.
        """
        self._bases[len(self._bases) - len(addresses) :] = addresses[::-1]
        self._relocate()

    def _failure(self, at: int) -> StepError:
        positions, bases = self.plan.relocations
        called = bases[positions == TABLE + STEP_WORDS * at + 1].tolist()
        return StepError(self.plan.places[at], self.plan.kernels[called[0] - FIRST_KERNEL][1] if called else None)

    def run(self, deadline: float | None = None) -> None:
        """Run to the end. Past `deadline` on the monotonic clock, it stops between steps with a TimeoutError."""
        if deadline is None and self._run_whole:
            self._run_whole()
            if self._outcome[1]:
                raise self._failure(self._outcome[0]) from loader.raised_at(self._outcome[1])
            return
        plan = self.plan
        if plan.shares_work and not self._workers.running:
            self._workers.start()
        at, end, hosts = 0, len(plan.places), plan.hosts
        while at < end:
            if deadline is not None and time.monotonic() > deadline:
                raise self._failure(at) from TimeoutError("the invoke ran past its time limit")
            if at in hosts:
                try:
                    hosts[at]()
                except Exception as error:
                    raise self._failure(at) from error
                at += 1
                continue
            if plan.loops or deadline is not None:
                self._run_for_a_while(at)
            elif at:
                self._enter(_word(at), _UNLIMITED, _ZERO)
            else:
                self._start()
            at = self._outcome[0]
            if self._outcome[1]:
                raise self._failure(at) from loader.raised_at(self._outcome[1])

    def _run_for_a_while(self, at: int) -> None:
        start = time.monotonic()
        self._enter(_word(at), _word(self._budget), _ZERO)
        if time.monotonic() - start > _SECONDS_BETWEEN_RETURNS:
            self._budget = max(1, self._budget // 2)
        elif self._outcome[0] < len(self.plan.places) and self._outcome[0] not in self.plan.hosts:
            # Without a limit, light steps would earn a budget that a loop of heavy ones takes hours to spend.
            self._budget = min(2 * self._budget, MOST_WEIGHT)

    def run_timed(self) -> Iterator[tuple[PlannedStep, int, int]]:
        """Run one step at a time, and yield each with its start and end in nanoseconds."""
        if self.plan.shares_work and not self._workers.running:
            self._workers.start()
        at, one = 0, _word(1)
        while at < len(self.steps):
            step, position, start = self.steps[at], _word(at), time.perf_counter_ns()
            if step.function:
                try:
                    step.function()
                except Exception as error:
                    raise self._failure(at) from error
            else:
                self._enter(position, one, _ZERO)
            yield step, start, time.perf_counter_ns()
            if not step.function and self._outcome[1]:
                raise self._failure(at) from loader.raised_at(self._outcome[1])
            at = at + 1 if step.function else self._outcome[0]
