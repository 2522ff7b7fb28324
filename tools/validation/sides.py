"""Runs a model on both sides, and compares what they give."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ... import schema
from ...jit import Array
from ..engine import Engine
from ..model_file.graphs import with_callees
from ..peer.client import Peer, PeerFailure
from ..peer.worker import invoke
from .measures import Measure, Tolerance, with_overflows_of
from .report import Difference

Invokes = list[list[Array]]  # the arrays of each invoke

REFERENCE = "BUILTIN_REF"
_OPTIMIZED, _XNNPACK = "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"


def column(invokes: Invokes, position: int) -> list[Array]:
    return [arrays[position] for arrays in invokes]


@dataclass(frozen=True)
class Sides:
    """With `restart`, each invoke gets a new interpreter.

    The peers restart a random stream inside control flow on every invoke, and XNNPACK even on every pass of a loop.
    """

    engine: Engine
    peer: Peer
    tolerance: Tolerance
    restart: bool
    reference: str = REFERENCE  # the peer's kernels that give the expected results
    by_name: bool = False  # only XNNPACK counts, as the others run a decomposition that may be wrong

    def for_nodes(self, model: schema.Model, nodes: Iterable[schema.Operator]) -> "Sides":
        inner = (each for node in nodes for _, each in with_callees(model, node))
        has_attention = any(
            each.name == "STABLEHLO_COMPOSITE" and each.options["name"] == "odml.scaled_dot_product_attention"
            for each in inner
        )
        return replace(self, by_name=has_attention and not self.engine.exact)

    def able_to_prepare(self, content: bytes) -> "Sides":
        """The reference kernels refuse some models that the others run, such as those with blockwise weights."""
        for kernels in self._kernel_sets():
            try:
                self.peer.load(content, kernels)
                self.peer.allocate()
            except PeerFailure as failure:
                if "failed to prepare" in str(failure):
                    continue
                break
            return replace(self, reference=kernels)
        return self

    def ours(self, content: bytes, inputs: Invokes) -> Invokes:
        results = []
        for batch in self._batches(inputs):
            with self.engine.open(content) as interpreter:
                results += [invoke(interpreter, arrays) for arrays in batch]
        return results

    def theirs(self, content: bytes, inputs: Invokes, kernels: str | None = None) -> Invokes:
        results = []
        for batch in self._batches(inputs):
            self.peer.load(content, kernels or self.reference)
            results += [self.peer.invoke(arrays) for arrays in batch]
        return results

    def others(self, content: bytes, inputs: Invokes, nearby: Iterable[Invokes] = ()) -> list[Invokes]:
        """Results that are as good as the reference: of the peer's other kernels, and from `nearby` inputs."""
        runs = [(inputs, each) for each in self._kernel_sets() if each != self.reference]
        found = []
        for given, kernels in [*runs, *((each, self.reference) for each in nearby)]:
            with contextlib.suppress(PeerFailure):
                found.append(self.theirs(content, given, kernels))
        return found

    def compare(
        self,
        content: bytes,
        inputs: Invokes,
        measures: Sequence[Measure],
        actual: Invokes,
        expected: Invokes,
        nearby: Iterable[Invokes] = (),
    ) -> tuple[list[Difference], bool]:
        """The differences, and whether the plain bounds failed, so that the peer's spread was measured."""
        found = compare(measures, actual, expected, self.tolerance, [0] * len(measures))
        if all(each.passed or measure.is_fixed(self.tolerance) for each, measure in zip(found, measures)):
            return found, False
        others = self.others(content, inputs, nearby)
        spreads = spreads_of(measures, others, expected)
        for other in others:
            expected = [list(map(with_overflows_of, *arrays)) for arrays in zip(other, actual, expected)]
        return compare(measures, actual, expected, self.tolerance, spreads), True

    def _kernel_sets(self) -> tuple[str, ...]:
        if self.by_name:
            return (_XNNPACK,)
        return (REFERENCE, _OPTIMIZED) if self.restart else (REFERENCE, _OPTIMIZED, _XNNPACK)

    def _batches(self, inputs: Invokes) -> list[Invokes]:
        return [[arrays] for arrays in inputs] if self.restart else [inputs]


def spreads_of(measures: Sequence[Measure], others: Sequence[Invokes], expected: Invokes) -> list[float]:
    """For each output, how far the other results are from the expected ones."""
    return [
        max((measure.spread(column(other, at), column(expected, at)) for other in others), default=0.0)
        for at, measure in enumerate(measures)
    ]


def compare(
    measures: Sequence[Measure], actual: Invokes, expected: Invokes, tolerance: Tolerance, spreads: Sequence[float]
) -> list[Difference]:
    return [
        measure.compare(column(actual, at), column(expected, at), tolerance, spreads[at])
        for at, measure in enumerate(measures)
    ]
