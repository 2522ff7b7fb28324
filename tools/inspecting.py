"""Describes a model without running it or compiling anything."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from .. import schema
from ..compiler import arena
from ..interpreter.graph import Graph
from ..interpreter.resolver import Resolver
from ..interpreter.runtime import Runtime
from ..interpreter.unresolved import unresolved_error
from ..ir.printer import outline_text, region_text
from ..opkit import Definition, Node, Op
from ..opkit.settings import Settings
from .model_file.bundle import BundleFile, BundleInfo
from .model_file.graphs import Randomness, node_label, randomness
from .model_file.model import ModelFile, ModelSource
from .model_file.tensors import TensorInfo, describe


@dataclass(frozen=True)
class SignatureInfo:
    key: str
    subgraph: int
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


@dataclass(frozen=True)
class OpUse:
    name: str
    version: int
    nodes: int
    supported: bool


@dataclass(frozen=True)
class CompositeUse:
    name: str
    nodes: int


@dataclass(frozen=True)
class WeightFormat:
    """The quantized constants of one kind. Those that share their bytes count once."""

    type: str
    scales: str  # "by tensor", "by channel" or "in blocks of 32"
    tensors: int
    bytes: int  # without the scales


@dataclass(frozen=True)
class NodeInfo:
    index: int
    op: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class SubgraphInfo:
    name: str
    tensors: list[TensorInfo]
    nodes: list[NodeInfo]


@dataclass(frozen=True)
class RandomNode:
    node: str
    kind: Randomness
    seeds: tuple[int, int] | None


@dataclass(frozen=True)
class State:
    kind: str
    name: str


@dataclass(frozen=True)
class ArenaSize:
    """It covers the first `nodes` of the main subgraph. The shapes of the rest are known only during an invoke."""

    size: int
    lower_bound: int
    nodes: int


@dataclass(frozen=True)
class Placement:
    """A stretch of the plan. A node that is folded, fused into another or a mere view has none."""

    node: str
    work: str  # "cpu", "cuda", "copy to cuda" or "copy to cpu"
    copied_bytes: int = 0


@dataclass(frozen=True)
class Inspection:
    model: str
    file_bytes: int
    constant_bytes: int
    description: str
    metadata: list[str]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    signatures: list[SignatureInfo]
    ops: list[OpUse]
    random_nodes: list[RandomNode]
    state: list[State]
    arena: ArenaSize | None
    problem: str | None  # why there is no arena
    missing_ops: str | None  # what each unsupported op must do, and code to start from
    subgraphs: list[SubgraphInfo]
    placement: list[Placement]  # of the nodes that `arena` covers; empty for the device "cpu"
    ir: str | None = None  # what will be lowered, if that was asked for
    bundle: BundleInfo | None = None  # what the model came in
    composites: tuple[CompositeUse, ...] = ()
    quantized_weights: tuple[WeightFormat, ...] = ()  # the most bytes first


def inspect(
    model: ModelSource, *, custom_ops: Any = (), signature: str | None = None, device: str = "cpu", ir: bool = False
) -> Inspection:
    """Describe a model's tensors, ops, random nodes, state and memory. Unsupported ops are no obstacle.

    Of a `.litertlm` or `.task` bundle, it describes the sections and the main model.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f"device {device!r} is not supported; it must be 'cpu' or 'cuda'")
    bundle = BundleFile.open(model)
    model_file = bundle.main_model(signature) if bundle else ModelFile(model, signature)
    resolver = _LenientResolver(custom_ops)
    graphs = model_file.model.subgraphs
    nodes = [resolver.as_served(node) for graph in graphs for node in graph.operators]
    uses = Counter((node.name, node.version, resolver.has(node)) for node in nodes)
    buffers = {id(each.data): each.data.nbytes for graph in graphs for each in graph.tensors if each.data is not None}
    plan = _plan(model_file.model, resolver, device, ir)
    outputs = map(describe, model_file.outputs, model_file.graph.outputs, model_file.output_names)
    return Inspection(
        model=model_file.name,
        file_bytes=len(model_file.content),
        constant_bytes=sum(buffers.values()),
        description=model_file.model.description,
        metadata=list(model_file.model.metadata),
        inputs=list(map(describe, model_file.inputs, model_file.graph.inputs, model_file.input_names)),
        outputs=[replace(each, shape=each.shape or plan.shapes.get(each.index, ())) for each in outputs],
        signatures=[_signature(each, graphs[each.subgraph]) for each in model_file.model.signatures],
        ops=[OpUse(name, version, count, supported) for (name, version, supported), count in uses.most_common()],
        random_nodes=_random_nodes(model_file.model),
        state=_state(model_file.model),
        arena=plan.arena,
        problem=plan.problem,
        missing_ops=plan.missing_ops,
        placement=plan.placement,
        ir=plan.ir,
        subgraphs=list(map(_subgraph, graphs)),
        bundle=bundle.describe() if bundle else None,
        composites=_composites(model_file.model),
        quantized_weights=_quantized_weights(model_file.model),
    )


def _composites(model: schema.Model) -> tuple[CompositeUse, ...]:
    nodes = (node for graph in model.subgraphs for node in graph.operators if not node.is_custom)
    names = Counter(node.options["name"] or "unnamed" for node in nodes if node.name == "STABLEHLO_COMPOSITE")
    return tuple(CompositeUse(*each) for each in names.most_common())


