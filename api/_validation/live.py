"""Validates against a running peer."""

from dataclasses import replace

from litejit import schema
from litejit._files.writing import PathLike
from litejit._peer.client import Peer, PeerFailure
from litejit._subject.graphs import called_subgraphs, node_label, randomness
from litejit._subject.model import Subject
from litejit._subject.running import Engine
from litejit._subject.units import counted
from litejit._validation.division import Division, foreign_nodes, unseeded_nodes
from litejit._validation.measures import Measure, Tolerance
from litejit._validation.nodes import first_divergence, sampled_difference
from litejit._validation.report import Difference, Divergence, Validation, status_of
from litejit._validation.saved import record
from litejit._validation.sides import Invokes, Sides
from litejit._validation.surgery import cut, fed_inputs, needs_company, seed_called_builtins


class LiveValidation:
    def __init__(self, subject: Subject, engine: Engine, peer: Peer, tolerance: Tolerance, notes: list[str]) -> None:
        self._subject, self._graph, self._notes = subject, subject.graph, notes
        self._model, self._content = subject.model, subject.content
        if seeded := seed_called_builtins(subject.model):
            self._model, self._content = seeded, schema.write(seeded)
            notes.append("unseeded random nodes inside control flow were given seeds, and compared value by value")
        called = [self._model.subgraphs[at] for at in called_subgraphs(self._model, self._graph.operators)]
        restart = any(not n.is_custom and randomness(n) == "seeded" for graph in called for n in graph.operators)
        if restart:
            notes.append("each invoke had a new interpreter, as the peer restarts random streams inside control flow")
        self._sides = Sides(engine, peer, tolerance, restart)
        self._checks: list[Difference] = []
        self._unchecked: list[str] = []
        self._divergence: Divergence | None = None

    def run(self, inputs: Invokes, every_node: bool, save: PathLike | None) -> Validation:
        failure = None
        try:
            self._compare(inputs, every_node, save)
        except PeerFailure as error:
            failure = str(error)
        status = status_of(self._checks, self._divergence)
        if failure and status == "mismatch":
            self._notes.append(f"the peer failed before it could show which node diverges: {failure}")
        return Validation(
            model=self._subject.name,
            reference=self._sides.peer.name,
            invokes=len(inputs),
            status="peer failed" if failure and status != "mismatch" else status,
            checks=self._checks,
            divergence=self._divergence,
            unchecked=self._unchecked,
            peer_failure=failure,
            notes=self._notes,
        )

    def _compare(self, inputs: Invokes, every_node: bool, save: PathLike | None) -> None:
        model, graph, sides = self._model, self._graph, self._sides
        foreign = foreign_nodes(model, self._content, sides.peer)
        sampled = sorted(unseeded_nodes(graph) - set(foreign))
        division = Division(model, {*foreign, *sampled})
        if save and (division.lifted or sides.restart):
            raise ValueError("cannot save the peer's outputs: it lacks an op, or its random numbers would not repeat")
        self._list_unchecked(division, {at: ", ".join(inside) for at, inside in foreign.items()}, sampled)
        taps, whole, shared = division.compared, self._content, self._content
        if division.lifted:
            needed = [at for number in sampled for at in fed_inputs(graph, graph.operators[number])]
            taps = list(dict.fromkeys([*graph.outputs, *division.compared, *division.handed, *needed]))
            whole = cut(model, graph.operators, graph.inputs, taps)
            shared = cut(model, division.nodes, division.inputs, division.compared)
        ours = [dict(zip(taps, arrays)) for arrays in sides.ours(whole, inputs)]
        given = [[*arrays, *(values[at] for at in division.handed)] for arrays, values in zip(inputs, ours)]
        if division.compared:
            measures = [Measure.of(self._name(at), graph, at) for at in division.compared]
            actual, expected = (
                [[values[at] for at in division.compared] for values in ours],
                sides.theirs(shared, given),
            )
            self._checks += sides.compare(shared, given, measures, actual, expected)
            if save:
                record(save, inputs, expected, sides.spreads(shared, given, measures, expected))
                self._notes.append(f"saved the inputs and the peer's outputs in {save}")
            if every_node or not all(check.passed for check in self._checks):
                self._check_nodes(division, given)
        for number in sampled:
            arrays = [ours[0][at] for at in fed_inputs(graph, graph.operators[number])]
            self._checks += filter(None, [sampled_difference(model, number, replace(sides, restart=False), arrays)])

    def _check_nodes(self, division: Division, given: Invokes) -> None:
        self._divergence = first_divergence(self._model, division, self._sides, given)
        if self._divergence:
            return
        skipped = sum(needs_company(self._model, node) for node in division.nodes)
        self._notes.append(
            f"each of {counted(len(division.nodes) - skipped, 'node')} agrees when it is fed the peer's own inputs"
            + f"; {skipped} more use a variable or a table, and cannot run alone" * bool(skipped)
        )
        if not all(check.passed for check in self._checks):
            self._notes.append("so the cause is rounding that builds up (--exact rules that out), or the nodes' fusion")

    def _list_unchecked(self, division: Division, foreign: dict[int, str], sampled: list[int]) -> None:
        for at in sorted(division.lifted - set(sampled)):
            reason = "the peer lacks this op" if at in foreign else "it shares a list or a variable with such a node"
            if foreign.get(at):
                reason = f"the peer lacks an op inside it ({foreign[at]})"
            self._unchecked.append(f"{node_label(0, at, self._graph.operators[at])}: {reason}")
        if division.handed:
            self._notes.append("the peer was given litejit's results for the nodes that it could not run alike")

    def _name(self, index: int) -> str:
        graph = self._graph
        if index in graph.outputs:
            return self._subject.output_names[graph.outputs.index(index)]
        return f"{graph.tensors[index].name or f'tensor {index}'} (inner)"
