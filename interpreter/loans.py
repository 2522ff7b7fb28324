"""The views that `Interpreter.tensor` hands out."""

import sys

import numpy as np

from ..jit import Array


class Loan:
    """Makes views of a tensor's memory that keep it alive, and tells whether any of them, or a slice of one, lives."""

    __slots__ = ("_root", "_unused", "array", "view")

    def __init__(self, array: Array) -> None:
        self.array = array
        # NumPy traces a view's `base` back to the first array over a foreign buffer, so every slice holds this one.
        self._root = np.frombuffer(array.reshape(-1).view(np.uint8).data, array.dtype)
        self.view = self._root.reshape(array.shape).view
        self._unused = sys.getrefcount(self._root)

    def is_out(self) -> bool:
        return sys.getrefcount(self._root) > self._unused
