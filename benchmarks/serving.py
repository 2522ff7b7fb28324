"""Measures what a service pays besides a steady invoke, as litejit's cost over LiteRT's. It needs Linux.

    python benchmarks/serving.py FIXED_FOLDER OPEN_FOLDER [--only REGEX]

The first folder has models of fixed shapes. Those in the second have one input with one open size, and beside each a
`.json` whose `lengths` are the least and the most. Each trial is a process of its own, and the best of a few counts.
"""

import argparse
import importlib
import json
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

PACKAGES = "litejit", "ai_edge_litert"
LEAST_GROWTH = 4  # MB. Less than this is noise.
_alive: list[Any] = []


def megabytes(field: str, file: str = "status") -> float:
    found = re.search(rf"^{field}:\s*(\d+)", Path("/proc/self", file).read_text(), re.MULTILINE)
    return int(found[1]) / 1024 if found else 0


def first_result(package: str, model: Path) -> Any:
    interpreter = importlib.import_module(f"{package}.interpreter").Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.zeros(detail["shape"], detail["dtype"]))
    interpreter.invoke()
    _alive.append(interpreter)
    return interpreter


def seconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def interpreters(package: str, model: Path) -> dict[str, float]:
    importlib.import_module(f"{package}.interpreter")
    first, peak = seconds(first_result, package, model), megabytes("VmHWM")
    further = min(seconds(first_result, package, model) for _ in range(7))
    return {"load": first, "peak memory": peak, "further load": further, "memory of 8": megabytes("VmRSS")}


def requests(package: str, model: Path) -> dict[str, float]:
    interpreter, (least, most) = (
        first_result(package, model),
        json.loads(model.with_suffix(".json").read_text())["lengths"],
    )
    (given,), result = interpreter.get_input_details(), interpreter.get_output_details()[0]["index"]
    lengths = np.random.default_rng(0).permutation(np.arange(max(least, 2), most + 1))[:101]
    inputs = [np.ones(np.where(given["shape_signature"] < 0, each, given["shape"]), given["dtype"]) for each in lengths]

    def request(x: Any) -> None:
        interpreter.resize_tensor_input(given["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], x)
        interpreter.invoke()
        interpreter.get_tensor(result)

    request(inputs.pop())
    before = megabytes("VmRSS")
    new = [seconds(request, x) for x in inputs]
    growth = max(megabytes("VmRSS") - before, LEAST_GROWTH)
    seen = np.min([[seconds(request, x) for x in inputs] for _ in range(3)], axis=0)
    return {"new lengths": sum(new), "worst new length": max(new), "growth": growth, "lengths seen before": seen.sum()}


def calls(package: str, model: Path) -> dict[str, float]:
    interpreter = first_result(package, model)
    (given,), result = interpreter.get_input_details(), interpreter.get_output_details()[0]["index"]
    x, at = np.ones(given["shape"], given["dtype"]), given["index"]
    runner = first_result(package, model).get_signature_runner()  # LiteRT refuses `invoke` while a runner lives

    def by_index() -> None:
        interpreter.set_tensor(at, x)
        interpreter.invoke()
        interpreter.get_tensor(result)

    ways = {"set, invoke and get": by_index, "signature runner": lambda: runner(x=x)}
    return {name: float(np.median([seconds(call) for _ in range(500)])) for name, call in ways.items()}


def write_model(kind: str, path: Path) -> None:
    from litejit.models import ModelBuilder, Spec

    model, rng, row = ModelBuilder(), np.random.default_rng(0), Spec([1, 16])

    def layer(graph: Any, x: Any) -> Any:
        return graph.op("FULLY_CONNECTED", [x, rng.standard_normal((16, 16), np.float32) / 4, None], row)

    x = y = model.input(Spec([1], np.int32) if kind == "1 GB table" else row)
    if kind == "1 GB table":
        y = model.op("GATHER", [np.ones((1 << 24, 16), np.float32), x], row)
    elif kind == "20,000 nodes":
        for _ in range(10_000):
            y = model.op("ADD", [layer(model, y), x], row)
    elif kind == "growing loop":
        count, rows, test, body = (
            Spec([], np.int32),
            Spec([1, 16], signature=[-1, 16]),
            model.subgraph(),
            model.subgraph(),
        )
        passes, _ = test.input(count), test.input(rows)
        test.output(test.op("LESS", [passes, np.int32(200)], Spec([], np.bool_)))
        passes, so_far = body.input(count), body.input(rows)
        new = layer(body, body.op("MEAN", [so_far, np.int32([0])], row, {"keep_dims": True}))
        body.output(body.op("ADD", [passes, np.int32(1)], count), body.op("CONCATENATION", [so_far, new], rows))
        options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
        y = model.op("WHILE", [np.int32(0), x], [count, rows], options)[1]
    model.output(y := layer(model, y))
    model.signature("serve", {"x": x}, {"y": y})
    path.write_bytes(model.build())


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def trials(arguments: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Callable[..., Any], Path]]:
    for trial, models in ((interpreters, arguments.fixed), (requests, arguments.open)):
        yield from ((model.stem, trial, model) for model in sorted(models.glob("*.tflite")))
    made = {"1 GB table": interpreters, "20,000 nodes": interpreters, "one layer": calls, "growing loop": calls}
    yield from ((kind, trial, folder / "made.tflite") for kind, trial in made.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fixed", type=Path)
    parser.add_argument("open", type=Path)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, trial, model in trials(arguments, Path(folder)):
            if re.search(arguments.only, name):
                if model.parent == Path(folder):
                    apart(write_model, name, model)
                rounds = [[apart(trial, package, model) for package in PACKAGES] for _ in range(3)]
                for cost in rounds[0][0]:
                    ours, theirs = np.min([[side[cost] for side in each] for each in rounds], axis=0)
                    print(f"{name:38} {cost:20} {ours:10.4g}  LiteRT {theirs:10.4g}  {ours / theirs:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
