"""TensorFlow's stateless V2 ops, whose key and counter are inputs."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...builtin_ops.random.checks import FLOATS, INDICES, integer_bounds, require_type, sized_output
from ...jit import View
from ...jit.steps import Label
from ...kernels.random import algorithms, fills, philox, threefry_fills
from ...kernels.random.runner import Stream
from ...kernels.random.stochastic_cast import stochastic_cast
from ...kernels.random.truncated import truncated_normal
from ...opkit import Definition, Node, Op, Output, Tensor, Trait, define
from ...opkit.node import binder_of

Samplers = Sequence[Callable[..., None]]  # for Philox, and for ThreeFry if the op has it

_INTEGERS = ("int32", "int64", "uint32", "uint64")
_CAST_TYPES = ("int8", "int16", "int32")


def bind_sampler(node: Node, samplers: Samplers, key: Tensor, counter: Tensor, alg: Tensor, *args: View) -> None:
    """Bind the sampler that `alg` names. If `alg` is fed, bind them all, and let the plan jump over the others."""
    key.require_dtype(np.uint64)
    key.require_shape([1])
    counter.require_dtype(np.uint64)
    if counter.ndim != 1 or not counter.size:
        raise ValueError(f"the counter {counter!r} must be a vector of two words, or of one for ThreeFry")
    alg.require_dtype(np.int32)
    alg.require_rank(0)
    stream, has_threefry = Stream(key.flat.readonly, counter.flat.readonly), len(samplers) > 1
    binder = binder_of(node)
    if alg.is_constant:
        return samplers[algorithms.is_threefry(int(alg.value), counter.size, has_threefry)](binder, stream, *args)
    flags = node.scratch(2, np.bool_)
    node.run(algorithms.choose, alg.flat, counter.size, has_threefry, flags)
    for index, sampler in enumerate(samplers):
        end = Label(node)
        binder.jump(end, unless=flags.window(index, 1))
        sampler(binder, stream, *args)
        binder.steps.append(end)


class _Fill(Op):
    def __init__(self, samplers: Samplers, types: Sequence[str], bounds: int) -> None:
        self.samplers, self.types, self.bounds = samplers, types, bounds

    def prepare(self, node: Node) -> None:
        shape, key, counter, alg, *bounds = node.require(4 + self.bounds)
        out = sized_output(node, shape, self.types)
        bind_sampler(node, self.samplers, key, counter, alg, out, *integer_bounds(node, *bounds))


class _StochasticCast(Op):
    def prepare(self, node: Node) -> None:
        x, key, counter, alg = node.require(4)
        require_type(x, FLOATS)
        require_type(node.output, _CAST_TYPES)
        node.output.resize(x.shape)
        bind_sampler(node, [stochastic_cast], key, counter, alg, node.output.flat, x.flat.readonly)


def _give_alg(alg: Output) -> None:
    alg.require_dtype(np.int32)
    alg.set_constant(algorithms.PHILOX)


def _get_alg(node: Node) -> None:
    node.require(0)
    _give_alg(node.output)


def _get_key_counter(node: Node, outputs: int = 2) -> None:
    (seed,) = node.require(1, outputs=outputs)
    require_type(seed, INDICES)
    seed.require_shape([2])
    key, counter = node.outputs[:2]
    for size, output in enumerate((key, counter), 1):
        output.require_dtype(np.uint64)
        output.resize([size])
    node.run(philox.seed_stream, seed, key, counter)


def _get_key_counter_alg(node: Node) -> None:
    _get_key_counter(node, outputs=3)
    _give_alg(node.outputs[2])


def _fill(name: str, samplers: Samplers, types: Sequence[str] = FLOATS, bounds: int = 0) -> Definition:
    return define(name, partial(_Fill, samplers, types, bounds), types=", ".join(types), traits=Trait.NONE)


OPS = [
    _fill("StatelessRandomUniformV2", (fills.uniform, threefry_fills.uniform)),
    _fill("StatelessRandomNormalV2", (fills.normal, threefry_fills.normal)),
    _fill("StatelessTruncatedNormalV2", (truncated_normal, threefry_fills.truncated_normal)),
    _fill("StatelessRandomUniformIntV2", (fills.integers, threefry_fills.integers), _INTEGERS, bounds=2),
    _fill("StatelessRandomUniformFullIntV2", (fills.bits, threefry_fills.bits), _INTEGERS),
    define(
        "StochasticCastToInt",
        _StochasticCast,
        types=f"{', '.join(FLOATS)} to {', '.join(_CAST_TYPES)}",
        traits=Trait.NONE,
    ),
    define("StatelessRandomGetAlg", _get_alg, types="int32"),
    define("StatelessRandomGetKeyCounter", _get_key_counter, types=", ".join(INDICES)),
    define("StatelessRandomGetKeyCounterAlg", _get_key_counter_alg, types=", ".join(INDICES)),
]
