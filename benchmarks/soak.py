"""Checks that many invokes, and many cycles of create, resize and close, hold memory, threads and file handles flat.

python benchmarks/soak.py [--invokes 1000000] [--cycles 10000]
"""

import argparse
import gc
import mmap
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litejit import Interpreter, custom_op
from litejit.models import ModelBuilder, Spec

WIDTH = 64


class Usage(NamedTuple):
    resident_kb: int
    python_blocks: int
    mappings: int
    threads: int
    files: int


# Allocators and bounded caches take a while to settle.
SLACK = Usage(resident_kb=2048, python_blocks=200, mappings=8, threads=0, files=0)


def usage() -> Usage:
    gc.collect()
    sys._clear_type_cache()  # it keeps up to some thousands of attribute names alive
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    mappings = Path("/proc/self/maps").read_text().count("\n")
    counts = (len(os.listdir(f"/proc/self/{folder}")) for folder in ("task", "fd"))
    return Usage(pages * mmap.PAGESIZE // 1024, sys.getallocatedblocks(), mappings, *counts)


@custom_op("Halve")
def halve(x: np.ndarray) -> np.ndarray:
    return x / np.float32(2)


def model() -> bytes:
    """A product that threads share, a random op, a Python op, and a shape that depends on data."""
    builder, rows = ModelBuilder(), Spec([1, WIDTH], signature=[-1, WIDTH])
    x = builder.op("FULLY_CONNECTED", [builder.input(rows), np.ones((WIDTH, WIDTH), np.float32)], rows)
    noise = builder.op("RANDOM_UNIFORM", [builder.input(Spec([2], np.int32))], rows)
    builder.output(builder.op("Halve", [builder.op("ADD", [x, noise], rows)], rows))
    return builder.build()


def create(file: bytes) -> Interpreter:
    return Interpreter(model_content=file, custom_ops=[halve], num_threads=2)


def run(interpreter: Interpreter, rows: int, noise_rows: int = 1) -> None:
    x, shape = interpreter.get_input_details()
    if x["shape"][0] != rows:
        interpreter.resize_tensor_input(x["index"], [rows, WIDTH])
    interpreter.allocate_tensors()
    interpreter.set_tensor(x["index"], np.ones((rows, WIDTH), np.float32))
    interpreter.set_tensor(shape["index"], np.int32([noise_rows, WIDTH]))
    interpreter.invoke()
    assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).shape == (rows, WIDTH)


def stays_flat(name: str, count: int, step: Callable[[int], None]) -> bool:
    for turn in range(max(count // 10, 100)):
        step(turn)
    before = usage()
    for turn in range(count):
        step(turn)
    growth = Usage(*(now - then for now, then in zip(usage(), before)))
    print(f"{count} {name}: grew by {growth}")
    return all(grown <= slack for grown, slack in zip(growth, SLACK))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--invokes", type=int, default=1_000_000)
    parser.add_argument("--cycles", type=int, default=10_000)
    arguments, file = parser.parse_args(), model()

    def cycle(turn: int) -> None:
        interpreter = create(file)
        run(interpreter, 1)
        run(interpreter, 256)
        if turn % 2:  # the others are only dropped
            interpreter.close()

    def invoke(turn: int) -> None:
        if turn % 50:
            lasting.invoke()
        else:  # new data for the shape, so that the later nodes are prepared again
            run(lasting, 2, 1 + turn // 50 % 2)

    with create(file) as lasting:
        is_flat = stays_flat("invokes", arguments.invokes, invoke)
    return int(not (stays_flat("cycles", arguments.cycles, cycle) and is_flat))


if __name__ == "__main__":
    sys.exit(main())
