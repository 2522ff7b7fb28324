"""Timing two functions side by side, on a machine whose speed drifts."""

import platform
import re
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path

_SETTLING_SECONDS = 0.005  # long enough for the other side's worker threads to stop spinning


def _timer(function: Callable[[], object], seconds: float) -> Callable[[], float]:
    """A function that spends about `seconds` on calls, and returns the time of one."""
    function()
    timer, calls = timeit.Timer(function), 1
    while (elapsed := timer.timeit(calls)) < seconds / 4:
        calls *= 4
    calls = max(1, round(calls * seconds / elapsed))

    def measure() -> float:
        time.sleep(_SETTLING_SECONDS)
        function()
        return timer.timeit(calls) / calls

    return measure


def race(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int = 15, seconds: float = 0.02
) -> tuple[float, float, float]:
    """The median seconds of a call of each, over alternating rounds, and the median of the rounds' speed-ups."""
    time_ours, time_theirs = _timer(ours, seconds), _timer(theirs, seconds)
    pairs = [(time_ours(), time_theirs()) for _ in range(rounds)]
    our_times, their_times = zip(*pairs)
    speed_up = statistics.median(their_time / our_time for our_time, their_time in pairs)
    return statistics.median(our_times), statistics.median(their_times), speed_up


def cpu_name() -> str:
    """The CPU's model, and the widest vectors that kernels use on it."""
    from litejit.jit import cpu

    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return f"{model[1] if model else platform.machine()} ({cpu.NAME}, {8 * cpu.VECTOR_BYTES}-bit vectors)"
