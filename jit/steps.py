"""The steps that a plan is made of. `owner` says whose step it is, for errors and profiles."""

from collections.abc import Callable, Sequence
from typing import Any

from .arguments import PART, TupleKind, flatten
from .compiled import Kernel
from .memory import View


class Step:
    __slots__ = ("owner", "views")

    def __init__(self, owner: Any, views: Sequence[View] = ()) -> None:
        self.owner = owner
        self.views = views  # the memory that must be alive while it runs


class Call(Step):
    """A kernel with its arguments. With a `count` it takes a `Part` of that range first, and threads may share it."""

    __slots__ = ("count", "cycles", "kernel", "signature", "words")

    def __init__(self, owner: Any, kernel: Kernel, args: Sequence[Any], count: int | None = None, cycles: float = 0):
        if not isinstance(kernel, Kernel):
            raise TypeError(f"{getattr(kernel, '__name__', kernel)} is not a kernel; decorate it with @kernel")
        self.kernel, self.count, self.cycles = kernel, count, cycles
        self.words: list[int | View] = []
        kinds = [flatten(argument, self.words) for argument in args]
        self.signature = TupleKind(None, (*kinds,) if count is None else (PART, *kinds))
        super().__init__(owner, [word for word in self.words if isinstance(word, View)])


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
