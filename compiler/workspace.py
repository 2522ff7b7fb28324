"""The memory that a graph's plans take turns at: one arena, and a buffer for each tensor outside it."""

import math
from typing import Any

import numpy as np

from ..jit import Array, Shape, padded_zeros, round_up
from ..jit.memory import ALIGNMENT, BYTE

_ARENA = -1
_LITTLE_BYTES, _MOST_IDLE_BYTES = 1 << 18, 1 << 26
_POOL_BYTES, _POOLED_BYTES, _FEW_TENSORS = 1 << 26, range(1 << 17, 1 << 23), 8


class Workspace:
    def __init__(self) -> None:
        self._memory: dict[int, Array] = {}
        self.replacements = 0  # of memory that is worth freeing, which programs from before hold on to
        self._pool = np.empty(0, BYTE)

    def _take(self, name: int, nbytes: int) -> Array:
        memory = self._memory.get(name)
        if memory is None or not nbytes <= memory.size <= 4 * nbytes + _MOST_IDLE_BYTES:
            # Pages that nothing touches cost nothing, and sizes that have grown once tend to grow again.
            size = nbytes if memory is None else nbytes + min(nbytes, _MOST_IDLE_BYTES)
            self.replacements += memory is not None and memory.size > _LITTLE_BYTES
            is_pooled = memory is None and name != _ARENA and size in _POOLED_BYTES and len(self._memory) > _FEW_TENSORS
            self._memory[name] = memory = self._from_pool(size) if is_pooled else padded_zeros(size, BYTE)
        return memory

    def _from_pool(self, size: int) -> Array:
        """malloc writes to part of each block of middle size, and a caller's buffers may leave a hundred unused."""
        if self._pool.size < size:
            self._pool = padded_zeros(_POOL_BYTES, BYTE)
        memory, self._pool = self._pool[:size], self._pool[round_up(size, ALIGNMENT) :]
        return memory

    def arena(self, nbytes: int) -> Array:
        """It may be longer, and it holds what the last plan left."""
        return self._take(_ARENA, nbytes)

    def keep_arena(self, arena: Array | None) -> None:
        """The next plan gets this one, or with None a new one."""
        self._memory[_ARENA] = np.empty(0, BYTE) if arena is None else arena

    def tensor(self, index: int, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Zeros, over the memory that this tensor had last."""
        last = self._memory.get(index)
        memory = self._take(index, nbytes := math.prod(shape) * dtype.itemsize)
        if memory is last:
            memory[:nbytes] = 0
        return np.ndarray(shape, dtype, memory)
