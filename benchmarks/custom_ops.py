"""Formulas and plain loops against the builtins, and what a step costs for each kind of op."""

import functools
import math
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import cpu_name

from litejit import Interpreter, Node, Part, custom_op, kernel
from litejit.models import ModelBuilder, Spec, one_op

STEPS = 100
SIZES = 1, 16, 1024  # with one element, a step is nearly all overhead
FLOATS, ROUNDS = 65_536, 1000
BUILTINS = {"exp": "EXP", "log": "LOG", "tanh": "TANH", "erf": "FlexErf", "sin": "SIN", "cos": "COS"}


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


def plain_loop(function: Callable[[float], float]) -> Any:
    @kernel
    def loop(part: Part, x: np.ndarray, out: np.ndarray) -> None:
        for i in range(part.start, part.stop):
            out[i] = function(x[i])

    def prepare(node: Node) -> None:
        node.run_parallel(loop, node.output.size, node.inputs[0], node.output)

    return custom_op("Mine", prepare=prepare)(np.vectorize(function, [np.float32]))


def race_builtin(op: Any, builtin: str) -> tuple[float, float]:
    """The best microseconds of an invoke of each, over alternating rounds on one thread."""
    invokes = []
    for name in ("Mine", builtin):
        model = one_op(name, [Spec([FLOATS])], Spec([FLOATS]))
        interpreter = Interpreter(model_content=model, custom_ops=[op], num_threads=1)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.random.default_rng(0).uniform(0.01, 5, FLOATS).astype(np.float32))
        invokes.append(interpreter.invoke)
    ours, theirs = zip(*([timeit.timeit(invoke, number=1) for invoke in invokes] for _ in range(ROUNDS)))
    return min(ours) * 1e6, min(theirs) * 1e6


def main() -> None:
    swish = custom_op("Mine", elementwise=True)(lambda x: x / (1 + np.exp(-x)))
    races: list[tuple[str, Any, str, int | None]] = [("formula x / (1 + np.exp(-x))", swish, "TANH", 3)]
    races += [(f"loop over math.{name}", plain_loop(getattr(math, name)), BUILTINS[name], 2) for name in BUILTINS]
    races.append(("loop over math.log(1 + x)", plain_loop(lambda x: math.log(1 + x)), "LOG", None))
    races.append(("loop over math.erf(0.5 * x)", plain_loop(lambda x: math.erf(0.5 * x)), "FlexErf", None))
    print(cpu_name())
    print(f"{f'microseconds for {FLOATS} floats':34} {'custom':>8} {'builtin':>8} {'':8} {'ratio':>8} {'target':>8}")
    for label, op, builtin, target in races:
        ours, theirs = race_builtin(op, builtin)
        print(f"{label:34} {ours:8.1f} {theirs:8.1f} {builtin:8} {ours / theirs:8.2f} {target or '':8}")
    print()
    columns = [measure(size) for size in SIZES]
    print(f"{'nanoseconds, by floats added':34}", *(f"{size:8}" for size in SIZES))
    for label in columns[0]:
        print(f"{label:34}", *(f"{column[label]:8.1f}" for column in columns))


if __name__ == "__main__":
    main()
