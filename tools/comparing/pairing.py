"""Finds the tensor of the first model that each tensor of the second stands for.

Two tensors are twins if the same op makes them from twins, which holds however wrong their values are, or else if
their values are alike, which holds however differently the nodes are fused. Converters rename tensors, so a name is
only the last resort.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.tensors import is_float, scale_of
from ..validation.surgery import is_handle

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "CAST")
_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_PASSAGES = (*_CONVERSIONS, *_RESHAPES)  # they keep the values and their order
_MOVES = (*_RESHAPES, "TRANSPOSE", "MAX_POOL_2D", "PAD", "SLICE", "STRIDED_SLICE", "SPLIT", "GATHER")
_KEEPING_STEPS = (*_CONVERSIONS, *_MOVES)
HANDING_ON = (*_MOVES, "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")  # they never rescale
_ACTIVATIONS = ("RELU", "RELU6", "RELU_N1_TO_1", "TANH")
_ALIKE, _MOST_SAMPLED, _LARGEST = 0.9, 2048, 1e8


class Flow:
    """The tensors of numbers that a graph computes anew in each invoke."""

    def __init__(self, graph: schema.Subgraph) -> None:
        self.graph = graph
        self.producers: dict[int, int] = {}  # node numbers
        live = {*graph.inputs, *(at for at, tensor in enumerate(graph.tensors) if tensor.is_variable)}
        for number, node in enumerate(graph.operators):
            if not node.inputs or live.intersection(node.inputs) or "RANDOM" in node.name.upper():
                numeric = [at for at in node.outputs if at not in live and _holds_numbers(graph.tensors[at])]
                self.producers |= dict.fromkeys(numeric, number)
                live.update(node.outputs)
        self.tensors = [*(at for at in graph.inputs if _holds_numbers(graph.tensors[at])), *self.producers]
        self._tensors = set(self.tensors)

    def node(self, tensor: int) -> schema.Operator:
        return self.graph.operators[self.producers[tensor]]

    def source(self, tensor: int, ops: tuple[str, ...] = _PASSAGES) -> int | None:
        """The tensor that it only converts or reshapes."""
        node = self.node(tensor) if tensor in self.producers else None
        return node.inputs[0] if node and node.name in ops and node.inputs[0] in self._tensors else None

    def origin(self, tensor: int, stops: Mapping[int, int] | None = None) -> int:
        while tensor not in (stops or ()) and (source := self.source(tensor)) is not None:
            tensor = source
        return tensor

    def rounded_in(self, tensor: int) -> int:
        """The tensor that first has its steps. A reshape or a max pool keeps them, and so rounds nothing."""
        while tensor in self.producers and (source := self.only_input(tensor)) is not None:
            before, after = (scale_of(self.graph.tensors[at]) for at in (source, tensor))
            if not (before and after and before[0] == after[0] and self.node(tensor).name in _KEEPING_STEPS):
                break
            tensor = source
        return tensor

    def only_input(self, tensor: int) -> int | None:
        """The one tensor of real values that its node reads, besides constants."""
        found = {at for at in self.node(tensor).inputs if at in self._tensors and is_real(self.graph.tensors[at])}
        return found.pop() if len(found) == 1 else None

    def readers(self) -> dict[int, set[tuple[str, int]]]:
        """The ops that read each tensor, with their counts of computed inputs, which tell a bias from a residual."""
        found: dict[int, set[tuple[str, int]]] = {at: set() for at in self.tensors}
        for node in self.graph.operators:
            for at in (computed := self._tensors.intersection(node.inputs)):
                found[at].add((node.name, len(computed)))
        return found

    def recipes(self, tensor: int, identify: Callable[[int], int]) -> list[Hashable]:
        """How it is made. An activation has a second recipe, as if it were fused into the node before it."""

        def recipe(of: int, activation: str | None = None) -> Hashable:
            node = self.node(of)
            own = "NONE" if node.is_custom else node.options.get("fused_activation_function", "NONE")
            inputs = sorted(identify(at) for at in node.inputs if at in self._tensors)
            return node.name, own if own != "NONE" else activation, node.outputs.index(of), tuple(inputs)

        node = self.node(tensor)
        before = self.origin(node.inputs[0]) if node.name in _ACTIVATIONS else None
        return [recipe(tensor), *([recipe(before, node.name)] if before in self.producers else [])]


def is_real(tensor: schema.Tensor) -> bool:
    return is_float(tensor.dtype) or scale_of(tensor) is not None


def _holds_numbers(tensor: schema.Tensor) -> bool:
    return not is_handle(tensor) and not tensor.dtype.hasobject and tensor.dtype.kind != "c"


class _Likeness:
    """2ab / (aa + bb) for tensors of one size: 1 if they are equal, and about 0 if they are unrelated."""

    def __init__(self, first: Mapping[int, Array], second: Mapping[int, Array]) -> None:
        self.of: dict[int, dict[int, float]] = {at: {} for at in second}
        self.rivals: dict[int, dict[int, float]] = {at: {} for at in first}
        for size in {array.size for array in first.values()} & {array.size for array in second.values()}:
            places = np.random.default_rng(0).choice(size, min(size, _MOST_SAMPLED), replace=False)
            ones, others = ([at for at in side if side[at].size == size] for side in (first, second))
            a, b = (
                np.nan_to_num(np.array([side[at].ravel()[places] for at in tensors], float)).clip(-_LARGEST, _LARGEST)
                for side, tensors in ((first, ones), (second, others))
            )
            powers = (b * b).sum(1)[:, None] + (a * a).sum(1)
            table = (2 * b @ a.T / np.where(powers, powers, 1)).round(9)
            self.of |= {at: dict(zip(ones, row)) for at, row in zip(others, table.tolist())}
            self.rivals |= {at: dict(zip(others, row)) for at, row in zip(ones, table.T.tolist())}


def twins_of(
    first: Flow, second: Flow, values: tuple[Mapping[int, Array], Mapping[int, Array]], ports: Mapping[int, int]
) -> dict[int, int]:
    """From the second's tensors to the first's. `ports` pairs the inputs, and the outputs if nothing else does."""
    likeness = _Likeness({at: values[0][at] for at in first.producers}, {at: values[1][at] for at in second.producers})
    made_by: dict[Hashable, list[int]] = defaultdict(list)
    for at in first.producers:
        for recipe in first.recipes(at, first.origin):
            made_by[recipe].append(at)
    twins = {at: ports[at] for at in second.tensors if at not in second.producers}
    waiting = {at for at in second.producers if second.source(at, _CONVERSIONS) is None}
    taken: set[int] = set()
    readers = first.readers(), second.readers()

    def identify(tensor: int) -> int:
        origin = second.origin(tensor, twins)
        return first.origin(twins[origin]) if origin in twins else -1

    def lead(tensor: int, twin: int) -> float:
        """How much more alike they are than the twin and any tensor that is still to come. Siblings differ in this."""
        return likeness.of[tensor][twin] - max(
            (v for at, v in likeness.rivals[twin].items() if at in waiting), default=0
        )

    for at in second.producers:
        waiting.discard(at)
        free = {twin: value for twin, value in likeness.of[at].items() if twin not in taken}
        built = [twin for recipe in second.recipes(at, identify) for twin in made_by.get(recipe, ()) if twin in free]
        best = max(built, key=lambda twin: free[twin] + min(lead(at, twin), 0), default=None)
        if (source := second.source(at, _CONVERSIONS)) is not None:
            best = twins.get(source) if best is None else best
        elif (alike := max(free, key=free.__getitem__, default=None)) is not None and free[alike] > _ALIKE:
            # The first model may add the bias in a node of its own, unless both go on with the same op.
            is_better = best is None or 4 * (1 - free[alike]) < 1 - free[best]
            is_next = best is not None and bool(readers[0][best] & readers[1][at])
            best = alike if is_better and not is_next and lead(at, alike) >= 0 else best
        if best is None and ports.get(at) in free:
            best = ports[at]
        if best is None and (name := second.graph.tensors[at].name):
            best = next((twin for twin in free if first.graph.tensors[twin].name == name), None)
        if best is not None:
            twins[at] = best
            taken.add(best)
    return twins
