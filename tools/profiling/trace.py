"""A profile in the Trace Event format."""

import json
from typing import Any

from .report import Measurements, Span


def trace_json(profile: Measurements, spans: list[Span]) -> str:
    place = {"pid": 1, "tid": 1}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "args": {"name": profile.model}, **place},
        {"ph": "M", "name": "thread_name", "args": {"name": "invoke"}, **place},
    ]
    for node, kernel, start, end in spans:
        details = {"node": node.label, "output": node.output, "shapes": node.shapes, "kernel": kernel}
        times = {"ts": start / 1000, "dur": (end - start) / 1000}
        events.append({"ph": "X", "name": node.op, "cat": "node", "args": details, **times, **place})
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})
