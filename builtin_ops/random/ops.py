"""The stateful ops that exist as builtins, with TensorFlow's rules, and where LiteRT's builtins differ from those."""

from collections.abc import Callable
from functools import partial

from ...jit import View, ceil_div, round_up
from ...kernels.random import fills
from ...kernels.random.multinomial import multinomial
from ...kernels.random.runner import Runner, Stream
from ...opkit import Node, Options, Trait, define
from ...opkit.node import binder_of
from .checks import BLOCKS_PER_VALUE, FLOATS, LOGITS, sized_classes, sized_output
from .stream import StatefulRandom


class FloatFill(StatefulRandom):
    def __init__(self, sampler: Callable[[Runner, Stream, View], None]) -> None:
        self.sampler = sampler

    def prepare(self, node: Node) -> None:
        (shape,) = node.require(1)
        out = sized_output(node, shape, FLOATS)
        self.sampler(binder_of(node), self.stream, out)
        self.advance(node, self.blocks(node, out))

    def blocks(self, node: Node, out: View) -> int:
        return BLOCKS_PER_VALUE * out.size


class Multinomial(StatefulRandom):
    needs_finite_logit = True

    def prepare(self, node: Node) -> None:
        scores, count = node.require(2)
        out, logits = sized_classes(node, scores, count)
        multinomial(binder_of(node), self.stream, out, logits, self.needs_finite_logit)
        rows, samples = out.shape
        self.advance(node, 2 * BLOCKS_PER_VALUE * rows * (round_up(samples, 4)))


class _Builtin(StatefulRandom):
    def seeds(self, options: Options) -> tuple[int, int]:
        """LiteRT keeps the low 32 bits, signed."""
        seed, seed2 = ((seed + 2**31) % 2**32 - 2**31 for seed in super().seeds(options))
        return seed, seed2


class _BuiltinFill(_Builtin, FloatFill):
    def blocks(self, node: Node, out: View) -> int:
        if node.shared.get("advance_like_tensorflow"):
            return super().blocks(node, out)
        return ceil_div(out.size, fills.per_block(out.dtype))


class _BuiltinMultinomial(_Builtin, Multinomial):
    needs_finite_logit = False  # a model may test for the index that LiteRT gives such a row


OPS = [
    define("RANDOM_UNIFORM", partial(_BuiltinFill, fills.uniform), 1, ", ".join(FLOATS), traits=Trait.RANDOM),
    define("RANDOM_STANDARD_NORMAL", partial(_BuiltinFill, fills.normal), 1, ", ".join(FLOATS), traits=Trait.RANDOM),
    define("MULTINOMIAL", _BuiltinMultinomial, 1, ", ".join(LOGITS), traits=Trait.RANDOM),
]
