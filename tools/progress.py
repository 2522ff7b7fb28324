"""One line on standard error that follows a long run."""

import sys
import time

from ..jit.system import ERASE_LINE

_QUIET_SECONDS, _SECONDS_BETWEEN = 1.0, 0.1


class ProgressLine:
    def __init__(self, noun: str, always: bool) -> None:
        self._noun = noun
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._is_wanted = always or self._is_terminal
        self._start = time.monotonic()
        self._due = self._start + (0 if always else _QUIET_SECONDS)
        self._is_shown = False

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if self._is_wanted and (now >= self._due or (self._is_shown and done == total)):
            left = (now - self._start) * (total - done) / done
            text = f"litejit: {done:,} of {total:,} {self._noun} ({100 * done // total}%), {left:.0f} s left"
            print(ERASE_LINE + text if self._is_terminal else f"{text}\n", end="", file=sys.stderr, flush=True)
            self._is_shown = True
            self._due = now + _SECONDS_BETWEEN * (1 if self._is_terminal else 100)  # a log keeps every line

    def clear(self) -> None:
        if self._is_shown and self._is_terminal:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)
