"""Truncated normals whose parameters broadcast along the output's last axes."""

import math

from ...jit import View
from . import batches
from .parameterized import Parameters, parameterized_truncated_normal
from .runner import Runner, Stream


def batched_truncated_normal(runner: Runner, stream: Stream, out: View, *parameters: View) -> None:
    """The stream serves one law after another, so the samples are drawn as [laws, samples] and then transposed."""
    batch = batches.batch_shape(out.shape, parameters)
    if not out.size:
        return
    laws = math.prod(batch)
    samples = out.size // laws
    flat = Parameters(*(batches.one_for_each_law(runner, parameter, batch) for parameter in parameters))
    drawn = out if 1 in (laws, samples) else runner.scratch(out.size, out.dtype)
    parameterized_truncated_normal(runner, stream, drawn, flat, samples)
    if drawn is not out:
        batches.copy_strided(runner, drawn, (1, samples), out.reshape((samples, laws)))
