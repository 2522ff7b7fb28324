"""A kernel with its arguments, before its memory has a place on the device."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...jit import View
from ...jit.memory import Block
from ..random.runner import Stream


class DeviceBlock(Block):
    """A caller's memory on the GPU."""

    __slots__ = ("address",)

    def __init__(self, nbytes: int, address: int) -> None:
        super().__init__(nbytes)
        self.address = address


class FromHost(NamedTuple):
    """An argument that is worked out at each launch, from a few bytes of host memory."""

    function: Callable[..., Any]  # takes the views' arrays
    views: tuple[View, ...]


class Faults(NamedTuple):
    """An argument that arrives as one int32. A kernel fails by storing the number of a message there, from 1."""

    messages: tuple[str, ...]


class Launch(NamedTuple):
    """`args` nests in plain tuples. A view arrives as a flat device array; the kernel fills one that is writable."""

    kernel: Any
    threads: int  # that could be kept busy
    args: tuple[Any, ...]

    def leaves(self, kind: type) -> Iterator[Any]:
        pending = list(self.args)
        while pending:
            if type(item := pending.pop()) is tuple:
                pending += item
            elif isinstance(item, kind):
                yield item


def position_of(stream: Stream) -> FromHost:
    """The key, and the low and high half of the counter. They stay on the host, with the rest of an op's state."""
    return FromHost(lambda key, counter: (key[0], counter[0], counter[1]), (stream.key, stream.counter))


def scratch(size: int, dtype: Any) -> View:
    return View.unplaced((size,), np.dtype(dtype))
