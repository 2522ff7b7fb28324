"""The three ways in which a node names its stream: a seed input, a key and a counter, or seeds in its options.

An op is a function that checks the other inputs, sizes the output and returns a `Draw`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...builtin_ops.random.checks import INDICES, require_type
from ...builtin_ops.random.stream import StatefulRandom
from ...jit import View
from ...kernels.random import philox
from ...kernels.random.runner import Stream
from ...opkit import Definition, Node, Op, Trait, define
from ...opkit.node import binder_of
from .stateless import bind_sampler


class Draw(NamedTuple):
    sampler: Callable[..., None]  # (runner, stream, *views)
    views: tuple[View, ...]
    blocks: int = 0  # that a stateful node then advances by


Planner = Callable[..., Draw]  # (node, *tensors)


class _Seeded(Op):
    def __init__(self, plan: Planner, inputs: int, position: int) -> None:
        self.plan, self.inputs, self.position = plan, inputs, position

    def prepare(self, node: Node) -> None:
        tensors = node.require(self.inputs + 1)
        seed = tensors.pop(self.position)
        require_type(seed, INDICES)
        seed.require_shape([2])
        draw = self.plan(node, *tensors)
        key, counter = node.scratch(1, np.uint64), node.scratch(2, np.uint64)
        node.run(philox.seed_stream, seed, key, counter)
        draw.sampler(binder_of(node), Stream(key.readonly, counter.readonly), *draw.views)


class _Keyed(Op):
    def __init__(self, plan: Planner, inputs: int) -> None:
        self.plan, self.inputs = plan, inputs

    def prepare(self, node: Node) -> None:
        first, key, counter, alg, *others = node.require(self.inputs + 3)
        draw = self.plan(node, first, *others)
        bind_sampler(node, [draw.sampler], key, counter, alg, *draw.views)


class _Stateful(StatefulRandom):
    def __init__(self, plan: Planner, inputs: int) -> None:
        self.plan, self.inputs = plan, inputs

    def prepare(self, node: Node) -> None:
        draw = self.plan(node, *node.require(self.inputs))
        draw.sampler(binder_of(node), self.stream, *draw.views)
        self.advance(node, draw.blocks)


def seeded(name: str, plan: Planner, inputs: int, types: str, position: int = 1) -> Definition:
    """`inputs` does not count the seed, which is at `position`."""
    return define(name, partial(_Seeded, plan, inputs, position), types=types, traits=Trait.NONE)


def keyed(name: str, plan: Planner, inputs: int, types: str) -> Definition:
    """`inputs` does not count the key, the counter and `alg`, which follow the first. There is only Philox."""
    return define(name, partial(_Keyed, plan, inputs), types=types, traits=Trait.NONE)


def stateful(name: str, plan: Planner, inputs: int, types: str) -> Definition:
    return define(name, partial(_Stateful, plan, inputs), types=types, traits=Trait.RANDOM)
