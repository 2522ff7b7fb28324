"""STABLEHLO_RNG_BIT_GENERATOR: from a state to the next state and random integers."""

import numpy as np

from ...kernels.random.bit_generator import generate
from ...opkit import Node, Op, Trait, define
from .checks import require_type

_INTEGERS = ("int32", "int64", "uint32", "uint64")
_STATE_SHAPES = {"DEFAULT": [(2,), (3,)], "PHILOX": [(2,), (3,)], "THREEFRY": [(2,)]}


class _BitGenerator(Op):
    def prepare(self, node: Node) -> None:
        (state,) = node.require(1, outputs=2)
        (following, out), algorithm = node.outputs, node.options["algorithm"]
        if algorithm not in _STATE_SHAPES:
            raise ValueError(f"the algorithm is {algorithm!r}; it must be {' or '.join(_STATE_SHAPES)}")
        if state.shape not in _STATE_SHAPES[algorithm]:
            raise ValueError(f"the state {state!r} must be a vector of two words, or of three for Philox")
        state.require_dtype(np.uint64)
        following.require_dtype(np.uint64)
        require_type(out, _INTEGERS)
        following.resize(state.shape)
        generate(node, state.flat.readonly, following.flat, out.flat, algorithm == "THREEFRY")


OPS = [define("STABLEHLO_RNG_BIT_GENERATOR", _BitGenerator, 1, ", ".join(_INTEGERS), traits=Trait.NONE)]
