"""Marks work that a GPU can do too, without importing anything of CUDA."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..jit.steps import Binder, Offer

Function = TypeVar("Function", bound=Callable[..., None])


def portable(function: Function) -> Function:
    """For a function that binds kernels to its first argument. If that is a `Binder`, the steps carry an `Offer`."""

    @functools.wraps(function)
    def offering(runner: Any, *args: Any) -> None:
        if not isinstance(runner, Binder):
            return function(runner, *args)
        start = len(runner.steps)
        function(runner, *args)
        if length := len(runner.steps) - start:
            runner.steps[start].offer = Offer(offering, args, length)

    return cast(Function, offering)
