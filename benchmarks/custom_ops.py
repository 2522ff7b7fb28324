"""What a step costs for a builtin, a user's kernel and a NumPy function, and what an invoke costs around them."""

import functools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import cpu_name

from litejit import Interpreter, Node, custom_op, kernel
from litejit.models import ModelBuilder, Spec

STEPS = 100
SIZES = 1, 16, 1024  # with one element, a step is nearly all overhead


@kernel
def add_kernel(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.size):
        out[i] = x[i] + y[i]


def prepare_add(node: Node) -> None:
    x, y = node.require(2)
    y.require_shape(x.shape)
    node.output.resize(x.shape)
    node.run(add_kernel, x.flat, y.flat, node.output.flat)


def add(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x + y


OPS = [
    custom_op("Kernel", prepare=prepare_add)(add),
    custom_op("Ruled", shape=lambda x, y: x.shape)(add),
    custom_op("Bare")(add),
]


def chain(names: list[str], size: int) -> Callable[[], None]:
    builder, row = ModelBuilder(), Spec([size])
    x, y = builder.input(row), builder.input(row)
    for name in names:
        x = builder.op(name, [x, y], row)
    builder.output(x)
    # Preserving tensors stops builtins from being fused, so that each is a step.
    interpreter = Interpreter(model_content=builder.build(), custom_ops=OPS, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    return interpreter.invoke


def nanoseconds(function: Callable[[], Any]) -> float:
    """The best of many runs that are too short to be interrupted often."""
    function()
    calls = max(1, round(1e-4 / min(timeit.repeat(function, number=1))))
    return min(timeit.repeat(function, number=calls, repeat=300)) / calls * 1e9


def measure(size: int) -> dict[str, float]:
    def step(*names: str) -> float:
        """The time that one more run of these ops adds to an invoke."""
        return (nanoseconds(chain([*names] * (STEPS + 1), size)) - nanoseconds(chain([*names], size))) / STEPS

    x = np.zeros(size, np.float32)
    own_work, native = nanoseconds(functools.partial(add, x, x)), step("Kernel")
    return {
        "invoke() of one builtin": nanoseconds(chain(["ADD"], size)),
        "a step of the builtin ADD": step("ADD"),
        "a step of a user's @kernel": native,
        "the NumPy function's own work": own_work,
        "beyond that, with a shape rule": step("Ruled") - own_work,
        "  and between native steps": step("Ruled", "Kernel") - native - own_work,
        "beyond that, with no shape rule": step("Bare") - own_work,
        "  and between native steps, too": step("Bare", "Kernel") - native - own_work,
    }


def main() -> None:
    columns = [measure(size) for size in SIZES]
    print(cpu_name())
    print(f"{'nanoseconds, by floats added':34}", *(f"{size:8}" for size in SIZES))
    for label in columns[0]:
        print(f"{label:34}", *(f"{column[label]:8.1f}" for column in columns))


if __name__ == "__main__":
    main()
