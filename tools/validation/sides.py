"""Runs a model on both sides, and compares what they give."""

import contextlib
import re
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
_NO_SUCH_OP = re.compile(r"unresolved \w+ op|Didn't find op|(Select|Regular) TensorFlow op|code out of range")
_NODE_FAILED = re.compile("failed to (prepare|invoke)")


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

    def peer_lacks_an_op(self, content: bytes) -> bool:
        """Some ops, such as `moe`, run only in XNNPACK. An `exact` run has no use for that."""
        if not _NO_SUCH_OP.search(self._refusal(content, REFERENCE)):
            return False
        return self.engine.exact or self.restart or bool(self._refusal(content, _XNNPACK))

    def _refusal(self, content: bytes, kernels: str) -> str:
        try:
            self.peer.load(content, kernels)
            self.peer.allocate()
        except PeerFailure as failure:
            return str(failure)
        return ""

    def first_to_run(self, content: bytes, inputs: Invokes) -> tuple["Sides", Invokes]:
        """With the first kernels that run the model, and their results. The reference ones refuse some models."""
        failures = []
        for kernels in self._kernel_sets():
            try:
                return replace(self, reference=kernels), self.theirs(content, inputs, kernels)
            except PeerFailure as failure:
                failures.append(failure)
                if not (_NODE_FAILED.search(str(failure)) or _NO_SUCH_OP.search(str(failure))):
                    break
        raise failures[0]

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
