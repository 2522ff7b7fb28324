"""Times whole models beside LiteRT, and beside tflite-runtime and OpenVINO where they are installed.

    python benchmarks/whole_models.py FOLDER [--only REGEX] [--threads N] [--json FILE]

A model's inputs come from `run0_in*` in the `.npz` beside it, or are zeros.
"""

import argparse
import importlib
import importlib.util
import json
import re
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import cpu_name, race

from litejit.interpreter.resolver import Resolver
from litejit.interpreter.runtime import Runtime
from litejit.ir import Product
from litejit.jit import LANES, Array, inline, integer_simd, kernel, padded_zeros, simd
from litejit.kernels.products.arithmetic import BYTES, FLOAT32, INT16, Arithmetic, accumulate
from litejit.opkit.settings import Settings

PEERS = {"LiteRT": "ai_edge_litert", "tflite-runtime": "tflite_runtime", "OpenVINO": "openvino"}


def ready(package: str, model: Path, threads: int, **options: Any) -> Any:
    module = importlib.import_module(f"{package}.interpreter")
    interpreter = module.Interpreter(model_path=str(model), num_threads=threads, **options)
    recorded = np.load(model.with_suffix(".npz")) if model.with_suffix(".npz").exists() else {}
    details = interpreter.get_input_details()
    inputs = [recorded.get(f"run0_in{at}", np.zeros(d["shape"], d["dtype"])) for at, d in enumerate(details)]
    for detail, value in zip(details, inputs):
        interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    for detail, value in zip(details, inputs):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return interpreter


def openvino_invoke(model: Path, threads: int, ours: Any) -> Callable[[], object]:
    core = importlib.import_module("openvino").Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(str(model)), "CPU", settings).create_infer_request()
    request.infer([ours.get_tensor(detail["index"]) for detail in ours.get_input_details()])
    return lambda: request.infer(share_outputs=True)


def peak_products(arithmetic: Arithmetic) -> float:
    """Multiply-adds a second on one core, with every operand in a register."""
    rounds, sums = 200_000, 12

    @inline
    def spin(left: Any, right: Any, out: Any) -> None:
        a, b = (simd.load(side, 0, LANES * arithmetic.group) for side in (left, right))
        totals = [simd.load(out, at * LANES) for at in range(sums)]

        def step(_: Any, old: Any) -> Any:  # LLVM would take a product that is not fused with its sum out of the loop
            operand, new = old[0], []
            for each in old[1]:
                new.append(accumulate(arithmetic, each, operand := simd.opaque(operand, in_order=True), b))
            return operand, new

        _, totals = simd.loop(0, rounds, 1, step, (a, totals))
        for at, total in enumerate(totals):
            simd.store(out, at * LANES, total)

    @kernel
    def run(left: Array, right: Array, out: Array) -> None:
        spin(left, right, out)

    types = arithmetic.operand, "int8" if arithmetic == BYTES else arithmetic.operand, arithmetic.total
    seconds = min(timeit.repeat(run.bound(*(padded_zeros(sums * LANES, each) for each in types)), number=1, repeat=30))
    return rounds * sums * LANES * arithmetic.group / seconds


def seconds_at_peak(interpreter: Any, peaks: dict[bool, float]) -> float:
    """The time that the model's convolutions and matrix products alone would take at the peak rate."""
    runtime = Runtime(interpreter._runtime.model, Resolver(), Settings(plan_only=True))
    runtime.allocate(graph := runtime.graphs[0])
    products = [each for each in graph.frame.stages[0].compiled.region.instructions if isinstance(each, Product)]
    return sum(each.output.size * each.depth / peaks[each.weights.dtype.kind == "f"] for each in products)


def measure(model: Path, threads: int, peaks: dict[bool, float]) -> dict[str, float]:
    ours = ready("litejit", model, threads)
    row = {"seconds": min(timeit.repeat(ours.invoke, number=1, repeat=5))}
    for name, package in PEERS.items():
        if importlib.util.find_spec(package):
            try:
                is_openvino = package == "openvino"
                theirs = openvino_invoke(model, threads, ours) if is_openvino else ready(package, model, threads).invoke
            except (RuntimeError, ValueError):
                continue  # it cannot run this model
            seconds, _, row[name] = race(ours.invoke, theirs)
            row["seconds"] = seconds if name == "LiteRT" else row["seconds"]
    row["peak"] = seconds_at_peak(ours, peaks) / threads / row["seconds"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    peaks = {True: peak_products(FLOAT32), False: peak_products(BYTES if integer_simd.HAS_BYTE_DOT else INT16)}
    print(f"{cpu_name()}; one core peaks at {peaks[True] / 5e8:.0f} GFLOP/s and {peaks[False] / 5e8:.0f} int8 GOP/s")
    rows = {}
    for model in sorted(path for path in args.folder.glob("*.tflite") if re.search(args.only, path.stem)):
        row = rows[model.stem] = measure(model, args.threads, peaks)
        ratios = "  ".join(f"{row[name]:5.2f}x {name}" for name in PEERS if name in row)
        print(f"{model.stem:42}{row['seconds'] * 1e6:10.1f} us {row['peak']:5.0%} of peak  {ratios}", flush=True)
    for name in PEERS:
        if ratios_of := [row[name] for row in rows.values() if name in row]:
            print(f"{name}: geometric mean {statistics.geometric_mean(ratios_of):.2f}x, worst {min(ratios_of):.2f}x")
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
