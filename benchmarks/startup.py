"""Times a whole process that imports, loads a model and invokes it once, beside LiteRT doing the same.

python benchmarks/startup.py MODEL
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

PROGRAM = """
import sys
from {package}.interpreter import Interpreter
interpreter = Interpreter(model_path=sys.argv[1])
interpreter.allocate_tensors()
interpreter.invoke()
"""


def run(package: str, model: str, folder: str) -> tuple[float, float]:
    """Seconds, and peak memory in MB. Both sides get cached bytecode, as an installed package has."""
    environment = {**os.environ, "LITEJIT_CACHE_DIR": f"{folder}/code", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command, start = [sys.executable, "-c", PROGRAM.format(package=package), model], time.perf_counter()
    process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{package} could not run {model}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run("ai_edge_litert", model, folder)
        print(f"empty cache: {run('litejit', model, folder)[0]:.1f} s")
        rounds = [(run("litejit", model, folder), run("ai_edge_litert", model, folder)) for _ in range(21)]
    for at, unit in enumerate(("s", "MB")):
        ours, theirs = (statistics.median(pair[side][at] for pair in rounds) for side in (0, 1))
        print(f"warm cache: {ours:.3f} {unit}, LiteRT {theirs:.3f} {unit}, {ours / theirs:.2f} times as much")


if __name__ == "__main__":
    main(*sys.argv[1:])
