"""Ops that take a batch of parameters: gamma, Poisson, binomial and the stateless truncated normal."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ...builtin_ops.random.checks import BLOCKS_PER_VALUE, FLOATS, INDICES, require_type
from ...kernels.random.batched_normal import batched_truncated_normal
from ...kernels.random.counts import binomial, poisson
from ...kernels.random.gamma import gamma
from ...opkit import Node, Tensor
from .streams import Draw, keyed, seeded, stateful

_NUMBERS = (*FLOATS, *INDICES)


class _Law(NamedTuple):
    sampler: Callable[..., None]
    parameter_types: Sequence[str]
    output_types: Sequence[str] = ()  # none means the parameters' type


def _draw(law: _Law, node: Node, shape: Tensor, *parameters: Tensor, appends: bool = False) -> Draw:
    """A stateful op appends the parameter's shape to `shape`; a stateless one finds it there."""
    require_type(shape, INDICES)
    shape.require_rank(1)
    first, *others = parameters
    require_type(first, law.parameter_types)
    if first.quantization is not None and first.dtype.kind == "i":
        raise ValueError(f"{first!r} is quantized, and must be dequantized first")
    for other in others:
        require_type(other, [first.type.lower()])
    require_type(node.output, law.output_types or [first.type.lower()])
    node.output.resize([*shape.value.tolist(), *(first.shape if appends else ())])
    views = node.output.kernel_view(), *(parameter.kernel_view() for parameter in parameters)
    return Draw(law.sampler, views, BLOCKS_PER_VALUE * node.output.size)


_gamma = partial(_draw, _Law(gamma, FLOATS))
_poisson = partial(_draw, _Law(poisson, _NUMBERS, _NUMBERS))
draw_binomial = partial(_draw, _Law(binomial, FLOATS, _NUMBERS))
_truncated_normal = partial(_draw, _Law(batched_truncated_normal, FLOATS))
_REALS, _COUNTS = ", ".join(FLOATS), ", ".join(_NUMBERS)

OPS = [
    stateful("RandomGamma", partial(_gamma, appends=True), 2, _REALS),
    seeded("StatelessRandomGammaV2", _gamma, 2, _REALS),
    keyed("StatelessRandomGammaV3", _gamma, 2, _REALS),
    stateful("RandomPoisson", partial(_poisson, appends=True), 2, _COUNTS),
    stateful("RandomPoissonV2", partial(_poisson, appends=True), 2, _COUNTS),
    seeded("StatelessRandomPoisson", _poisson, 2, _COUNTS),
    seeded("StatelessRandomBinomial", draw_binomial, 3, _COUNTS),
    seeded("StatelessParameterizedTruncatedNormal", _truncated_normal, 5, _REALS),
]
