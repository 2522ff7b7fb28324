"""The time of each gradient over that of the forward op, which does as many multiplications or comparisons.

python benchmarks/gradients.py [THREADS]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import cpu_name, race

from litejit import Interpreter
from litejit.models import Spec, one_op

BATCH = 16
# The op, the images' size and channels, the filter or window, and the stride.
LAYERS = [
    ("Conv2D", 32, 3, (3, 3, 3, 32), 1),
    ("Conv2D", 32, 32, (3, 3, 32, 64), 2),
    ("Conv2D", 16, 64, (3, 3, 64, 64), 1),
    ("Conv2D", 14, 96, (1, 1, 96, 384), 1),
    ("DepthwiseConv2dNative", 28, 96, (3, 3, 96, 1), 1),
    ("MaxPool", 32, 32, (2, 2), 2),
    ("AvgPool", 32, 32, (2, 2), 2),
]


def loaded(name: str, operands: list[Any], options: dict[str, Any], threads: int) -> Callable[[], None]:
    """A tuple is the shape of an input. Filters are inputs too, as they change at each step of training."""
    inputs = [Spec(each) if isinstance(each, tuple) else np.int32(each) for each in operands]
    interpreter = Interpreter(model_content=one_op(name, inputs, Spec(()), options, form="flex"), num_threads=threads)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], np.random.default_rng(0).random(details["shape"], np.float32))
    return interpreter.invoke


def main(threads: int = 1) -> None:
    print(f"{cpu_name()}, batch {BATCH}, threads: {threads}")
    for name, size, channels, window, stride in LAYERS:
        x, options = (BATCH, size, size, channels), {"strides": [1, stride, stride, 1], "padding": "SAME"}
        y = (BATCH, size // stride, size // stride, window[-1] if name == "Conv2D" else channels)
        gradients: dict[str, list[Any]]
        if name.endswith("Pool"):
            options["ksize"] = [1, *window, 1]
            operands, gradients = [x], {"Grad": [x, y, y] if name == "MaxPool" else [list(x), y]}
        else:
            operands = [x, window]
            gradients = {"BackpropInput": [list(x), window, y], "BackpropFilter": [x, list(window), y]}
        forward = loaded(name, operands, options, threads)
        for suffix, given in gradients.items():
            _, seconds, ratio = race(forward, loaded(name + suffix, given, options, threads))
            print(f"{name + suffix:36} {x[1:]!s:13} {window!s:16} /{stride} {seconds * 1e6:7.0f} µs {ratio:5.2f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
