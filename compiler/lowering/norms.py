"""Lowers layer norm and RMS norm."""

import numpy as np

from ...ir import Norm
from ...jit import LANES
from ...kernels.reductions.layer_norm import Terms, norm_kernel
from ...kernels.reductions.rows import lay_out
from .builder import Builder


def lower_norm(builder: Builder, work: Norm) -> None:
    x = work.x
    layout, _ = lay_out(x.size // work.length, work.length, x.dtype.itemsize)
    scales, offsets = work.scales and work.scales.flat, work.offsets and work.offsets.flat
    terms = Terms(np.float32(work.length), np.float32(work.epsilon), np.float32(work.gain), scales, offsets)
    work.output.view.may_overwrite([x.view] if x.is_temporary else [])
    arguments = x.flat, work.output.target, work.plain and work.plain.target, layout, terms
    builder.run_parallel(norm_kernel(work.centres), layout.blocks, *arguments, cycles=4 * x.size / LANES)
