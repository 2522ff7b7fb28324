"""`litejit inspect`."""

import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from ..units import byte_size, counted
from . import options
from .printing import say, say_json, table

if TYPE_CHECKING:
    from ..inspecting import Inspection
    from ..model_file.bundle import BundleInfo
    from ..model_file.tensors import TensorInfo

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
    _ports("", report.inputs, report.outputs)
    for other in report.signatures:
        if other.subgraph:
            _ports(other.key, other.inputs, other.outputs)
    table(
        ("op", ">version", ">nodes", "supported"),
        ((op.name, op.version, op.nodes, "yes" if op.supported else "NO") for op in report.ops),
    )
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


def _ports(signature: str, inputs: list["TensorInfo"], outputs: list["TensorInfo"]) -> None:
    sides = (("input", inputs), ("output", outputs))
    rows = ((f"{side} {at}", *_tensor_row(each)) for side, tensors in sides for at, each in enumerate(tensors))
    table((signature.lstrip(">"), *_TENSOR_HEADINGS), rows)


def _bundle(bundle: "BundleInfo") -> None:
    title = f"section of the .{bundle.format} {bundle.version}".strip()
    table((title, "role", ">size"), ((each.kind, each.role, byte_size(each.size)) for each in bundle.sections))
    table(("setting", "value"), ((name, textwrap.shorten(str(value), 300)) for name, value in bundle.settings.items()))


def _overview(report: "Inspection") -> None:
    graphs = report.subgraphs
    count = counted(sum(len(graph.nodes) for graph in graphs), "node")
    say(f"{report.model}: {byte_size(report.file_bytes)}, {count} in {counted(len(graphs), 'subgraph')}", "bold")
    types = Counter(each.type + " quantized" * bool(each.quantization) for graph in graphs for each in graph.tensors)
    facts = {
        "Description": report.description,
        "Signatures": ", ".join(each.key for each in report.signatures),
        "Tensors": ", ".join(f"{count} {name}" for name, count in types.most_common()),
        "Constants": byte_size(report.constant_bytes),
        "Arena": f"unknown: {report.problem}",
    }
    if arena := report.arena:
        facts["Arena"] = f"{byte_size(arena.size)} (lower bound {byte_size(arena.lower_bound)})"
        if graphs[0].nodes and not arena.nodes:
            facts["Arena"] = "known only in a run, as the first node's shapes depend on data"
        elif arena.nodes < len(graphs[0].nodes):
            facts["Arena"] += f" for the first {counted(arena.nodes, 'node')}; later shapes are known only in a run"
    for name, text in facts.items():
        if text:
            say(f"{name + ':':13}{text}")
