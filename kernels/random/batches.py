"""Parameters that broadcast together into a batch of laws. An output is [samples, laws] once it is flattened."""

import math
from collections.abc import Sequence

import numpy as np

from ...jit import Shape, View
from ..movement import strided_copy
from .runner import Runner


def batch_shape(shape: Shape, parameters: Sequence[View]) -> Shape:
    """What the parameters broadcast to. `shape` must end with it."""
    shapes = [parameter.shape for parameter in parameters]
    rank = max(map(len, shapes))
    axes = [set(sizes) - {1} for sizes in zip(*((1,) * (rank - len(each)) + each for each in shapes))]
    if any(len(sizes) > 1 for sizes in axes):
        raise ValueError(f"cannot broadcast parameters of the shapes {', '.join(str(list(each)) for each in shapes)}")
    batch = tuple(min(sizes, default=1) for sizes in axes)
    if batch and shape[-rank:] != batch:
        raise ValueError(f"the shape {list(shape)} must end with the shape of the parameters, {list(batch)}")
    return batch


def copy_strided(runner: Runner, source: View, strides: Sequence[int], target: View) -> None:
    """Fill `target` with the elements that lie these strides apart along its axes."""
    unit, shape = target.dtype.itemsize, target.shape
    axes = [
        strided_copy.Axis(size, unit * stride, unit * math.prod(shape[axis + 1 :]))
        for axis, (size, stride) in enumerate(zip(shape, strides, strict=True))
    ]
    plan = strided_copy.plan(*strided_copy.folded(axes, unit))
    sides = source.retyped(np.uint8).readonly, target.retyped(np.uint8)
    runner.run_parallel(plan.kernel, plan.tiles, *sides, np.zeros(2, np.int64), *plan.args, cycles=target.size)


def one_for_each_law(runner: Runner, parameter: View, batch: Shape) -> View:
    """A flat array with one value, or with one for each law of a batch that is not empty."""
    if parameter.size in (1, math.prod(batch)):
        return parameter.flat.readonly
    shape = (1,) * (len(batch) - len(parameter.shape)) + parameter.shape
    strides = [math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape)]
    spread = runner.scratch(math.prod(batch), parameter.dtype)
    copy_strided(runner, parameter, strides, spread.reshape(batch))
    return spread.readonly
