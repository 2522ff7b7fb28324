"""Finds everything that decides a model's draws, and derives a stream for each from one seed."""

import hashlib
import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from ...builtin_ops.random.stream import StatefulRandom
from ...builtin_ops.resources import AssignVariable, ReadVariable, VarHandle, Variable
from ...jit import Array
from ...kernels.random.monte_carlo import seed_words
from ...opkit import Trait
from ..operation import Operation
from .dataflow import Dataflow, Vertex
from .holders import Holders, NodeHolder

MOST_SAMPLES = 1 << 62
_STATELESS = re.compile(r"(Flex)?(Stateless(?!RandomGet|(If|While|Case)$)|StochasticCast)")


@dataclass(frozen=True)
class RandomNode:
    """`source` says what decides its numbers: its own stream or an earlier node's, a variable, an input or a constant.

    It is `seeded` if another process would draw the same numbers.
    """

    __module__ = "litejit"

    op: str
    subgraph: int
    index: int
    source: Literal["stream", "variable", "input", "constant"]
    seeded: bool


def checked_integer(name: str, value: object, least: int = 0, below: int = 1 << 128) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not least <= (number := operator.index(value)) < below:
        raise ValueError(f"{name} must be at least {least} and below 2**{below.bit_length() - 1}, not {number}")
    return number


def _origin(seed: int, place: str, words: int) -> Array:
    """What `seed_words` makes a place's stream from, for any sample."""
    digest = hashlib.shake_128(f"litejit stream {seed} {place}".encode()).digest(8 * words)
    return np.frombuffer(digest, "<u8").astype(np.uint64)


@dataclass(frozen=True)
class SeedVariable:
    name: str
    variable: Variable
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    @property
    def shift(self) -> int:
        """The words it gets are not negative, so that they mean the same to signed and unsigned arithmetic."""
        return 65 - 8 * self.dtype.itemsize

    def origin(self, seed: int) -> Array:
        return _origin(seed, self.name, math.prod(self.shape))

    def reseed(self, seed: int, sample: int) -> None:
        words = seed_words(self.origin(seed), sample, self.shift)
        self.variable.write(words.astype(self.dtype).reshape(self.shape))
        self.variable.takes_initial_value[0] = False


def _seed_inputs(node: Operation, flow: Dataflow) -> Sequence[Vertex]:
    """Of a sampler with no stream of its own: its seed, its key and counter, or its generator's variable."""
    inputs = flow.inputs(node)
    if node.name.removeprefix("Flex") == "StatefulRandomBinomial":
        return list(flow.reads[node])
    if node.name == "STABLEHLO_RNG_BIT_GENERATOR":
        return inputs[:1]
    if not _STATELESS.match(node.name):
        return []
    if node.name.endswith("StatelessMultinomial"):
        return inputs[2:3]
    return inputs[1 : 3 if inputs[1:] and inputs[1].dtype == np.uint64 else 2]


class Seeds:
    def __init__(self, flow: Dataflow, holders: Holders) -> None:
        self._flow, self._holders = flow, holders
        self.streams = [node for node in flow.nodes if Trait.RANDOM in node.traits]
        self._stateless = {node: slots for node in flow.nodes if (slots := _seed_inputs(node, flow))}
        upstream = flow.upstream(slot for slots in self._stateless.values() for slot in slots)
        self.variables = [each for name in flow.handles if name in upstream and (each := self._seed_variable(name))]

    def _seed_variable(self, name: str) -> SeedVariable | None:
        """One that does more than seed samplers, such as a step count that the model also uses, is not ours to set."""
        flow, op = self._flow, self._flow.handles[name].op
        reached = flow.downstream([name], lambda slot, node: slot in self._stateless.get(cast(Operation, node), ()))
        if not isinstance(op, VarHandle) or any(
            slot in reached for graph in flow.entries for slot in flow.outputs(graph)
        ):
            return None
        users = [node for node in flow.nodes if name in flow.reads[node] | flow.writes[node]]
        values = [slot for node in users if isinstance(node.op, AssignVariable) for slot in flow.inputs(node)[1:]]
        values += [slot for node in users if isinstance(node.op, ReadVariable) for slot in flow.outputs(node)]
        # A file may leave out any shape but a constant's.
        spec = max((slot.spec for slot in values), key=lambda spec: (spec.data is not None, spec.shape), default=None)
        if spec is None or spec.dtype.kind not in "iu":
            return None
        return SeedVariable(name, op.variable, spec.shape, spec.dtype)

    def stream_origin(self, seed: int, node: Operation) -> Array:
        return _origin(seed, self._flow.places[node], 3)

    def reseed_node(self, node: Operation, words: Array) -> None:
        if isinstance(node.op, StatefulRandom):
            node.op.set_state({"stream": words, "seeded": np.array(True)})
        else:
            key, low, high = words.tolist()
            cast(NodeHolder, self._holders.of_node[node]).reseed(key, high << 64 | low)

    def reseed(self, seed: int, sample: int) -> None:
        for node in self.streams:
            self.reseed_node(node, seed_words(self.stream_origin(seed, node), sample))
        for variable in self.variables:
            variable.reseed(seed, sample)

    def describe(self) -> list[RandomNode]:
        streams = set(self.streams)
        return [
            self._describe(node, streams) for node in self._flow.nodes if node in streams or node in self._stateless
        ]

    def _describe(self, node: Operation, streams: set[Operation]) -> RandomNode:
        behind: set[Vertex] = {node} if node in streams else self._flow.upstream(self._stateless[node])
        source: Literal["stream", "variable", "input", "constant"] = "constant"
        if streams & behind:
            source = "stream"
        elif any(name in behind for name in self._flow.handles):
            source = "variable"
        elif any(slot in behind for graph in self._flow.entries for slot in self._flow.inputs(graph)):
            source = "input"
        seeded = all(self._is_seeded(each) for each in streams & behind)
        return RandomNode(node.name, node.subgraph_index, node.index, source, seeded)

    def _is_seeded(self, node: Operation) -> bool:
        if isinstance(node.op, StatefulRandom):
            return node.op.is_seeded
        return cast(NodeHolder, self._holders.of_node[node]).stream is not None
