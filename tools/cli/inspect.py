"""`litejit inspect`."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ..units import byte_size, counted
from . import options
from .printing import say, say_json, table

if TYPE_CHECKING:
    from ..inspecting import Inspection, OpUse
    from ..model_file.bundle import BundleInfo
    from ..model_file.tensors import TensorInfo

_MOST_ROWS = 12  # a longer table of inputs, outputs or ops is summed up
_LINE_WIDTH = 100
_SOURCES = {
    "unseeded": "unseeded: new numbers in every interpreter",
    "stateless": "stateless: its seed is an input",
    "legacy": "legacy: one fixed stream",
}


def inspect(
    model: options.Model,
    tensors: Annotated[bool, typer.Option("--tensors", help="List every tensor.")] = False,
    nodes: Annotated[bool, typer.Option("--nodes", help="List every node.")] = False,
    ir: Annotated[bool, typer.Option("--ir", help="Print only the IR that will be lowered.")] = False,
    device: Annotated[str, typer.Option(help="With cuda, show which nodes would run on a GPU.")] = "cpu",
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
) -> None:
    """Show a model's tensors, ops, random nodes, state and memory.

    Example: litejit inspect model.tflite --tensors
    """
    from ..inspecting import inspect

    report = inspect(model, custom_ops=options.custom_ops(ops), signature=signature, device=device, ir=ir)
    if as_json:
        return say_json(report)
    if ir:
        if report.ir is None:
            raise ValueError(report.problem)
        return print(report.ir)
    _overview(report)
    if report.bundle:
        _bundle(report.bundle)
    _ports("", report.inputs, report.outputs, in_full=tensors)
    for other in report.signatures:
        if other.subgraph:
            _ports(other.key, other.inputs, other.outputs, in_full=tensors)
    _ops(report.ops, in_full=nodes)
    table(("random node", "stream"), ((n.node, _SOURCES.get(n.kind, f"seeds {n.seeds}")) for n in report.random_nodes))
    table(("state", "name"), ((each.kind, each.name) for each in report.state))
    places = (
        (each.node, each.work, byte_size(each.copied_bytes) * bool(each.copied_bytes)) for each in report.placement
    )
    table(("node", "placement", ">size"), places)
    for number, graph in enumerate(report.subgraphs):
        where = f" of subgraph {number}" * bool(number)
        if tensors:
            table((f">tensor{where}", *_TENSOR_HEADINGS), ((each.index, *_tensor_row(each)) for each in graph.tensors))
        if nodes:
            rows = ((node.index, node.op, list(node.inputs), list(node.outputs)) for node in graph.nodes)
            table((f">node{where}", "op", "inputs", "outputs"), rows)
    if report.missing_ops:
        for line in ["", *report.missing_ops.splitlines()]:
            say(line)


_TENSOR_HEADINGS = ("name", "type", "shape", "quantization")


def _tensor_row(tensor: "TensorInfo") -> tuple[object, ...]:
    return tensor.name, tensor.type, list(tensor.shape), tensor.quantization


def _ports(signature: str, inputs: list["TensorInfo"], outputs: list["TensorInfo"], in_full: bool) -> None:
    rows = [*_port_rows("input", inputs, in_full), *_port_rows("output", outputs, in_full)]
    table((signature.lstrip(">"), *_TENSOR_HEADINGS), rows)


def _port_rows(side: str, tensors: list["TensorInfo"], in_full: bool) -> Iterator[tuple[object, ...]]:
    """Among many, those that differ only by the numbers in their names share a row, as a cache's layers do."""
    families: dict[object, list[int]] = {}
    for at, each in enumerate(tensors):
        likeness = _unnumbered(each.name), each.type, each.shape, each.quantization
        families.setdefault(at if in_full or len(tensors) <= _MOST_ROWS else likeness, []).append(at)
    for first, *others in families.values():
        name, *rest = _tensor_row(tensors[first])
        if others:
            yield counted(1 + len(others), side), _unnumbered(tensors[first].name), *rest
        else:
            yield f"{side} {first}", name, *rest


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "*", name)


def _ops(ops: list["OpUse"], in_full: bool) -> None:
    """Those that are not supported always get a row."""
    if len(ops) > _MOST_ROWS and not in_full:
        say()
        _fact("Ops", [f"{op.nodes} {op.name}" + f" v{op.version}" * (op.version > 1) for op in ops if op.supported])
        ops = [op for op in ops if not op.supported]
    table(
        ("op", ">version", ">nodes", "supported"),
        ((op.name, op.version, op.nodes, "yes" if op.supported else "NO") for op in ops),
    )


def _fact(name: str, items: list[str]) -> None:
    """A list goes on in further lines, and breaks only between its items."""
    label, line = name + ":", ""
    for item in filter(None, items):
        if line and len(line) + len(item) > _LINE_WIDTH - 16:
            say(f"{label:13}{line},")
            label = line = ""
        line += ", " * bool(line) + item
    if line:
        say(f"{label:13}{line}")


def _bundle(bundle: "BundleInfo") -> None:
    title = f"section of the .{bundle.format} {bundle.version}".strip()
    table((title, "role", ">size"), ((each.kind, each.role, byte_size(each.size)) for each in bundle.sections))
    table(("setting", "value"), ((name, textwrap.shorten(str(value), 300)) for name, value in bundle.settings.items()))


def _overview(report: "Inspection") -> None:
    graphs = report.subgraphs
    count = counted(sum(len(graph.nodes) for graph in graphs), "node")
    say(f"{report.model}: {byte_size(report.file_bytes)}, {count} in {counted(len(graphs), 'subgraph')}", "bold")
    types = Counter(each.type + " quantized" * bool(each.quantization) for graph in graphs for each in graph.tensors)
    weights = report.quantized_weights
    _fact("Description", [report.description])
    _fact("Signatures", [each.key for each in report.signatures])
    _fact("Tensors", [f"{count} {name}" for name, count in types.most_common()])
    _fact("Constants", [byte_size(report.constant_bytes)])
    _fact("Quantized", [f"{each.tensors} {each.type} {each.scales} ({byte_size(each.bytes)})" for each in weights])
    _fact("Composites", [f"{each.nodes} {each.name}" for each in report.composites])
    _fact("Arena", [_arena(report)])


def _arena(report: "Inspection") -> str:
    arena, nodes = report.arena, report.subgraphs[0].nodes
    if arena is None:
        return f"unknown: {report.problem}"
    if nodes and not arena.nodes:
        return "known only in a run, as the first node's shapes depend on data"
    text = f"{byte_size(arena.size)} (lower bound {byte_size(arena.lower_bound)})"
    if arena.nodes < len(nodes):
        text += f" for the first {counted(arena.nodes, 'node')}; later shapes are known only in a run"
    return text
