"""What every stateful random op has: a stream that is seeded once, in Init, and that the plan itself advances."""

import os
import weakref
from collections.abc import Mapping

import numpy as np

from ...jit import Array, View, padded_zeros
from ...jit.system import at_fork
from ...kernels.random import philox
from ...kernels.random.runner import Stream
from ...opkit import Node, Op, Options

_WORD = 1 << 64

_unseeded: weakref.WeakSet["StatefulRandom"] = weakref.WeakSet()


def _part_from_parent() -> None:
    for op in _unseeded:
        op.draw_entropy()


at_fork(after_in_child=_part_from_parent)


class StatefulRandom(Op):
    """Its state is three uint64 words: the key, and the low and high half of the counter."""

    def init(self, options: Options) -> None:
        self.state = padded_zeros(3, np.uint64)
        seed, seed2 = self.seeds(options)
        if seed or seed2:
            self.reseed(seed, seed2 << 64)
        else:
            self.draw_entropy()
            _unseeded.add(self)

    def seeds(self, options: Options) -> tuple[int, int]:
        seed, seed2 = options.get("seed", 0), options.get("seed2", 0)
        if not (isinstance(seed, int) and isinstance(seed2, int)):
            raise ValueError(f"the seeds must be integers, not {type(seed).__name__} and {type(seed2).__name__}")
        return seed, seed2

    @property
    def is_seeded(self) -> bool:
        """Whether the file's seeds or `reseed` decide the numbers."""
        return self not in _unseeded

    def reseed(self, key: int, counter: int) -> None:
        """Go to a place in a stream. The key is taken modulo 2^64, and the counter modulo 2^128."""
        self.state[:] = np.array([key % _WORD, counter % _WORD, counter // _WORD % _WORD], np.uint64)
        _unseeded.discard(self)

    def draw_entropy(self) -> None:
        self.state[:] = np.frombuffer(os.urandom(self.state.nbytes), np.uint64)

    def get_state(self) -> Mapping[str, Array]:
        return {"stream": self.state.copy(), "seeded": np.array(self.is_seeded)}

    def set_state(self, state: Mapping[str, Array]) -> None:
        words = np.asarray(state.get("stream"))
        if (words.dtype, words.shape) != (self.state.dtype, self.state.shape):
            raise ValueError("the state of a random op must have a 'stream' of three uint64 words")
        self.state[:] = words
        (_unseeded.discard if state.get("seeded", self.is_seeded) else _unseeded.add)(self)

    @property
    def stream(self) -> Stream:
        words = View.of(self.state).readonly
        return Stream(words.window(0, 1), words.window(1, 2))

    def advance(self, node: Node, blocks: int) -> None:
        """Move the counter on every invoke. Bind this after the sampler."""
        node.run(philox.skip, self.state[1:], np.uint64(blocks))
