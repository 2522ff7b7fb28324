"""Counts the instructions of one steady invoke beside LiteRT's, under valgrind, which hides AVX-512 from both.

    python benchmarks/instruction_counts.py FOLDER [--only REGEX]

A ratio above 1 means fewer than LiteRT.
"""

import argparse
import importlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PACKAGES = "litejit", "ai_edge_litert"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c,+bmi,+bmi2"}


def invoke_between_marks(models: list[Path]) -> None:
    for model in models:
        for package in PACKAGES:
            interpreter = importlib.import_module(f"{package}.interpreter").Interpreter(str(model), num_threads=1)
            interpreter.allocate_tensors()
            for detail in interpreter.get_input_details():
                interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
            interpreter.invoke()
            os.getppid()
            interpreter.invoke()
            os.getppid()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    models = sorted(path for path in arguments.folder.glob("*.tflite") if re.search(arguments.only, path.stem))
    if arguments.child:
        return invoke_between_marks(models)
    child, environment = [sys.executable, *sys.argv, "--child"], os.environ | AVX2 | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(child, env=environment, check=True)  # compiles at full speed
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--quiet", "--tool=callgrind", "--dump-before=getppid", f"--callgrind-out-file={scratch}/part"]
        subprocess.run(["valgrind", *options, *child], env=environment, check=True)
        parts = [Path(scratch, f"part.{number}").read_text() for number in range(2, 4 * len(models) + 1, 2)]
    counts = np.reshape([int(re.findall(r"^summary: (\d+)", part, re.MULTILINE)[0]) for part in parts], (-1, 2))
    for model, (ours, theirs) in zip(models, counts):
        print(f"{model.stem:36} {ours / 1e6:9.3f} M   LiteRT {theirs / 1e6:9.3f} M   {theirs / ours:5.2f}x")
    print(f"geometric mean {statistics.geometric_mean(counts[:, 1] / counts[:, 0]):.2f}x")


if __name__ == "__main__":
    main()
