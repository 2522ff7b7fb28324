"""An interpreter as plain values, for pickle and `copy`. Every release must read every earlier version."""

import dataclasses
from typing import Any

from ...schema import Limits
from ..graph import Graph
from ..runtime import Runtime
from .snapshot import State, from_bytes, to_bytes

VERSION = 1


def portable_ops(definitions: list[Any]) -> list[Any]:
    """The authors' own functions and classes, which pickle by name."""
    return [definition.authored or definition for definition in definitions]


def serialize(runtime: Runtime) -> dict[str, Any]:
    settings, graphs = runtime.settings, runtime.state.flow.entries
    inputs = {str(g.index): {str(s.index): s.array.copy() for s in g.inputs if s.is_placed} for g in graphs}
    return {
        "version": VERSION,
        "name": runtime.name,
        "arguments": {
            "model_content": runtime.content.tobytes(),
            "num_threads": settings.threads,
            "experimental_preserve_all_tensors": settings.preserve,
            "experimental_compress_quantization_zero_points": settings.compress_zero_points,
            "custom_ops": portable_ops(runtime.resolver.users),
            "device": settings.device,
            "time_limit": settings.time_limit,
            "debug": settings.checked,
            "advance_like_tensorflow": settings.shared["advance_like_tensorflow"],
        },
        "reference": settings.reference,
        "default_delegate": settings.default_delegate,
        "precision": settings.precision,
        "limits": dataclasses.asdict(settings.limits),
        "graphs": {
            graph.index: {
                "shapes": graph.given_shapes(),
                "allocated_shapes": graph.given_shapes() if graph.frame.stages else graph.allocated_shapes,
                "is_allocated": bool(graph.frame.stages),
            }
            for graph in graphs
        },
        "inputs": to_bytes(State("", "", inputs)),
        "state": to_bytes(runtime.state.get_state()),
    }


def arguments_in(parts: dict[str, Any]) -> dict[str, Any]:
    """For a new interpreter, apart from its resolver's type."""
    if (version := parts["version"]) != VERSION:
        raise ValueError(f"the pickle has version {version!r}, and this litejit reads up to {VERSION}; upgrade it")
    return {"limits": Limits(**parts["limits"]), "precision": parts.get("precision", "float32"), **parts["arguments"]}


def restore(runtime: Runtime, parts: dict[str, Any]) -> None:
    runtime.name, inputs = parts["name"], from_bytes(parts["inputs"])
    graphs = {runtime.graphs[index]: stored for index, stored in parts["graphs"].items()}
    # An op's state fits the shapes that it was last prepared for, even if an input has been resized since.
    for graph, stored in graphs.items():
        if stored["allocated_shapes"] is not None:
            _resize(graph, stored["allocated_shapes"])
            runtime.allocate(graph)
        if not stored["is_allocated"]:
            graph.unallocate()
        _resize(graph, stored["shapes"])
        for index, values in inputs[str(graph.index)].items():
            slot = graph.frame.slots[int(index)]
            if not slot.is_placed:
                slot.allocate()
            slot.array[...] = values
    runtime.state.set_state(from_bytes(parts["state"]))


def _resize(graph: Graph, shapes: dict[int, tuple[int, ...]]) -> None:
    for index, shape in shapes.items():
        graph.resize(index, shape)
