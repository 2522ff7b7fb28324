"""Marks work that a GPU can do too, without importing anything of CUDA."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from ..jit.steps import Step

Binder = TypeVar("Binder", bound=Callable[..., None])


class Offer(NamedTuple):
    """What some of a node's steps do: `binder(node, *args)` bound them."""

    binder: Callable[..., None]
    args: tuple[Any, ...]
    steps: list[Step]


def portable(binder: Binder) -> Binder:
    """For a function that binds kernels to its first argument. A node that may leave the CPU keeps an `Offer`."""

    @functools.wraps(binder)
    def offering(runner: Any, *args: Any) -> None:
        offers = getattr(runner, "_offers", None)
        if offers is None:
            return binder(runner, *args)
        start = len(runner._steps)
        binder(runner, *args)
        if steps := runner._steps[start:]:
            offers[steps[0]] = Offer(offering, args, steps)

    return cast(Binder, offering)
