"""A plan linked with an arena, buffers and machine code. The native loop runs it, and returns for each Python step."""

import contextlib
import ctypes
import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..jit import Array, KernelTypeError, loader, native_loop, padded_copy, padded_zeros
from ..jit.arguments import PART, ArrayKind, TupleKind
from ..jit.memory import address_of
from ..jit.native_loop import JUMP, JUMP_UNLESS, SPLIT_CALL
from ..jit.workers import Workers
from ..opkit.errors import node_error
from .plan import MOST_WEIGHT, Plan, PlannedStep

_SECONDS_BETWEEN_RETURNS = 0.02  # Python handles Ctrl-C only when the native loop returns
_UNLIMITED = 1 << 62
_LOOP_SIGNATURE = TupleKind(None, (PART, *[ArrayKind("int64", 1, True)] * 3))


class StepError(Exception):
    """A step failed; the cause is in `__cause__`."""

    def __init__(self, step: PlannedStep) -> None:
        self.step = step

    def for_user(self, phase: str) -> BaseException:
        cause = self.__cause__ or self
        if self.step.kernel and isinstance(cause, IndexError):  # a bounds check says nothing of where it is
            phase += f" of kernel {self.step.kernel.name}"
        return node_error(repr(self.step.owner), phase, cause)


@contextlib.contextmanager
def _compile_progress(total: int) -> Iterator[Callable[[int, str], None]]:
    shown = sys.stderr is not None and sys.stderr.isatty()

    def show(text: str) -> None:
        if shown:
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    try:
        yield lambda done, name: show(
            f"litejit: compiling kernel {done + 1} of {total} ({name}), once for this machine"
        )
    finally:
        show("")


def _addresses(plan: Plan, numbers: Sequence[int]) -> list[int]:
    """Of the kernels of some steps, by step."""
    calls = {at: (step.kernel, step.signature) for at in numbers if (step := plan.steps[at]).kernel and step.signature}
    found = [0] * len(plan.steps)
    for at, (kernel, signature) in calls.items():
        found[at] = kernel.cached_address(signature, plan.checked) or 0
    if missing := [at for at in calls if not found[at]]:
        with _compile_progress(len(missing)) as report:
            for done, at in enumerate(missing):
                kernel, signature = calls[at]
                report(done, kernel.name)
                try:
                    found[at] = kernel.address(signature, plan.checked)
                except KernelTypeError as error:
                    raise StepError(plan.steps[at]) from error
    return found


