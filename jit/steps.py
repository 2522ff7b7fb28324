"""The steps that a plan is made of. `owner` says whose step it is, for errors and profiles."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arguments import PART, TupleKind, flatten
from .compiled import Kernel
from .memory import Block, View

_new = tuple.__new__  # half the cost of a named tuple's own


class Offer(NamedTuple):
    """Says what some steps do, so that a GPU can do it instead: `function(binder, *args)` bound `length` of them."""

    function: Callable[..., None]
    args: tuple[Any, ...]
    length: int


class Step:
    __slots__ = ("offer", "owner", "views")

    def __init__(self, owner: Any, views: Sequence[View] = ()) -> None:
        self.owner = owner
        self.views = views  # the memory that must be alive while it runs
        self.offer: Offer | None = None  # for the steps from this one on


class Call(Step):
    """A kernel with its arguments. With a `count` it takes a `Part` of that range first, and threads may share it."""

    __slots__ = ("count", "cycles", "kernel", "places", "relatives", "signature", "words")

    def __init__(self, owner: Any, kernel: Kernel, args: Sequence[Any], count: int | None = None, cycles: float = 0):
        if not isinstance(kernel, Kernel):
            raise TypeError(f"{getattr(kernel, '__name__', kernel)} is not a kernel; decorate it with @kernel")
        self.kernel, self.count, self.cycles = kernel, count, cycles
        self.relatives: Sequence[Kernel] = ()  # that other sizes call in its place, and that are compiled with it
        self.words: list[int] = []
        self.places: list[int] = []  # of the views' offsets among the words
        views: list[View] = []
        kinds = flatten(args, self.words, views, self.places)
        self.signature = TupleKind(None, kinds if count is None else (PART, *kinds))
        self.owner, self.views, self.offer = owner, views, None

    def over(self, owner: Any, blocks: Mapping[Block, Block]) -> "Call":
        """The same call for another owner, with some blocks in the place of others."""
        twin = object.__new__(Call)
        twin.kernel, twin.count, twin.cycles, twin.relatives = self.kernel, self.count, self.cycles, self.relatives
        twin.words, twin.places, twin.signature, twin.owner, twin.offer = (
            self.words,
            self.places,
            self.signature,
            owner,
            None,
        )
        twin.views = [_new(View, (blocks[view[0]],) + view[1:]) if view[0] in blocks else view for view in self.views]
        return twin


class Host(Step):
    """A Python function. The native loop returns to run it, so its exceptions arrive whole."""

    __slots__ = ("function",)

    def __init__(self, owner: Any, function: Callable[[], object], views: Sequence[View] = ()) -> None:
        super().__init__(owner, views)
        self.function = function


class Label(Step):
    __slots__ = ()


class Jump(Step):
    """Go to a label: always, or only when the first byte of `unless` is zero."""

    __slots__ = ("label",)

    def __init__(self, owner: Any, label: Label, unless: View | None = None) -> None:
        super().__init__(owner, () if unless is None else (unless,))
        self.label = label


class Binder:
    """Collects one owner's steps."""

    def __init__(self, owner: Any, threads: int, arena_limit: int) -> None:
        self.owner, self.threads, self._arena_limit = owner, threads, arena_limit
        self.steps: list[Any] = []
        self.scratches: list[View] = []

    def scratch(self, shape: int | Iterable[int], dtype: DTypeLike) -> View:
        sizes = tuple(map(int, shape)) if isinstance(shape, Iterable) else (int(shape),)
        view, limit = View.unplaced(sizes, np.dtype(dtype)), self._arena_limit
        if min(sizes, default=0) < 0 or view.block.nbytes > limit:
            raise ValueError(f"scratch of shape {list(sizes)} is negative or over the limit `arena_bytes` of {limit}")
        self.scratches.append(view)
        return view

    def run(self, kernel: Kernel, *args: Any) -> None:
        self.steps.append(Call(self.owner, kernel, args))

    def run_parallel(self, kernel: Kernel, count: int, *args: Any, cycles: float = np.inf) -> None:
        if count > 0:
            self.steps.append(Call(self.owner, kernel, args, int(count), min(cycles, 1e18)))

    def jump(self, label: Label, unless: View | None = None) -> None:
        self.steps.append(Jump(self.owner, label, unless))
