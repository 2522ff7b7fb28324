"""The result of `litejit.profile`."""

from dataclasses import dataclass, field

from .page import page
from .report import Measurements, Span
from .trace import trace_json


@dataclass(frozen=True)
class Profile(Measurements):
    _spans: list[Span] = field(repr=False)

    def trace(self) -> str:
        """One invoke as Trace Event JSON, which Perfetto opens."""
        return trace_json(self, self._spans)

    def html(self) -> str:
        """One self-contained page with the timings and a map of the arena."""
        return page(self, self._spans)
