"""An interpreter as plain values, for pickle and `copy`. Every release must read every earlier version."""

import dataclasses
from typing import Any

from ...schema import Limits
from ..api import Interpreter, OpResolverType
from ..graph import Graph
from .snapshot import State, from_bytes, to_bytes

VERSION = 1
_OWN_ATTRIBUTES = (
    "_compress_zero_points",
    "_content",
    "_control",
    "_graph",
    "_loans",
    "_name",
    "_ports",
    "_runtime",
    "_stages",
)


def portable_ops(definitions: list[Any]) -> list[Any]:
    """The authors' own functions and classes, which pickle by name."""
    return [definition.authored or definition for definition in definitions]


def take_apart(interpreter: Interpreter) -> dict[str, Any]:
    runtime, control = interpreter._runtime, interpreter._control
    settings, graphs = runtime.settings, control.flow.entries
    inputs = {str(g.index): {str(s.index): s.array.copy() for s in g.inputs if s.is_placed} for g in graphs}
    return {
        "version": VERSION,
        "name": interpreter._name,
        "arguments": {
            "model_content": interpreter._content.tobytes(),
            "num_threads": settings.threads,
            "experimental_preserve_all_tensors": settings.preserve,
            "experimental_compress_quantization_zero_points": interpreter._compress_zero_points,
            "custom_ops": portable_ops(runtime._resolver._users),
            "device": settings.device,
            "time_limit": settings.time_limit,
            "debug": settings.checked,
            "advance_like_tensorflow": settings.shared["advance_like_tensorflow"],
        },
        "reference": settings.reference,
        "limits": dataclasses.asdict(settings.limits),
        "graphs": {
            graph.index: {
                "shapes": graph.given_shapes(),
                "allocated_shapes": graph.allocated_shapes,
                "is_allocated": bool(graph.stages),
            }
            for graph in graphs
        },
        "inputs": to_bytes(State("", "", inputs)),
        "state": to_bytes(control.get_state()),
        "attributes": {name: value for name, value in vars(interpreter).items() if name not in _OWN_ATTRIBUTES},
    }


def put_together(interpreter: Interpreter, parts: dict[str, Any]) -> None:
    if (version := parts["version"]) != VERSION:
        raise ValueError(f"the pickle has version {version!r}, and this litejit reads up to {VERSION}; upgrade it")
    Interpreter.__init__(
        interpreter,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF if parts["reference"] else OpResolverType.AUTO,
        limits=Limits(**parts["limits"]),
        **parts["arguments"],
    )
    interpreter._name = parts["name"]
    vars(interpreter).update(parts["attributes"])
    runtime, inputs = interpreter._runtime, from_bytes(parts["inputs"])
    graphs = {runtime.graphs[index]: stored for index, stored in parts["graphs"].items()}
    # An op's state fits the shapes that it was last prepared for, even if an input has been resized since.
    for graph, stored in graphs.items():
        if stored["allocated_shapes"] is not None:
            _resize(graph, stored["allocated_shapes"])
            runtime.allocate(graph)
        if not stored["is_allocated"]:
            graph.stages.clear()
        _resize(graph, stored["shapes"])
        for index, values in inputs[str(graph.index)].items():
            slot = graph.slots[int(index)]
            if not slot.is_placed:
                slot.allocate()
            slot.array[...] = values
    interpreter.set_state(from_bytes(parts["state"]))


def _resize(graph: Graph, shapes: dict[int, tuple[int, ...]]) -> None:
    for index, shape in shapes.items():
        graph.resize_input(graph.slots[index], shape)
