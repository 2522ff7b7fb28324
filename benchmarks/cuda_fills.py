"""float32 fills on a GPU, beside a plain fill, CuPy and PyTorch. It exits with 1 if a target is missed."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import cupy
import numpy as np
import torch

from litejit import random
from litejit.jit import View
from litejit.kernels.cuda import driver, fills
from litejit.kernels.cuda.launch import Launch
from litejit.random.arrays import source_of

SEED = 1, 2


def seconds(function: Callable[[], object], calls: int = 20, rounds: int = 9) -> float:
    """The median time of a call, in a run of them that nothing but the function itself holds up."""
    times = []
    for _ in range(rounds + 1):  # the first compiles
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            function()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def planned(sampler: Callable[..., list[Launch]], out: cupy.ndarray) -> Callable[[], None]:
    """The step that an interpreter runs for a node."""
    (launch,) = sampler(source_of(SEED).stream, View.unplaced(out.shape, out.dtype))
    return driver.bind(launch, lambda _: driver.borrow(out.data.ptr, out.nbytes, out))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2**28, help="values in a fill")
    size = parser.parse_args().size
    out, tensor = cupy.empty(size, np.float32), torch.empty(size, device="cuda")
    theirs = cupy.random.default_rng(1)
    work = {
        "plain fill": lambda: tensor.fill_(1.5),
        "uniform, litejit": planned(fills.uniform, out),
        "uniform, litejit.random": lambda: random.stateless_uniform(size, SEED, out=out),
        "uniform, CuPy Generator": lambda: theirs.random(dtype=np.float32, out=out),
        "uniform, CuPy cuRAND": lambda: cupy.random.rand(size, dtype=np.float32),
        "uniform, PyTorch": tensor.uniform_,
        "normal, litejit": planned(fills.normal, out),
        "normal, litejit.random": lambda: random.stateless_normal(size, SEED, out=out),
        "normal, CuPy Generator": lambda: theirs.standard_normal(dtype=np.float32, out=out),
        "normal, CuPy cuRAND": lambda: cupy.random.randn(size, dtype=np.float32),
        "normal, PyTorch": tensor.normal_,
        "truncated normal, litejit": planned(fills.truncated_normal, out),
    }
    print(f"{torch.cuda.get_device_name()}, {size} float32 values")
    times = {}
    for name, function in work.items():
        times[name] = seconds(function)
        print(f"{name:28}{times[name] * 1e3:9.3f} ms{out.nbytes / times[name] / 1e9:9.0f} GB/s")

    ratios = {"uniform, against 80% of a plain fill": times["plain fill"] / 0.8 / times["uniform, litejit"]}
    for law in ("uniform", "normal"):
        best = min(value for name, value in times.items() if name.startswith(law) and "litejit" not in name)
        ratios[f"{law}, against the fastest of CuPy and PyTorch"] = best / times[f"{law}, litejit"]
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.2f}x, {'met' if ratio >= 1 else 'MISSED'}")
    return min(ratios.values()) < 1


if __name__ == "__main__":
    sys.exit(main())
