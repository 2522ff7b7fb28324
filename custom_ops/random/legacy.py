"""Nodes with no option bytes, which were written for TensorFlow Lite's old custom kernels and libstdc++'s engine."""

import hashlib
from collections.abc import Callable

from ...builtin_ops.random.checks import integer_bounds, sized_classes, sized_output
from ...builtin_ops.random.stream import StatefulRandom
from ...jit import View
from ...kernels.random import legacy
from ...opkit import Node, Options

_FLOATS = ("float32", "float64")


class MaybeLegacy(StatefulRandom):
    """Goes before a TensorFlow op among the bases, and takes over when the node is a legacy one."""

    prepare_legacy: Callable[[Node, View], None]

    def init(self, options: Options) -> None:
        self.is_legacy = not options.raw
        super().init(options)
        if self.is_legacy:
            super().reseed(0, 0)

    def reseed(self, key: int, counter: int) -> None:
        super().reseed(key, counter)
        if self.is_legacy:  # engines that start at nearby numbers are correlated
            self.state[0] = int.from_bytes(hashlib.blake2b(self.state.tobytes(), digest_size=8).digest(), "little")

    def prepare(self, node: Node) -> None:
        if self.is_legacy:
            self.prepare_legacy(node, View.of(self.state[:1]))
        else:
            super().prepare(node)


def uniform(node: Node, engine: View) -> None:
    legacy.uniform(node, engine, sized_output(node, node.require(1)[0], _FLOATS))


def normal(node: Node, engine: View) -> None:
    legacy.normal(node, engine, sized_output(node, node.require(1)[0], _FLOATS))


def integers(node: Node, engine: View) -> None:
    shape, *bounds = node.require(3)
    out = sized_output(node, shape, ("int8", "int32", "int64"))
    legacy.integers(node, engine, out, *integer_bounds(node, *bounds))


def multinomial(node: Node, engine: View) -> None:
    logits, count = node.require(2)
    legacy.multinomial(node, engine, *sized_classes(node, logits, count, _FLOATS))
