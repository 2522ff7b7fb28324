"""The function behind `litejit compare`."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...interpreter import Interpreter
from ...jit import Array
from ..engine import Engine
from ..inputs.fitting import Reading, Values
from ..inputs.source import GivenInputs, Inputs
from ..model_file.graphs import node_label, randomness
from ..model_file.model import ModelFile, ModelSource
from ..model_file.tensors import real_values, scale_of, stored_values
from ..peer.worker import invoke
from ..progress import ProgressLine
from ..validation.surgery import cut
from .cases import cases_of
from .isolating import Isolation
from .page import page
from .pairing import Flow, is_real, twins_of
from .report import Findings, Layer, decibels, percent
from .scales import misled
from .tally import Tally

_MOST_NOTES = 12
_CLIPPED_INPUT = 0.01
_SUMS = ("ADD", "SUB", "SUM", "MEAN")
_CANCELLED = 1e-10  # of the input's power; what is left is the rounding of floats
_MAGNIFIED = 20  # decibels; a sound layer, such as a softmax, may magnify rounding by less


@dataclass(frozen=True)
class Comparison(Findings):
    def html(self) -> str:
        """One self-contained page with charts and a table of the layers."""
        return page(self)


def compare(
    float_model: ModelSource,
    quantized_model: ModelSource,
    inputs: GivenInputs = None,
    *,
    values: Values | None = None,
    columns: str | Sequence[str] | None = None,
    pixels: tuple[float, float] | None = None,
    rate: int | None = None,
    exact: bool = False,
    progress: bool | Callable[[int, int], object] | None = None,
    custom_ops: Any = (),
    num_threads: int = 1,
    precision: str = "float32",
    seed: int | None = None,
    signature: str | None = None,
) -> Comparison:
    """Run two forms of one model on the same inputs, and measure the error in each layer of the second.

    Inputs are read as `litejit.run` reads them for the second model. A folder stands for each of its files in turn.
    `progress` is True, False or a function of (done, total); by default a long run shows it on a terminal.
    """
    files = ModelFile(float_model, signature), ModelFile(quantized_model, signature)
    reading, notes = Reading(pixels, rate, values, columns, quantizes=False), list[str]()
    with ExitStack() as cleanup:
        runner = _Runner(files, Engine(custom_ops, num_threads, exact=exact, precision=precision), cleanup)
        cases = cases_of(inputs, len(files[1].inputs), notes)
        if progress is None or progress is True:
            cleanup.callback((progress := ProgressLine("inputs", always=bool(progress))).clear)
        for done, case in enumerate(cases, 1):
            source = Inputs(files[1], case, seed, reading)
            notes += [note for note in source.notes if len(cases) == 1 or ": from " not in note]
            with source.blamed():
                runner.add(source.draw())
            if progress:
                progress(done, len(cases))
    notes = list(dict.fromkeys(notes))
    if rest := notes[_MOST_NOTES:]:
        notes[_MOST_NOTES:] = [f"{len(rest)} more notes on single inputs are left out"]
    report = runner.report(len(cases), notes)
    if source.random_names:
        report.warnings.append("the inputs were random, and the ranges were set for real ones; give a folder of those")
    return report


def _matched(ones: list[str], others: list[str]) -> list[int]:
    """For each of the others, its position among the first: by name if the names are the same."""
    return [ones.index(name) for name in others] if sorted(ones) == sorted(others) else list(range(len(others)))


class _Runner:
    def __init__(self, files: tuple[ModelFile, ModelFile], engine: Engine, cleanup: ExitStack) -> None:
        first, second = self._files = files
        self._order = _matched(first.input_names, second.input_names)
        shapes = [[list(tensor.shape) for tensor in file.inputs] for file in files]
        sizes = [math.prod(shape) for shape in shapes[0]]
        if len(sizes) != len(self._order) or [sizes[at] for at in self._order] != list(map(math.prod, shapes[1])):
            raise ValueError(
                f"the models take different inputs: {shapes[0]} in {first.name}, {shapes[1]} in {second.name}"
            )
        self._engine, self._cleanup = engine, cleanup
        self._flows = Flow(first.graph), Flow(second.graph)
        self._whole = [
            self._open(cut(file.model, file.graph.operators, file.graph.inputs, list(flow.producers)))
            for file, flow in zip(files, self._flows)
        ]
        self._tallies: dict[int, Tally] = {}

    def _open(self, content: bytes) -> Interpreter:
        return self._cleanup.enter_context(self._engine.open(content))

    def add(self, arrays: list[Array]) -> None:
        """They are for the second model, and real values among them are not yet quantized."""
        first, second = self._files
        real = [real_values(t, a) if a.dtype == t.dtype else a for t, a in zip(second.inputs, arrays)]
        reordered = [real[self._order.index(at)] for at in range(len(real))]
        shaped = [a.reshape(t.shape) if a.size == math.prod(t.shape) else a for t, a in zip(first.inputs, reordered)]
        given = [list(map(stored_values, first.inputs, shaped)), list(map(stored_values, second.inputs, real))]
        ones, others = (self._real_tensors(side, given[side]) for side in (0, 1))
        if not self._tallies:
            self._pair(ones, others)
        for at, tally in self._tallies.items():
            if (right := ones[self._twins[at]]).size != others[at].size:
                raise ValueError(
                    f"the size of {tally.tensor.name!r} depends on the data, and differs between the models"
                )
            tally.add(right, others[at])
        cuts = self._isolation.inputs(ones, others)
        outputs = [invoke(interpreter, a + b) for interpreter, a, b in zip(self._apart, given, cuts)]
        for at, pair in zip(self._isolation.layers, self._isolation.pairs((outputs[0], outputs[1]), cuts[1])):
            self._tallies[at].add_own(ones[self._twins[at]], *pair)

    def _real_tensors(self, side: int, given: list[Array]) -> dict[int, Array]:
        graph = self._files[side].graph
        arrays = zip([*graph.inputs, *self._flows[side].producers], given + invoke(self._whole[side], given))
        return {at: np.asarray(real_values(graph.tensors[at], array)) for at, array in arrays}

    def _pair(self, ones: dict[int, Array], others: dict[int, Array]) -> None:
        first, second = self._files
        outputs = zip(second.graph.outputs, _matched(first.output_names, second.output_names))
        ports = {at: first.graph.outputs[twin] for at, twin in outputs if twin < len(first.outputs)}
        ports |= {at: first.graph.inputs[twin] for at, twin in zip(second.graph.inputs, self._order)}
        self._twins = twins_of(*self._flows, (ones, others), ports)
        self._isolation = Isolation((first.model, second.model), self._flows, self._twins)
        if not self._isolation.layers:
            raise ValueError(f"no layer of {second.name} could be paired with one of {first.name}")
        self._apart = list(map(self._open, self._isolation.contents))
        self._tallies = {at: Tally(second.graph.tensors[at]) for at in self._isolation.cuts}

    def report(self, count: int, notes: list[str]) -> Comparison:
        (first, second), graph, producers = self._files, self._files[1].graph, self._flows[1].producers
        notes += self._rate_cancelled()
        layers = {at: self._layer(at) for at in self._isolation.layers}
        self._add_magnified(layers)
        warnings = self._add_misled(layers)
        unpaired = [
            node_label(0, number, graph.operators[number])
            for at, number in producers.items()
            if at not in layers and is_real(graph.tensors[at])
        ]
        for name, at in zip(second.input_names, graph.inputs):
            if (tally := self._tallies.get(at)) and tally.noise:
                share = tally.clipped / tally.values
                text = (
                    f"{name}: the input itself has {decibels(tally.ratio(tally.noise))}, with {percent(share)} clipped"
                )
                (warnings if share > _CLIPPED_INPUT else notes).append(text)
        if len(unpaired) > len(layers):
            warnings.append("most layers have no twin, so these may not be two forms of one model")
        if any(map(scale_of, first.graph.tensors)) and not any(t.quantization for t in graph.tensors):
            warnings.append(f"{first.name} is quantized and {second.name} is not; give the float model first")
        if any(randomness(node) == "unseeded" for each in second.model.subgraphs for node in each.operators):
            warnings.append("an unseeded node draws other numbers in each model, which counts as error")
        if any(node.callees for node in graph.operators):
            notes.append("a loop, a branch or a composite counts as one layer")
        at_fault = [each for each in layers.values() if each.caused_by is None and each.lowest_snr < math.inf]
        worst = min(at_fault, key=lambda each: each.lowest_snr, default=None)
        shares = (layers[at].agreement for at in graph.outputs if at in layers)
        agreement = next((share for share in shares if share is not None), None)
        return Comparison(
            first.name, second.name, count, [*layers.values()], worst, agreement, unpaired, warnings, notes
        )

    def _rate_cancelled(self) -> list[str]:
        """A tensor that should be 0, such as the mean of centred values, has no signal. Its input's stands in."""
        flow, tallies, cancelled = self._flows[1], self._tallies, list[int]()
        for at in self._isolation.layers:
            node, tally = flow.node(at), tallies[at]
            sources = [source for source in node.inputs if source in tallies]
            may_cancel = node.name in _SUMS or not tally.signal or set(sources) <= set(cancelled)
            power = min((tallies[source].power for source in sources), default=0)
            if may_cancel and tally.power < _CANCELLED * power:
                tally.signal = power * tally.values
                cancelled.append(at)
        nodes = ", ".join(str(flow.producers[at]) for at in cancelled)
        return [f"these nodes should give only 0, so their ratios are to their inputs: {nodes}"] * bool(nodes)

    def _add_magnified(self, layers: dict[int, Layer]) -> None:
        """A few huge values give a tensor a fine ratio, and steps that wipe out the rest. Its reader shows that."""
        flow = self._flows[1]
        for at, tally in ((at, self._tallies[at]) for at in layers):
            if (source := flow.only_input(at)) is not None and (origin := flow.rounded_in(source)) in layers:
                layer, ratio = layers[origin], tally.ratio(tally.input_noise)
                if scale_of(flow.graph.tensors[origin]) and ratio < min(layer.own_snr - _MAGNIFIED, layer.lowest_snr):
                    layers[origin] = replace(layer, magnified_snr=ratio, magnified_by=flow.producers[at])

    def _add_misled(self, layers: dict[int, Layer]) -> list[str]:
        """Counts their errors against the nodes before them, and returns a warning for each."""
        flow, tallies, warnings = self._flows[1], self._tallies, []
        for at, source in misled(*self._flows, {at: self._twins[at] for at in tallies}, tallies).items():
            reader, origin = layers[at], flow.rounded_in(source)
            warnings.append(
                f"node {reader.index} ({reader.op}) was made for another scale than its input "
                f"{flow.graph.tensors[source].name!r} has"
            )
            if origin in layers:
                layers[at] = replace(reader, caused_by=layers[origin].index)
                if reader.own_snr < layers[origin].lowest_snr:
                    layers[origin] = replace(layers[origin], magnified_snr=reader.own_snr, magnified_by=reader.index)
        return warnings

    def _layer(self, at: int) -> Layer:
        (first, second), tally = self._flows, self._tallies[at]
        return Layer(
            index=second.producers[at],
            op=second.node(at).name,
            name=tally.tensor.name,
            float_index=first.producers.get(self._twins[at]),
            is_output=at in second.graph.outputs,
            snr=tally.ratio(tally.noise),
            own_snr=tally.ratio(tally.own_noise),
            clipped=tally.clipped / (tally.values or 1),
            agreement=tally.agreeing / tally.rows if tally.rows else None,
        )
