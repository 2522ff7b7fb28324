"""Validates against a running peer."""

import math
from dataclasses import replace

from ... import schema
from ...jit import Array
from ...opkit import OpError
from ..engine import Engine
from ..files.writing import PathLike
from ..model_file.graphs import called_subgraphs, node_label, randomness
from ..model_file.model import ModelFile
from ..peer.client import Peer, PeerFailure
from ..units import counted
from .division import Division, foreign_nodes, unseeded_nodes
from .dynamic_range import jittered_models
from .measures import WIDENED, Measure, Tolerance
from .nodes import first_divergence, sampled_difference
from .report import Difference, Divergence, Validation, status_of
from .saved import record
from .sides import REFERENCE, Invokes, Sides, compare, spreads_of
from .surgery import cut, fed_inputs, needs_company, seed_called_builtins


class LiveValidation:
    """`subgraph` says which one of the user's model the model_file is, if it is the body of a loop."""

    def __init__(
        self,
        model_file: ModelFile,
        engine: Engine,
        peer: Peer,
        tolerance: Tolerance,
        notes: list[str],
        subgraph: int = 0,
    ) -> None:
        self._model_file, self._graph, self._notes, self._subgraph = model_file, model_file.graph, notes, subgraph
        self._model, self._content = model_file.model, model_file.content
        if seeded := seed_called_builtins(model_file.model):
            self._model, self._content = seeded, schema.write(seeded)
            notes.append("unseeded random nodes inside control flow were given seeds, and compared value by value")
        called = [self._model.subgraphs[at] for at in called_subgraphs(self._model, self._graph.operators)]
        restart = any(not n.is_custom and randomness(n) == "seeded" for graph in called for n in graph.operators)
        if restart:
            notes.append("each invoke had a new interpreter, as the peer restarts random streams inside control flow")
        self._sides = Sides(engine, peer, tolerance, restart)
        self._checks: list[Difference] = []
        self._compared: set[int] = set()  # tensors
        self._unchecked: list[str] = []
        self._divergence: Divergence | None = None
        self.outputs: Invokes = []  # litejit's

    def run(self, inputs: Invokes, every_node: bool, save: PathLike | None) -> Validation:
        failure = None
        try:
            self._compare(inputs, every_node, save)
        except PeerFailure as error:
            failure = str(error)
        outputs = dict(zip(self._graph.outputs, self._model_file.output_names))
        missed = [f"the output {name}" for at, name in outputs.items() if at not in self._compared and not failure]
        status = status_of(self._checks, not self._compared.isdisjoint(outputs), self._divergence)
        if failure and status == "mismatch":
            self._notes.append(f"the peer failed before it could show which node diverges: {failure}")
        return Validation(
            model=self._model_file.name,
            reference=self._sides.peer.name,
            invokes=len(inputs),
            status="peer failed" if failure and status != "mismatch" else status,
            checks=self._checks,
            divergence=self._divergence,
            unchecked=[*self._unchecked, *missed],
            peer_failure=failure,
            notes=list(dict.fromkeys(self._notes)),
            compared=sum(check.compared for check in self._checks),
        )

    def _compare(self, inputs: Invokes, every_node: bool, save: PathLike | None) -> None:
        model, graph, sides = self._model, self._graph, self._sides
        foreign = foreign_nodes(model, self._content, sides)
        sampled = sorted(unseeded_nodes(graph) - set(foreign))
        division = Division(model, {*foreign, *sampled})
        if save and (division.lifted or sides.restart):
            raise ValueError("cannot save the peer's outputs: it lacks an op, or its random numbers would not repeat")
        loops = [at for at in foreign if _has_loose_body(model, graph.operators[at])]
        self._list_unchecked(division, {at: ", ".join(inside) for at, inside in foreign.items()}, sampled)
        taps, whole, shared = division.compared, self._content, self._content
        if division.lifted:
            needed = [at for number in sampled + loops for at in fed_inputs(graph, graph.operators[number])]
            taps = list(dict.fromkeys([*graph.outputs, *division.compared, *division.handed, *needed]))
            whole = cut(model, graph.operators, graph.inputs, taps)
            shared = cut(model, division.nodes, division.inputs, division.compared)
        ours = [dict(zip(taps, arrays)) for arrays in sides.ours(whole, inputs)]
        self.outputs = [[values[at] for at in graph.outputs] for values in ours]
        given = [[*arrays, *(values[at] for at in division.handed)] for arrays, values in zip(inputs, ours)]
        if division.compared:
            measures = [Measure.of(self._name(at), graph, at) for at in division.compared]
            actual = [[values[at] for at in division.compared] for values in ours]
            sides, expected = sides.for_nodes(model, division.nodes).first_to_run(shared, given)
            self._sides = sides
            if sides.by_name:
                self._notes.append("the peer ran with its default delegate, which knows attention by name")
            elif sides.reference != REFERENCE:
                self._notes.append(
                    f"the peer's reference kernels refuse this model, so it ran with OpResolverType.{sides.reference}"
                )
            self._checks, widened = sides.compare(shared, given, measures, actual, expected)
            self._compared.update(division.compared)
            if widened and all(check.passed for check in self._checks):
                self._notes.append(WIDENED)
            if save:
                record(save, inputs, expected, spreads_of(measures, sides.others(shared, given), expected))
                self._notes.append(f"saved the inputs and the peer's outputs in {save}")
            # The spread can be so wide, as when detections change places, that it proves little by itself.
            if every_node or widened or not all(check.passed for check in self._checks):
                all_agree = self._check_nodes(division, given)
                if all_agree and not all(check.passed for check in self._checks):
                    self._explain(division, shared, given, measures, actual, expected)
        for number in sampled:
            arrays = [ours[0][at] for at in fed_inputs(graph, graph.operators[number])]
            if difference := sampled_difference(model, number, replace(sides, restart=False), arrays):
                self._checks.append(replace(difference, name=self._label(number)))
                self._compared.update(graph.operators[number].outputs)
        for number in loops:
            self._check_first_pass(number, ours, every_node)

    def _check_first_pass(self, number: int, ours: list[dict[int, Array]], every_node: bool) -> None:
        """A loop that the peer cannot run is often most of the model, so its body is validated on its own."""
        node, graphs, sides = self._graph.operators[number], self._model.subgraphs, self._sides
        index = node.options["body_subgraph_index"]
        body = ModelFile(schema.write(schema.Model((graphs[index], *graphs[1:]))))
        inputs = [[each[at] if at in each else self._graph.tensors[at].array() for at in node.inputs] for each in ours]
        inner = LiveValidation(body, sides.engine, sides.peer, sides.tolerance, self._notes, index)
        try:
            inner._compare(inputs, every_node, None)
        except (OpError, PeerFailure) as error:  # a loop may end before a pass that would fail
            self._notes.append(f"the body of {self._label(number)} cannot run on its own: {error}")
            return
        self._notes.append(f"the body of {self._label(number)} was compared on its first pass")
        self._checks += inner._checks
        self._unchecked += inner._unchecked
        self._divergence = self._divergence or inner._divergence

    def _check_nodes(self, division: Division, given: Invokes) -> bool:
        """Whether every node could run alone, and agrees."""
        if divergence := first_divergence(self._model, division, self._sides, given):
            self._divergence = replace(divergence, subgraph=self._subgraph)
            return False
        skipped = sum(needs_company(self._model, node) for node in division.nodes)
        self._notes.append(
            f"each of {counted(len(division.nodes) - skipped, 'node')} agrees when it is fed the peer's own inputs"
            + f"; {skipped} more use a variable or a table, and cannot run alone" * bool(skipped)
        )
        return not skipped

    def _explain(
        self,
        division: Division,
        content: bytes,
        inputs: Invokes,
        measures: list[Measure],
        actual: Invokes,
        expected: Invokes,
    ) -> None:
        """The nodes agree and the outputs do not. It is only rounding if the whole is the sum of those nodes."""
        sides = self._sides
        apart = replace(sides, engine=replace(sides.engine, preserve=True)).ours(content, inputs)
        # Fusing reorders sums. A last bit may then tip an 8-bit level, and that builds up from node to node.
        nearby = () if sides.engine.exact else jittered_models(self._model, division)
        spreads = spreads_of(measures, [sides.theirs(each, inputs) for each in nearby], expected)
        if not all(each.passed for each in compare(measures, actual, apart, Tolerance(), spreads)):
            self._notes.append("litejit's own result changes when its nodes are fused or share memory")
            return
        for at, (check, measure) in enumerate(zip(self._checks, measures)):
            is_overflow = check.unit != "shape" and math.isinf(check.error)
            if not (check.passed or measure.is_fixed(sides.tolerance) or is_overflow):
                self._checks[at] = replace(check, is_rounding=True)
                self._notes.append("so the difference is rounding that builds up from node to node; --exact avoids it")

    def _list_unchecked(self, division: Division, foreign: dict[int, str], sampled: list[int]) -> None:
        for at in sorted(division.lifted - set(sampled)):
            reason = "the peer lacks this op" if at in foreign else "it shares a list or a variable with such a node"
            if foreign.get(at):
                reason = f"the peer lacks an op inside it ({foreign[at]})"
            self._unchecked.append(f"{self._label(at)}: {reason}")
        if division.handed:
            self._notes.append("the peer was given litejit's results for the nodes that it could not run alike")

    def _label(self, number: int) -> str:
        return node_label(self._subgraph, number, self._graph.operators[number])

    def _name(self, index: int) -> str:
        graph = self._graph
        if index in graph.outputs and not self._subgraph:
            return self._model_file.output_names[graph.outputs.index(index)]
        where = f"subgraph {self._subgraph}" if self._subgraph else "inner"
        return f"{graph.tensors[index].name or f'tensor {index}'} ({where})"


def _has_loose_body(model: schema.Model, node: schema.Operator) -> bool:
    """Whether it is a loop whose body can run outside it."""
    return node.name == "WHILE" and not node.is_custom and not needs_company(model, node)
