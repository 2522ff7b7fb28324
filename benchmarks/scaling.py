"""What ten times the batch, or ten times the nodes, costs in time and memory. Also the cost of one tiny step."""

import gc
import time
import tracemalloc

import numpy as np
from ai_edge_litert.interpreter import Interpreter as Peer
from timing import cpu_name, race

from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec

RNG = np.random.default_rng(0)


def network(batch: int, blocks: int, side: int) -> bytes:
    """Residual blocks of a depthwise and a pointwise convolution."""
    builder, like = ModelBuilder(), Spec((batch, side, side, 32))
    x = builder.input(like)
    for _ in range(blocks):
        filters, weights = (RNG.standard_normal(shape, np.float32) / 9 for shape in ((1, 3, 3, 32), (32, 1, 1, 32)))
        y = builder.op("CONV_2D", [builder.op("DEPTHWISE_CONV_2D", [x, filters], like), weights], like)
        x = builder.op("SOFTMAX", [builder.op("ADD", [x, y], like)], like)
    builder.output(x)
    return builder.build()


def chain_of_adds(count: int) -> bytes:
    builder, like = ModelBuilder(), Spec([16])
    x = step = builder.input(like)
    for _ in range(count):
        x = builder.op("ADD", [x, step], like)
    builder.output(x)
    return builder.build()


def loaded(model: bytes, kind: type = Interpreter) -> Interpreter:
    interpreter: Interpreter = kind(model_content=model)
    interpreter.allocate_tensors()
    return interpreter


def costs(model: bytes) -> tuple[float, float, float]:
    """Seconds to load and plan, seconds to invoke, and peak bytes."""
    times = []
    for _ in range(5):
        gc.collect()
        start = time.perf_counter()
        interpreter = loaded(model)
        load = time.perf_counter() - start
        interpreter.invoke()
        start = time.perf_counter()
        interpreter.invoke()
        times.append((load, time.perf_counter() - start))
        interpreter.close()
    tracemalloc.start()
    loaded(model).invoke()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(load for load, _ in times), min(invoke for _, invoke in times), peak


def main() -> None:
    print(cpu_name())
    pairs = {"batch 8 to 80": [network(8 * n, 8, 56) for n in (1, 10)]}
    pairs["400 to 4,000 nodes"] = [network(1, 100 * n, 28) for n in (1, 10)]
    for name, (small, large) in pairs.items():
        load, invoke, memory = np.divide(costs(large), costs(small))
        print(f"{name}: loading {load:.1f}x, invoking {invoke:.1f}x, memory {memory:.1f}x")
    model = chain_of_adds(100)
    ours, theirs, ratio = race(loaded(model).invoke, loaded(model, Peer).invoke)
    print(f"100 ADDs on 16 floats: {ours * 1e6:.2f} us, LiteRT {theirs * 1e6:.2f} us, {ratio:.2f}x")


if __name__ == "__main__":
    main()
