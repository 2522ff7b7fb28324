"""TensorFlow's first stateless ops, which take a seed of two integers."""

from collections.abc import Callable, Sequence

from ...builtin_ops.random.checks import FLOATS, LOGITS, integer_bounds, sized_classes, sized_output
from ...kernels.random import fills
from ...kernels.random.multinomial import multinomial
from ...kernels.random.truncated import truncated_normal
from ...opkit import Definition, Node, Tensor
from .streams import Draw, seeded

_INTEGERS = ("int32", "int64", "uint32", "uint64")


def _fill(name: str, sampler: Callable[..., None], types: Sequence[str] = FLOATS, bounds: int = 0) -> Definition:
    def plan(node: Node, shape: Tensor, *bounds: Tensor) -> Draw:
        return Draw(sampler, (sized_output(node, shape, types), *integer_bounds(node, *bounds)))

    return seeded(name, plan, 1 + bounds, ", ".join(types))


def _multinomial(node: Node, logits: Tensor, count: Tensor) -> Draw:
    return Draw(multinomial, sized_classes(node, logits, count))


OPS = [
    _fill("StatelessRandomUniform", fills.uniform),
    _fill("StatelessRandomNormal", fills.normal),
    _fill("StatelessTruncatedNormal", truncated_normal),
    _fill("StatelessRandomUniformInt", fills.integers, _INTEGERS, bounds=2),
    _fill("StatelessRandomUniformFullInt", fills.bits, _INTEGERS),
    seeded("StatelessMultinomial", _multinomial, 2, ", ".join(LOGITS), position=2),
]
