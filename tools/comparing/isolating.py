"""Runs every layer of both models on the same inputs, so that none inherits an error.

Those inputs are the first model's tensors, rounded as the second model would store them.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ... import schema
from ...jit import Array
from ..model_file.tensors import real_values, stored_values
from ..validation.surgery import cut
from .pairing import Flow, is_real


class Isolation:
    """Each of `contents` takes its model's inputs and then the tensors of `cuts`, and gives the layers' outputs."""

    def __init__(
        self, models: tuple[schema.Model, schema.Model], flows: tuple[Flow, Flow], twins: Mapping[int, int]
    ) -> None:
        first, second = self._first, self._second = flows
        self._twins = twins = {
            at: twin
            for at, twin in twins.items()
            if is_real(second.graph.tensors[at]) and is_real(first.graph.tensors[twin])
        }
        self.cuts = list(twins)
        self.layers = [at for at in twins if at in second.producers]
        # A tensor may be stored in several ways. A node of the first model gets the one that its partner reads.
        usual = {twin: at for at, twin in twins.items()}
        read = {
            (first.producers[twins[at]], twins[source]): source
            for at in self.layers
            if self._converted(at) is None and twins[at] in first.producers
            for source in second.node(at).inputs
            if source in twins
        }
        self.contents = (
            _rewired(models[0], twins, lambda number, at: read.get((number, at), usual.get(at)), self.layers),
            _rewired(models[1], {at: at for at in twins}, lambda _, at: at if at in twins else None, self.layers),
        )

    def _converted(self, at: int) -> int | None:
        """The tensor that it stores in another way, if the first model has no such step."""
        source = self._second.source(at)
        return source if source is not None and self._twins.get(source) == self._twins[at] else None

    def inputs(self, first: Mapping[int, Array], second: Mapping[int, Array]) -> tuple[list[Array], list[Array]]:
        """For `cuts`, from each model's real values."""
        ones, others = self._first.graph.tensors, self._second.graph.tensors
        stored: dict[int, Array] = {}
        rounded: dict[int, Array] = {}
        for at, twin in self._twins.items():
            source = self._converted(at)
            stored[at] = stored_values(
                others[at], (first[twin] if source is None else rounded[source]).reshape(second[at].shape)
            )
            rounded[at] = real_values(others[at], stored[at])
        given = [stored_values(ones[twin], rounded[at].reshape(first[twin].shape)) for at, twin in self._twins.items()]
        return given, list(stored.values())

    def pairs(self, outputs: tuple[list[Array], list[Array]], given: list[Array]) -> list[tuple[Array, Array]]:
        """For `layers`, the real values that each should have given and gave. `given` are the second's `inputs`."""
        ones, others, fed = self._first.graph.tensors, self._second.graph.tensors, dict(zip(self.cuts, given))
        found = []
        for at, wanted, got in zip(self.layers, *outputs):
            source = self._converted(at)
            right = (
                real_values(ones[self._twins[at]], wanted)
                if source is None
                else real_values(others[source], fed[source])
            )
            found.append((right, real_values(others[at], got)))
        return found


def _rewired(
    model: schema.Model, own: Mapping[int, int], cut_for: Callable[[int, int], int | None], layers: list[int]
) -> bytes:
    """`own` gives this model's tensor for each cut. `cut_for(node, tensor)` is the cut that the node reads instead."""
    graph = model.subgraphs[0]
    copies = {at: len(graph.tensors) + number for number, at in enumerate(own)}

    def rewired(number: int, node: schema.Operator) -> schema.Operator:
        cuts = [cut_for(number, at) for at in node.inputs]
        return replace(node, inputs=tuple(at if new is None else copies[new] for at, new in zip(node.inputs, cuts)))

    wider = replace(graph, tensors=(*graph.tensors, *(graph.tensors[at] for at in own.values())))
    nodes = [rewired(*each) for each in enumerate(graph.operators)]
    model = replace(model, subgraphs=(wider, *model.subgraphs[1:]))
    return cut(model, nodes, [*graph.inputs, *copies.values()], [own[at] for at in layers])
