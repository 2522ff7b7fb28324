"""Steps with their addresses bound, run by the native loop and, where a step is Python, in between."""

import contextlib
import ctypes
import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..jit import loader, native_loop
from ..jit.arguments import resolve
from ..jit.compiled import KernelTypeError
from ..jit.memory import address_of, padded_copy, padded_zeros
from ..jit.native_loop import CALL, JUMP, JUMP_UNLESS, RETURN, SPLIT_CALL
from ..jit.steps import Call, Host, Jump, Label, Step
from ..jit.workers import Workers

_CYCLES_WORTH_SHARING = 12_000  # handing work to a spinning thread and hearing back costs about a tenth of this
_CYCLES_PER_CHUNK = 40_000
_MOST_CHUNKS = 8  # for each thread
_SECONDS_BETWEEN_RETURNS = 0.02  # Python handles Ctrl-C only when the native loop returns
_MOST_BUDGET = 1 << 22  # or a loop of light steps would earn a budget that a loop of heavy ones takes hours to spend
_UNLIMITED = 1 << 62


class StepError(Exception):
    """A step failed; the cause is in `__cause__`."""

    def __init__(self, step: Step) -> None:
        self.step = step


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


def _addresses(calls: list[Call], checked: bool) -> dict[Any, int]:
    distinct = {(call.kernel, call.signature): call for call in calls}
    found = {key: call.kernel.cached_address(call.signature, checked) or 0 for key, call in distinct.items()}
    if missing := [key for key, address in found.items() if not address]:
        with _compile_progress(len(missing)) as report:
            for done, key in enumerate(missing):
                call = distinct[key]
                report(done, call.kernel.name)
                try:
                    found[key] = call.kernel.address(call.signature, checked)
                except KernelTypeError as error:
                    raise StepError(call) from error
    return found


def _weight(call: Call) -> int:
    """Its rough cost, where the smallest step has 1."""
    cycles = int(call.cycles) if call.cycles < 1e18 else 0
    return min(1 + cycles // 32 + sum([view.block.nbytes for view in call.views]) // 256, _MOST_BUDGET)


class Program:
    """Every view of the steps must have its place before this is built."""

    def __init__(self, steps: Sequence[Step], workers: Workers, checked: bool = False) -> None:
        self.steps: list[Step] = []
        targets: dict[Label, int] = {}
        for step in steps:
            if isinstance(step, Label):
                targets[step] = len(self.steps)
            else:
                self.steps.append(step)
        self._end = len(self.steps)
        self._workers = workers
        self._hosts = [step.function if isinstance(step, Host) else None for step in self.steps]
        self._loops = any(isinstance(s, Jump) and targets[s.label] <= at for at, s in enumerate(self.steps))
        self._budget = 1  # the weight of the steps between returns, where a loop or a deadline calls for them
        self._shares_work = False
        if not all(self._hosts):
            self._link(targets, checked)

    def _link(self, targets: dict[Label, int], checked: bool) -> None:
        calls = [step for step in self.steps if isinstance(step, Call)]
        addresses = _addresses(calls, checked)
        self._blocks = padded_copy([word for call in calls for word in resolve(call.words)], np.int64)
        block = address_of(self._blocks)
        rows = []
        for step in self.steps:
            if isinstance(step, Call):
                chunks = self._chunks(step)
                self._shares_work |= chunks > 0
                function = addresses[step.kernel, step.signature]
                rows.append((SPLIT_CALL if chunks else CALL, function, block, step.count or 0, chunks, _weight(step)))
                block += 8 * len(step.words)
            elif isinstance(step, Jump):
                flag = resolve([*step.views, 0])[0]
                rows.append((JUMP_UNLESS if step.views else JUMP, targets[step.label], flag, 0, 0, 1))
            else:
                rows.append((RETURN, 0, 0, 0, 0, 1))
        table = padded_copy([*rows, (RETURN, 0, 0, 0, 0, 1)], np.int64).reshape(-1)
        outcome = padded_zeros(2, np.int64)
        self._loop = Call(None, native_loop.run_steps, (table, self._workers.shared, outcome), count=0)
        self._loop_block = np.array(resolve(self._loop.words), np.int64)
        self._loop_address = address_of(self._loop_block)
        self._enter = loader.Entry(native_loop.run_steps.address(self._loop.signature))
        self._outcome = outcome.data
        # Arguments that are already C values halve the cost of the usual call.
        enter = ctypes.CFUNCTYPE(None)(ctypes.cast(self._enter, ctypes.c_void_p).value or 0)
        enter.argtypes = None  # type: ignore[assignment]
        self._run_from = {
            at: functools.partial(enter, *map(ctypes.c_void_p.from_param, (self._loop_address, at, _UNLIMITED, 0)))
            for at in range(self._end)
            if at == 0 or self._hosts[at - 1]
        }

    def _chunks(self, call: Call) -> int:
        threads = self._workers.count
        if threads == 1 or (call.count or 0) < 2 or call.cycles < _CYCLES_WORTH_SHARING:
            return 0
        return max(1, min(_MOST_CHUNKS, int(call.cycles / _CYCLES_PER_CHUNK), call.count or 0) // threads)

    def run(self, deadline: float | None = None) -> None:
        """Run to the end. Past `deadline` on the monotonic clock, it stops between steps with a TimeoutError."""
        if self._shares_work and not self._workers.running:
            self._workers.start()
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
            self._budget = min(2 * self._budget, _MOST_BUDGET)

    def run_timed(self) -> Iterator[tuple[Step, int, int]]:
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