def _quantized_weights(model: schema.Model) -> tuple[WeightFormat, ...]:
    kinds: dict[tuple[str, str], dict[int, int]] = {}
    for tensor in (each for graph in model.subgraphs for each in graph.tensors):
        if tensor.data is not None and tensor.quantization and (scales := _granularity(tensor.quantization)):
            kinds.setdefault((tensor.type.lower(), scales), {})[id(tensor.data)] = tensor.data.nbytes
    formats = (WeightFormat(*kind, len(sizes), sum(sizes.values())) for kind, sizes in kinds.items())
    return tuple(sorted(formats, key=lambda each: -each.bytes))


def _granularity(quantization: schema.Quantization) -> str | None:
    if block := quantization.block:
        return f"in blocks of {list(block.shape) or block.block_size}"
    return {0: None, 1: "by tensor"}.get(quantization.scales.size, "by channel")


def _signature(signature: schema.Signature, graph: schema.Subgraph) -> SignatureInfo:
    sides = signature.inputs, signature.outputs
    inputs, outputs = ([describe(graph.tensors[at], at, name) for name, at in side.items()] for side in sides)
    return SignatureInfo(signature.key, signature.subgraph, inputs, outputs)


def _subgraph(graph: schema.Subgraph) -> SubgraphInfo:
    nodes = [NodeInfo(at, node.name, node.inputs, node.outputs) for at, node in enumerate(graph.operators)]
    return SubgraphInfo(graph.name, [describe(tensor, at) for at, tensor in enumerate(graph.tensors)], nodes)


def _random_nodes(model: schema.Model) -> list[RandomNode]:
    return [
        RandomNode(
            node_label(number, at, node),
            kind,
            (node.options.get("seed", 0), node.options.get("seed2", 0)) if kind == "seeded" else None,
        )
        for number, graph in enumerate(model.subgraphs)
        for at, node in enumerate(graph.operators)
        if (kind := randomness(node))
    ]


def _state(model: schema.Model) -> list[State]:
    """What one invoke leaves to the next, besides the random streams."""
    found = []
    for graph in model.subgraphs:
        for at, tensor in enumerate(graph.tensors):
            if tensor.is_variable:
                name = f"{tensor.name or f'tensor {at}'} ({tensor.type.lower()} {list(tensor.shape)})"
                found.append(State("variable tensor", name))
        for node in graph.operators:
            if node.name == "VAR_HANDLE":
                found.append(State("resource variable", node.options["shared_name"] or ""))
            elif node.name == "HASHTABLE":
                found.append(State("hash table", str(node.options["table_id"])))
    return list(dict.fromkeys(found))


class _Missing(Op):
    """Stands in for an unsupported op: its tensors keep the file's shapes, and are alive while it would run."""

    def eval(self, node: Node) -> None:
        raise NotImplementedError


class _LenientResolver(Resolver):
    _MISSING = Definition("", _Missing)

    def find(self, node: schema.Operator) -> Definition:
        try:
            return super().find(node) or self._MISSING
        except ValueError:  # a version that is too new
            return self._MISSING

    def has(self, node: schema.Operator) -> bool:
        return self.find(node) is not self._MISSING


@dataclass
class _Plan:
    arena: ArenaSize | None = None
    problem: str | None = None
    missing_ops: str | None = None
    placement: list[Placement] = field(default_factory=list)
    ir: str | None = None
    shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)  # files omit those of a custom op's outputs


def _ir_text(runtime: Runtime, graph: Graph) -> str:
    runtime.allocate(graph)
    (stage,) = graph.frame.stages
    parts = [f"subgraph {graph.index}:", region_text(stage.compiled.region)]
    if stage.end < len(graph.order.nodes):
        parts += ["then, prepared during the invoke:", outline_text(graph.order.outline, stage.end)]
    return "\n".join(parts)


def _plan(model: schema.Model, resolver: Resolver, device: str, with_ir: bool) -> _Plan:
    plan = _Plan()
    try:
        with closing(Runtime(model, resolver, Settings(plan_only=True, device=device))) as runtime:
            if nodes := [node.node for node in runtime.nodes if isinstance(node.op, _Missing)]:
                plan.missing_ops = str(unresolved_error(nodes, resolver))
            runtime.allocate(graph := runtime.graphs[0])
            (stage,) = graph.frame.stages
            layout, outline = stage.compiled.layout, graph.order.outline
            # A loop whose shapes change plans its own memory as it runs.
            waiting = outline.nodes[stage.end - bool(stage.dynamic) :]
            plan.arena = ArenaSize(
                layout.size, arena.lower_bound(layout.requests), waiting[0].node.index if waiting else len(graph.nodes)
            )
            plan.shapes = {slot.index: slot.shape for slot in graph.outputs}
            plan.ir = (
                "\n\n".join(_ir_text(runtime, each) for each in runtime.graphs if each.is_entry) if with_ir else None
            )
            if device == "cuda":
                from ..compiler.cuda.placement import describe_steps

                plan.placement = [Placement(*row) for row in describe_steps(stage.compiled.steps)]
    except (RuntimeError, ValueError, MemoryError) as error:
        plan.problem = str(error)
    return plan