class Program:
    def __init__(self, plan: Plan, buffers: Sequence[Array], workers: Workers) -> None:
        self.plan, self.steps, self._buffers, self._workers = plan, plan.steps, buffers, workers
        self.arena = padded_zeros(plan.arena_bytes, np.uint8)
        self._hosts, self._end = [step.function for step in plan.steps], len(plan.steps)
        rows = plan.table.tolist()
        self._loops = any(kind in (JUMP, JUMP_UNLESS) and target <= at for at, (kind, target, *_) in enumerate(rows))
        self._shares_work = any(row[0] == SPLIT_CALL for row in rows)
        self.is_native = bool(self._end) and not any(self._hosts)
        self._is_one_call = self.is_native and not self._loops
        self.own_addresses = [address_of(each) for each in buffers]
        self._budget = 1  # the weight of the steps between returns, where a loop or a deadline calls for them
        if not all(self._hosts):
            self._link(rows)

    def _link(self, rows: list[list[int]]) -> None:
        plan, (self._positions, self._base_of) = self.plan, self.plan.relocations
        self._offsets = plan.words[self._positions]
        self._bases = np.array([*map(address_of, (self.arena, *plan.weights)), *reversed(self.own_addresses)])
        self._words = words = padded_copy(plan.words)
        self._conditions = [(at, row[2]) for at, row in enumerate(rows) if row[0] == JUMP_UNLESS]
        kernels, first_word = (
            _addresses(plan, sorted({row[1] for row in rows if row[0] <= SPLIT_CALL})),
            address_of(words),
        )
        for row in rows:
            if row[0] <= SPLIT_CALL:
                row[1:3] = kernels[row[1]], first_word + 8 * row[2]
        outcome = padded_zeros(2, np.int64)
        self._loop_arrays = padded_copy(rows, np.int64), self._workers.shared, outcome
        self.relink(self.own_addresses)
        self._loop_words = np.array([(address_of(each), each.size) for each in self._loop_arrays], np.int64)
        self._loop_address = address_of(self._loop_words)
        loop = native_loop.run_steps
        self._enter = loader.Entry(loop.cached_address(_LOOP_SIGNATURE) or loop.address(_LOOP_SIGNATURE))
        self._outcome = outcome.data
        # Arguments that are already C values halve the cost of the usual call.
        enter = ctypes.CFUNCTYPE(None)(ctypes.cast(self._enter, ctypes.c_void_p).value or 0)
        enter.argtypes = None  # type: ignore[assignment]
        self._run_from = {
            at: functools.partial(enter, *map(ctypes.c_void_p.from_param, (self._loop_address, at, _UNLIMITED, 0)))
            for at in range(self._end)
            if at == 0 or self._hosts[at - 1]
        }

    def relink(self, addresses: Sequence[int]) -> None:
        """Put the buffers at these addresses. Python steps still see their own memory.

        The caller keeps the new memory alive during a run, and repeats a relink that was interrupted.
        """
        self._bases[1 + len(self.plan.weights) :] = addresses[::-1]
        self._words[self._positions] = self._offsets + self._bases[self._base_of]
        for row, word in self._conditions:
            self._loop_arrays[0][row, 2] = self._words[word]

    def run(self, deadline: float | None = None) -> None:
        """Run to the end. Past `deadline` on the monotonic clock, it stops between steps with a TimeoutError."""
        if self._shares_work and not self._workers.running:
            self._workers.start()
        if self._is_one_call and deadline is None:
            self._run_from[0]()
            if self._outcome[1]:
                raise StepError(self.steps[self._outcome[0]]) from loader.raised_at(self._outcome[1])
            return
        at, end, hosts = 0, self._end, self._hosts
        while at < end:
            if deadline is not None and time.monotonic() > deadline:
                raise StepError(self.steps[at]) from TimeoutError("the invoke ran past its time limit")
            if host := hosts[at]:
                try:
                    host()
                except Exception as error:
                    raise StepError(self.steps[at]) from error
                at += 1
                continue
            if self._loops or deadline is not None:
                self._run_for_a_while(at)
            else:
                self._run_from[at]()
            at = self._outcome[0]
            if self._outcome[1]:
                raise StepError(self.steps[at]) from loader.raised_at(self._outcome[1])

    def _run_for_a_while(self, at: int) -> None:
        start = time.monotonic()
        self._enter(self._loop_address, at, self._budget, 0)
        if time.monotonic() - start > _SECONDS_BETWEEN_RETURNS:
            self._budget = max(1, self._budget // 2)
        elif self._outcome[0] < self._end and not self._hosts[self._outcome[0]]:
            # Without a limit, light steps would earn a budget that a loop of heavy ones takes hours to spend.
            self._budget = min(2 * self._budget, MOST_WEIGHT)

    def run_timed(self) -> Iterator[tuple[PlannedStep, int, int]]:
        """Run one step at a time, and yield each with its start and end in nanoseconds."""
        if self._shares_work and not self._workers.running:
            self._workers.start()
        at = 0
        while at < self._end:
            step, host, start = self.steps[at], self._hosts[at], time.perf_counter_ns()
            if host:
                try:
                    host()
                except Exception as error:
                    raise StepError(step) from error
            else:
                self._enter(self._loop_address, at, 1, 0)
            yield step, start, time.perf_counter_ns()
            if not host and self._outcome[1]:
                raise StepError(step) from loader.raised_at(self._outcome[1])
            at = at + 1 if host else self._outcome[0]
