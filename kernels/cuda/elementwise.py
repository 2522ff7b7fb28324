"""Applies a formula, or a chain of them, to broadcast operands: one thread for each element."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda

from ...jit import Shape, View
from ..elementwise.loops import Formula, Link
from .elements import conversions
from .formulas import KINDS, twin_of
from .launch import Launch
from .primitives import Function, device, kernel

Sources = tuple[int, ...]


@device
def _broadcast_position(axes: Any, at: int) -> int:
    position = 0
    for inner, size, stride in axes:
        position += at // inner % size * stride
    return position


_POSITIONS = {
    "full": device(lambda _, at: at),
    "scalar": device(lambda _, at: 0),
    "broadcast": _broadcast_position,
}


def _spread(shape: Shape, out: Shape) -> tuple[str, Any]:
    """A key of `_POSITIONS`, and its first argument: each run of axes along which the operand varies."""
    if math.prod(shape) in (1, math.prod(out)):
        return "scalar" if math.prod(shape) == 1 else "full", 0
    runs: list[tuple[int, int, int]] = []
    for back in range(1, len(shape) + 1):
        if (size := shape[-back]) > 1:
            inner, stride = math.prod(out[len(out) - back + 1 :]), math.prod(shape[len(shape) - back + 1 :])
            if runs and runs[-1][0] * runs[-1][1] == inner:
                inner, earlier, stride = runs.pop()
                size *= earlier
            runs.append((inner, size, stride))
    return "broadcast", tuple(runs)


# Numba indexes a tuple of mixed types by constants alone, so these functions grow a tuple one item at a time.


@functools.cache
def _loader(forms: tuple[tuple[str, str], ...]) -> Function:
    *others, (kind, spread) = forms
    (widen, _), position, last = conversions(kind), _POSITIONS[spread], len(others)
    if not others:
        return device(lambda arrays, axes, at: (widen(arrays[0][position(axes[0], at)]),))
    rest = _loader(tuple(others))
    return device(lambda arrays, axes, at: rest(arrays, axes, at) + (widen(arrays[last][position(axes[last], at)]),))


@functools.cache
def _picker(sources: Sources) -> Function:
    last = sources[-1]
    if len(sources) == 1:
        return device(lambda values: (values[last],))
    rest = _picker(sources[:-1])
    return device(lambda values: rest(values) + (values[last],))


def _followed(earlier: Function, twin: Function, pick: Function) -> Function:
    @device
    def followed(given: Any) -> Any:
        values = earlier(given)
        return values + (twin(pick(values)),)

    return followed


@functools.cache
def _mapper(links: tuple[tuple[Function, Sources], ...], forms: tuple[tuple[str, str], ...], result: str) -> Any:
    load, (_, narrow) = _loader(forms), conversions(result)
    compute = device(lambda given: given)
    for twin, sources in links:
        compute = _followed(compute, twin, _picker(sources))

    @kernel
    def elementwise(arrays: Any, axes: Any, parameters: Any, out: Any) -> None:
        for at in range(cuda.grid(1), out.size, cuda.gridsize(1)):
            out[at] = narrow(compute(load(arrays, axes, at) + parameters)[-1])

    return elementwise


def apply(formula: Formula, operands: Sequence[View], parameters: Any, out: View) -> list[Launch] | None:
    """`out = formula(*operands, *parameters)`. None if only the CPU has the formula or a type."""
    links = getattr(formula, "links", None)
    if links is None:
        links, parameters = [Link(formula, tuple(range(len(operands))))], [parameters]
    else:
        (parameters,) = parameters
    numbers, kinds = [number for own in parameters for number in own], [view.dtype.name for view in (*operands, out)]
    if not (set(kinds) <= set(KINDS) and all(isinstance(number, np.number) for number in numbers)):
        return None
    # A kernel's values are the operands, the numbers, and then the results of the links.
    twins, first_number = [], len(operands)
    for link, own in zip(links, parameters):
        if (twin := twin_of(link.formula, kinds[0], kinds[-1])) is None:
            return None
        sources = (source + len(numbers) * (source >= len(operands)) for source in link.sources)
        twins.append((twin, (*sources, *range(first_number, first_number + len(own)))))
        first_number += len(own)
    spreads, axes = zip(*(_spread(view.shape, out.shape) for view in operands))
    mapper = _mapper(tuple(twins), tuple(zip(kinds, spreads)), kinds[-1])
    return [Launch(mapper, out.size, (tuple(view.readonly for view in operands), axes, tuple(numbers), out))]
