"""Classes drawn from rows of logits: a team of threads sums each row in float64, and then each sample bisects it."""

import functools
import math
from typing import Any

from numba import cuda
from numpy import float64

from ...jit import View, ceil_div
from ..random.runner import Stream
from . import variates
from .elements import conversions
from .launch import Faults, Launch, position_of, scratch
from .primitives import MOST_THREADS, barrier, device, exp, kernel
from .variates import block_at

_CLASSES_PER_THREAD = 16  # or more, in a row that is too long for a whole block
_NO_FINITE_LOGIT = Faults(("a row of logits has no finite value",))
_uniforms = variates.uniforms("float64")


@functools.cache
def _summer(kind: str) -> Any:
    widen, _ = conversions(kind)

    @device
    def finite(stored: Any) -> Any:
        logit = float64(widen(stored))
        return logit if logit < math.inf else -math.inf

    @kernel
    def sum_weights(logits: Any, classes: int, team: int, sums: Any) -> None:
        """Each member takes a stretch of the row. A class of weight 0 gets exactly the sum of the class before it."""
        shared = cuda.shared.array(MOST_THREADS, float64)
        lane, team, rows = cuda.threadIdx.x, min(team, cuda.blockDim.x), logits.size // classes
        teams, member, share = cuda.blockDim.x // team, lane % team, (classes + team - 1) // team
        for first_row in range(cuda.blockIdx.x * teams, rows, cuda.gridDim.x * teams):
            row = first_row + lane // team
            start = row * classes + member * share
            stop = min(start + share, (row + 1) * classes, logits.size)
            largest = -math.inf
            for at in range(start, stop):
                largest = max(largest, finite(logits[at]))
            shared[lane] = largest
            barrier()
            for other in range(lane - member, lane - member + team):
                largest = max(largest, shared[other])
            barrier()
            total = 0.0
            for at in range(start, stop):
                if largest > -math.inf:
                    total += exp(finite(logits[at]) - largest)
                sums[at] = total
            shared[lane] = total
            barrier()
            before = 0.0
            for other in range(lane - member, lane):
                before += shared[other]
            for at in range(start, stop):
                sums[at] += before
            barrier()

    return sum_weights


@kernel
def _choose(position: Any, sums: Any, classes: int, samples: int, fault: Any, out: Any) -> None:
    for block in range(cuda.grid(1), (out.size + 1) // 2, cuda.gridsize(1)):
        uniforms = _uniforms(block_at(position, block))
        for at in range(2 * block, min(2 * block + 2, out.size)):
            first = at // samples * classes
            total = sums[first + classes - 1]
            target, found, count = uniforms[at & 1] * total, 0, classes
            while count > 1:
                if sums[first + found + (count >> 1) - 1] <= target:
                    found += count >> 1
                count -= count >> 1
            if total == 0:
                found, fault[0] = classes, 1
            out[at] = found


def multinomial(stream: Stream, out: View, logits: View, strict: bool = True) -> list[Launch]:
    (rows, classes), sums = logits.shape, scratch(logits.size, float64)
    team = min(1 << ((classes - 1) // _CLASSES_PER_THREAD).bit_length(), MOST_THREADS)
    fault = _NO_FINITE_LOGIT if strict else scratch(1, "int32")
    return [
        Launch(_summer(logits.dtype.name), rows * team, (logits.readonly, classes, team, sums)),
        Launch(_choose, ceil_div(out.size, 2), (position_of(stream), sums.readonly, classes, out.shape[1], fault, out)),
    ]
