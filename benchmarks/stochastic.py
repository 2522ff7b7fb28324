"""Times whole models that sample beside LiteRT: `python benchmarks/stochastic.py FOLDER`. It fails below the target.

FOLDER has NAME.tflite, and NAME.npz with the inputs "run0_in0"... and the right outputs "run0_out0"... of a first
invoke. Models with custom ops are left out, as LiteRT cannot run them. LiteRT loses its default delegate for a model
that it gets wrong with it. A loop that leaves the native plan is a failure too.
"""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert
from timing import cpu_name, race

import litejit
from litejit import schema
from litejit.tools.peer.worker import invoke

TARGET = 2
SAMPLES = 20_000


def recorded(case: Any, prefix: str) -> list[np.ndarray]:
    return [case[f"{prefix}{at}"] for at in range(sum(name.startswith(prefix) for name in case))]


def is_right(interpreter: Any, case: Any) -> bool:
    outputs = zip(invoke(interpreter, recorded(case, "run0_in")), recorded(case, "run0_out"), strict=True)
    return all(ours.shape == right.shape and np.allclose(ours, right, 1e-3, 1e-4) for ours, right in outputs)


def is_native(interpreter: litejit.Interpreter) -> bool:
    """Whether an invoke is one plan with no Python step."""
    program = interpreter._graph.frame.whole
    return program is not None and not any(step.function for step in program.steps)


def seconds_per_sample(path: Path, case: Any) -> float:
    litejit.sample(path, recorded(case, "run0_in"), count=1)
    start = time.perf_counter()
    litejit.sample(path, recorded(case, "run0_in"), count=SAMPLES, stack=False, progress=False)
    return (time.perf_counter() - start) / SAMPLES


def main(folder: Path) -> int:
    print(f"{cpu_name()}, one thread\n{'':30}{'litejit':>12}{'LiteRT':>13}{'speed-up':>10}{'a sample':>13}")
    ratios, failures = [], 0
    for path in sorted(folder.glob("*.tflite")):
        nodes = [node for graph in schema.read(path.read_bytes()).subgraphs for node in graph.operators]
        if any(node.is_custom for node in nodes):
            continue
        case, notes = np.load(path.with_suffix(".npz")), []
        ours, theirs = litejit.Interpreter(path), litert.Interpreter(str(path), num_threads=1)
        if not is_right(ours, case):
            print(f"{path.stem:30}wrong")
            failures += 1
            continue
        if not is_right(theirs, case):
            plain = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            theirs = litert.Interpreter(str(path), num_threads=1, experimental_op_resolver_type=plain)
            notes.append("LiteRT without its delegate" + ", and still wrong" * (not is_right(theirs, case)))
        if any(node.name == "WHILE" for node in nodes):
            notes.append("the loop is wholly native" if is_native(ours) else "THE LOOP RETURNS TO PYTHON")
            failures += not is_native(ours)
        our_time, their_time, ratio = race(ours.invoke, theirs.invoke)
        ratios.append(ratio)
        times = f"{our_time * 1e6:9.2f} us{their_time * 1e6:10.2f} us{ratio:9.1f}x"
        print(f"{path.stem:30}{times}{seconds_per_sample(path, case) * 1e6:10.2f} us  {'; '.join(notes)}", flush=True)
    if not ratios:
        sys.exit(f"{folder} has no model to time")
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.2f}x, target {TARGET}x")
    return int(failures > 0 or mean < TARGET)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
