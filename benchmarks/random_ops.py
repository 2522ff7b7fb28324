"""Times the random ops beside LiteRT on one thread: `python benchmarks/random_ops.py`. It fails if a target is missed.

LiteRT has no truncated normals, so they are held against its plain normal of the same size.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT
from timing import cpu_name, race

from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec

LARGE = 2**18
SMALL_NODES = 50  # in the model for a small draw, so that the call from Python is not what is timed


class Case(NamedTuple):
    label: str
    ours: bytes
    theirs: bytes
    nodes: int = 1
    target: float = 1
    logits: np.ndarray | None = None


def model(name: str, inputs: list[Any], output: Spec, nodes: int = 1) -> bytes:
    builder = ModelBuilder()
    inputs = [builder.input(each) if isinstance(each, Spec) else each for each in inputs]
    builder.output(*(builder.op(name, inputs, output, {"seed": 1, "seed2": node}) for node in range(nodes)))
    return builder.build()


def fill(label: str, name: str, size: int, target: float, *parameters: Any) -> Case:
    shape, nodes = np.int32([size]), 1 if size == LARGE else SMALL_NODES
    ours = model(name, [shape, *(np.array(each, np.float32) for each in parameters)], Spec([size]), nodes)
    theirs = model(name if name == "RANDOM_UNIFORM" else "RANDOM_STANDARD_NORMAL", [shape], Spec([size]), nodes)
    return Case(f"{size:,} {label}", ours, theirs, nodes, target)


def multinomial(rows: int, classes: int, samples: int, target: float = 1, nodes: int = 1) -> Case:
    both = model("MULTINOMIAL", [Spec([rows, classes]), np.int32(samples)], Spec([rows, samples], np.int64), nodes)
    logits = np.random.default_rng(0).standard_normal((rows, classes), np.float32)
    return Case(f"Multinomial, {samples:,} from {rows} x {classes:,}", both, both, nodes, target, logits)


def cases() -> Iterator[Case]:
    yield fill("uniforms", "RANDOM_UNIFORM", LARGE, 10)
    yield fill("normals", "RANDOM_STANDARD_NORMAL", LARGE, 15)
    yield fill("truncated normals", "TruncatedNormal", LARGE, 3)
    for low, high in ((-2, 2), (0, np.inf), (-0.5, 1), (3, np.inf)):
        yield fill(f"parameterized, {low} to {high}", "ParameterizedTruncatedNormal", LARGE, 3, 0, 1, low, high)
    yield multinomial(8, 32_000, 1, target=4)
    yield multinomial(8, 1000, 1000)
    yield multinomial(1, 40, 1, nodes=SMALL_NODES)
    for size in (16, 256):
        yield fill("uniforms", "RANDOM_UNIFORM", size, 1)
        yield fill("normals", "RANDOM_STANDARD_NORMAL", size, 1)
        yield fill("truncated normals", "TruncatedNormal", size, 1)
        yield fill("parameterized, -2 to 2", "ParameterizedTruncatedNormal", size, 1, 0, 1, -2, 2)


def invoker(runtime: Any, content: bytes, logits: np.ndarray | None) -> Callable[[], None]:
    interpreter = runtime(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], logits)
    return interpreter.invoke


def main() -> int:
    print(f"{cpu_name()}, one thread\n{'':42}{'litejit':>12}{'LiteRT':>14}{'speed-up':>10}{'target':>8}")
    missed = 0
    for case in cases():
        *times, ratio = race(invoker(Interpreter, case.ours, case.logits), invoker(LiteRT, case.theirs, case.logits))
        ours, theirs = (seconds / case.nodes * 1e6 for seconds in times)
        verdict = "  missed" if ratio < case.target else ""
        print(f"{case.label:42}{ours:9.3f} us{theirs:11.3f} us{ratio:9.1f}x{case.target:7}x{verdict}", flush=True)
        missed += bool(verdict)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
