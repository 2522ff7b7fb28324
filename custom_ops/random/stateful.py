"""TensorFlow's stateful random ops."""

import math
from functools import partial

from ...builtin_ops.random.checks import (
    BLOCKS_PER_VALUE,
    FLOATS,
    INDICES,
    LOGITS,
    integer_bounds,
    require_type,
    sized_output,
)
from ...builtin_ops.random.ops import FloatFill, Multinomial
from ...builtin_ops.random.stream import StatefulRandom
from ...jit import ceil_div
from ...kernels.random import fills
from ...kernels.random.parameterized import Parameters, parameterized_truncated_normal
from ...kernels.random.truncated import truncated_normal
from ...opkit import Node, Trait, define
from ...opkit.node import binder_of
from . import legacy

_SHARED_BATCH = 100  # outputs in a batch, when all have the same parameters


class _IntegerFill(StatefulRandom):
    def prepare(self, node: Node) -> None:
        shape, *bounds = node.require(3)
        out = sized_output(node, shape, INDICES)
        fills.integers(binder_of(node), self.stream, out, *integer_bounds(node, *bounds))
        self.advance(node, BLOCKS_PER_VALUE * out.size)


class _ParameterizedTruncatedNormal(StatefulRandom):
    def prepare(self, node: Node) -> None:
        shape, *parameters = node.require(5)
        out = sized_output(node, shape, FLOATS)
        if not out.shape:
            raise ValueError("the output must have at least one axis")
        batches, length = out.shape[0], math.prod(out.shape[1:])
        for parameter in parameters:
            require_type(parameter, [out.dtype.name])
            if parameter.shape not in ((), (1,), (batches,)):
                raise ValueError(f"{parameter!r} must be a scalar, or a vector of 1 or {batches} values")
        means, stddevs, minvals, maxvals = parameters
        if means.size == stddevs.size == 1 and minvals.ndim == maxvals.ndim == 0:
            batches, length = ceil_div(out.size, _SHARED_BATCH), _SHARED_BATCH
        views = Parameters(*(parameter.flat.readonly for parameter in parameters))
        parameterized_truncated_normal(binder_of(node), self.stream, out, views, length)
        self.advance(node, 500 * batches * (length + 3))


class _Uniform(legacy.MaybeLegacy, FloatFill):
    prepare_legacy = staticmethod(legacy.uniform)


class _Normal(legacy.MaybeLegacy, FloatFill):
    prepare_legacy = staticmethod(legacy.normal)


class _UniformInt(legacy.MaybeLegacy, _IntegerFill):
    prepare_legacy = staticmethod(legacy.integers)


class _Multinomial(legacy.MaybeLegacy, Multinomial):
    prepare_legacy = staticmethod(legacy.multinomial)


_FLOATS = ", ".join(FLOATS)

OPS = [
    define("RandomUniform", partial(_Uniform, fills.uniform), types=_FLOATS, traits=Trait.RANDOM),
    define("RandomStandardNormal", partial(_Normal, fills.normal), types=_FLOATS, traits=Trait.RANDOM),
    define("TruncatedNormal", partial(FloatFill, truncated_normal), types=_FLOATS, traits=Trait.RANDOM),
    define("ParameterizedTruncatedNormal", _ParameterizedTruncatedNormal, types=_FLOATS, traits=Trait.RANDOM),
    define("RandomUniformInt", _UniformInt, types="int32, int64, int8 (legacy)", traits=Trait.RANDOM),
    define("Multinomial", _Multinomial, types=", ".join(LOGITS), traits=Trait.RANDOM),
]
