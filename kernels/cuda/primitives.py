"""The few operations that differ between a GPU and Numba's simulator. All other device code runs on both."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from numba import cuda
from numba.cuda.core import config

SIMULATED = bool(config.ENABLE_CUDASIM)
if TYPE_CHECKING or SIMULATED:
    from . import _simulated as _chosen
else:
    from . import _on_device as _chosen

Function: TypeAlias = Callable[..., Any]

MOST_THREADS, MOST_BLOCKS = 256, 8192  # Kernels work on any smaller grid whose blocks have a power of two of threads.

device: Callable[[Function], Function] = _chosen.device
barrier, fma, like, product, power = _chosen.barrier, _chosen.fma, _chosen.like, _chosen.product, _chosen.power
to_float16, from_float16, store_vector = _chosen.to_float16, _chosen.from_float16, _chosen.store_vector
wide_product, unary = _chosen.wide_product, _chosen.unary
exp, log, sin, cos, sqrt, trunc = map(unary, ("exp", "log", "sin", "cos", "sqrt", "trunc"))


def kernel(function: Callable[..., None]) -> Any:
    return cuda.jit(function) if SIMULATED else cuda.jit(launch_bounds=MOST_THREADS)(function)


@device
def running_sum(sums: Any, lane: int, lanes: int, count: int) -> None:
    """Leave in shared `sums` the counts of a block's threads up to and with each one. All threads must call it."""
    barrier()  # until all have read the sums of an earlier call
    sums[lane] = count
    distance = 1
    while distance < lanes:
        barrier()
        earlier = sums[lane - distance] if lane >= distance else 0
        barrier()
        sums[lane] += earlier
        distance *= 2
    barrier()
