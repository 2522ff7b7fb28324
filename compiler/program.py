"""A plan linked with an arena, buffers and machine code. The native loop runs it, and returns for each Python step."""

import ctypes
import functools
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..jit import Array, loader, padded_copy, padded_zeros, targets
from ..jit.forking import fork_lock
from ..jit.memory import BYTE, address_of
from ..jit.step_table import BUDGET, NEXT, RAISED, START, STEP_WORDS, UNLIMITED
from ..jit.workers import Workers
from .plan import CONTROL, FIRST_KERNEL, MOST_WEIGHT, TABLE, Plan, PlannedStep

_SECONDS_BETWEEN_RETURNS = 0.02  # Python handles Ctrl-C only when the native loop returns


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
def _entry(address: int) -> Callable[..., int]:
    enter = ctypes.CFUNCTYPE(ctypes.c_int64)(address)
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
        # Where one native call is all of a run. If it returns anything but 0, raise `failure()`.
        self.run_whole: Callable[[], int] | None = None
        if plan.kernels and not targets.IS_CROSS:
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
        self._thread_kernels = kernels[-3:]
        self._control = words.data[CONTROL:TABLE]
        # An argument that is already a C value halves the cost of a call.
        self._enter = functools.partial(_entry(kernels[0]), ctypes.c_void_p.from_param(memory[1]))
        if self.is_native and not (plan.loops or plan.shares_work):
            self.run_whole = self._enter

    def _relocate(self) -> None:
        positions, bases = self.plan.relocations.astype(np.intp)
        self._words[positions] = self.plan.words[positions] + self._bases[bases]

    def relink(self, addresses: Sequence[int]) -> None:
        """Put the buffers at these addresses. Python steps still see their own memory.

        The caller keeps the new memory alive during a run, and repeats a relink that was interrupted.
        """
        self._bases[len(self._bases) - len(addresses) :] = addresses[::-1]
        self._relocate()

    def _error(self, at: int, cause: BaseException) -> StepError:
        positions, bases = self.plan.relocations
        called = bases[positions == TABLE + STEP_WORDS * at + 1].tolist()
        error = StepError(self.plan.places[at], self.plan.kernels[called[0] - FIRST_KERNEL][1] if called else None)
        error.__cause__ = cause
        return error

    def failure(self) -> StepError:
        """Of the kernel that has just failed."""
        return self._error(self._control[NEXT], loader.raised_at(self._control[RAISED]))

    def _run_native(self, at: int, budget: int) -> int:
        """Return the next step."""
        control = self._control
        try:
            control[START], control[BUDGET] = at, budget
            if self._enter():
                raise self.failure()
        except BaseException:  # such as an interrupt before the call
            control[START], control[BUDGET] = 0, UNLIMITED
            raise
        return control[NEXT]

    def _run_host(self, at: int) -> int:
        try:
            self.plan.hosts[at]()
        except Exception as error:
            raise self._error(at, error)  # noqa: B904 (it sets the cause)
        return at + 1

    def run(self, deadline: float | None = None) -> None:
        """Run to the end. Past `deadline` on the monotonic clock, it stops between steps with a TimeoutError."""
        if deadline is None and self.run_whole:
            if self.run_whole():
                raise self.failure()
            return
        plan = self.plan
        if plan.kernels:
            loader.require_runnable()
        if plan.shares_work and not self._workers.running:
            self._workers.start(*self._thread_kernels)
        at, end = 0, len(plan.places)
        while at < end:
            if deadline is not None and time.monotonic() > deadline:
                raise self._error(at, TimeoutError("the invoke ran past its time limit"))
            if at in plan.hosts:
                at = self._run_host(at)
            else:
                at = (
                    self._run_for_a_while(at) if plan.loops or deadline is not None else self._run_native(at, UNLIMITED)
                )

    def _run_for_a_while(self, at: int) -> int:
        start = time.monotonic()
        at = self._run_native(at, self._budget)
        if time.monotonic() - start > _SECONDS_BETWEEN_RETURNS:
            self._budget = max(1, self._budget // 2)
        elif at < len(self.plan.places) and at not in self.plan.hosts:
            # Without a limit, light steps would earn a budget that a loop of heavy ones takes hours to spend.
            self._budget = min(2 * self._budget, MOST_WEIGHT)
        return at

    def run_timed(self) -> Iterator[tuple[PlannedStep, int, int]]:
        """Run one step at a time, and yield each with its start and end in nanoseconds."""
        if self.plan.shares_work and not self._workers.running:
            self._workers.start(*self._thread_kernels)
        at = 0
        while at < len(self.steps):
            step, start = self.steps[at], time.perf_counter_ns()
            at = self._run_host(at) if step.function else self._run_native(at, 1)
            yield step, start, time.perf_counter_ns()
