"""Loads, allocates and invokes damaged models in checked mode, in forked batches under caps on memory and time.

    python tests/fuzz/campaign.py [FOLDER_OR_FILE ...] --count 100000

Each `.tflite` file is a seed, and an `.npz` beside it may hold its inputs as `run0_in0`, `run0_in1` and so on. With no
folder, the seeds are those of seeds.py. Mutant `n` of the same seeds is always the same; `--show n` explains it.

A fault is a crash, a failed bounds or guard check, a mutant that outgrows a cap, or any failure that does not begin as
a deliberate error. An `OpError` can wrap anything, so it is its cause that counts.
"""

import argparse
import contextlib
import copy
import faulthandler
import mmap
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import mutate
import numpy as np
from seeds import own_seeds

from litejit import Interpreter, Limits, OpError, schema
from litejit.compiler import guards, layout
from litejit.interpreter import OpResolverType
from litejit.interpreter.resolver import shipped_ops
from litejit.jit import compiler
from litejit.kernels.guards import POISON

LIMITS = Limits(tensor_bytes=1 << 18, arena_bytes=1 << 24, nodes=2000)
TIME_LIMIT = 0.05
MEMORY_CAP = 1 << 29  # beyond what the process has mapped as a batch begins
# In seconds of CPU time, so that a busy machine does not fail a mutant. Each compile has a cap of its own.
PREPARE_CAP, INVOKE_CAP, COMPILE_CAP = 1, 10, 20
BLOCKED_CAP = 600  # on the wall clock
BATCH = 5000
NUMPY = os.path.dirname(np.__file__)
DELIBERATE = ValueError, RuntimeError, TimeoutError, schema.MalformedError
OUTCOMES = ("refused at load", "refused at allocation", "stopped in an invoke", "ran", "faults")
FAULT, CURRENT = len(OUTCOMES) - 1, len(OUTCOMES)


class Seed(NamedTuple):
    name: str
    file: bytes
    model: schema.Model
    arrays: dict


def _seed(name, file, arrays=()):
    model = schema.read(file)
    inputs = enumerate(model.subgraphs[0].inputs)
    return Seed(name, file, model, {index: arrays[key] for at, index in inputs if (key := f"run0_in{at}") in arrays})


def read_seeds(paths):
    if not paths:
        return [_seed(name, file) for name, file in own_seeds().items()]
    files = [file for path in paths for file in (sorted(path.glob("*.tflite")) if path.is_dir() else [path])]
    inputs = [file.with_suffix(".npz") for file in files]
    return [_seed(f.stem, f.read_bytes(), np.load(npz) if npz.exists() else ()) for f, npz in zip(files, inputs)]


def _cap(seconds):
    return signal.setitimer(signal.ITIMER_PROF, seconds)[0]


def _compile_under_its_own_cap(*arguments, compile_kernel=compiler.compile_kernel):
    left = _cap(COMPILE_CAP)
    try:
        return compile_kernel(*arguments)
    finally:
        _cap(left)


def _root(error):
    while isinstance(error, OpError) and error.__cause__:
        error = error.__cause__
    return error


def _is_deliberate(error):
    root = _root(error)
    if isinstance(root, np.linalg.LinAlgError):  # such as "Singular matrix"
        return True
    if not (isinstance(error, ValueError | RuntimeError) and type(root) in DELIBERATE):
        return False
    # A kernel's error has no traceback. One from NumPy, or from unpacking a tuple, does not tell the user the cause.
    places = traceback.extract_tb(root.__traceback__, limit=-1)
    return all(place.line.startswith("raise") and not place.filename.startswith(NUMPY) for place in places)


def _has_finite_weights(file):
    """A kernel may skip padding, where a separate PAD makes NaN of an infinite weight."""
    constants = [tensor for graph in schema.read(file).subgraphs for tensor in graph.tensors if tensor.data is not None]
    return all(np.isfinite(tensor.stored()).all() for tensor in constants if tensor.dtype.kind == "f")


def _differences(outputs, plain_outputs):
    """Rewrites, the reuse of memory and the rubbish that it holds must not change a result."""
    for ours, plain in zip(outputs, plain_outputs):
        try:
            if isinstance(ours, np.ndarray | np.generic) and not ours.dtype.hasobject:
                np.testing.assert_array_equal(ours.astype(complex), plain.astype(complex))
        except AssertionError as error:
            yield 3, error


class Campaign:
    def __init__(self, seeds, compares=False):
        self.seeds, self.compares, self.donors = seeds, compares, defaultdict(list)
        nodes = {node.name: node for seed in seeds for graph in seed.model.subgraphs for node in graph.operators}
        for node in nodes.values():
            self.donors[len(node.inputs)].append(node)
        self.tally = np.frombuffer(mmap.mmap(-1, 8 * (CURRENT + 1)), np.int64)  # shared with the batches

    def mutant(self, number):
        """Its label, file and input data, and the generator that decides the rest."""
        rng, seed = random.Random(number), self.seeds[number % len(self.seeds)]
        arrays, kind = dict(seed.arrays), rng.random()
        if kind < 0.05:
            file, names = seed.file, ["data"]
        elif kind < 0.2:
            file, names = mutate.damaged_bytes(rng, seed.file), ["bytes"]
        else:
            file, names = mutate.damaged_fields(rng, seed.model, arrays, self.donors)
        return f"mutant {number} ({seed.name}: {', '.join(names)})", file, arrays, rng

    def _invoke(self, interpreter, arrays, rng, is_hostile):
        for slot in interpreter._graph.inputs:
            if not slot.is_constant and slot.spec.type not in ("RESOURCE", "VARIANT"):
                values = mutate.filled(rng, slot.shape, slot.dtype, arrays.get(slot.index))
                interpreter.set_tensor(slot.index, mutate.hostile(rng, values) if is_hostile else values)
        _cap(INVOKE_CAP)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    def _try(self, file, arrays, rng, is_plain=False):
        """Yield the stage that it has reached, and the outputs or the error. It goes on after a failed invoke."""
        guards.POISON = layout.POISON = 0 if is_plain else POISON
        resolver = OpResolverType.BUILTIN_REF if rng.random() < 0.1 else OpResolverType.AUTO
        stage = 0
        try:
            _cap(PREPARE_CAP)
            with Interpreter(
                model_content=file,
                num_threads=3 if rng.random() < 0.05 else 1,
                experimental_op_resolver_type=resolver,
                experimental_preserve_all_tensors=rng.random() < 0.05 or is_plain,
                seed=1,
                limits=LIMITS,
                time_limit=TIME_LIMIT,
                debug=True,
            ) as interpreter:
                stage = 1
                interpreter.get_tensor_details()
                interpreter.allocate_tensors()
                stage = 2
                for is_hostile in (False, True):
                    try:
                        yield 3, self._invoke(interpreter, arrays, rng, is_hostile)
                    except Exception as error:
                        yield stage, error
                if (inputs := interpreter._graph.inputs) and rng.random() < 0.1:
                    slot = rng.choice(inputs)
                    _cap(PREPARE_CAP)
                    interpreter.resize_tensor_input(slot.index, (mutate.size(rng), *slot.shape[1:]))
                    interpreter.allocate_tensors()
                    self._invoke(interpreter, arrays, rng, is_hostile=False)
        except Exception as error:
            yield stage, error

    def run_one(self, number):
        _cap(0)
        label, file, arrays, rng = self.mutant(number)
        twin = copy.copy(rng)
        results = list(self._try(file, arrays, rng))
        if self.compares and results[0][0] == 3 and _has_finite_weights(file):
            stage, outputs = next(self._try(file, arrays, twin, is_plain=True))
            results += _differences(results[0][1], outputs) if stage == 3 else [(stage, outputs)]
        _cap(0)
        faults = [error for _, error in results if isinstance(error, Exception) and not _is_deliberate(error)]
        for error in faults[:1]:
            places = traceback.extract_tb(_root(error).__traceback__ or error.__traceback__)
            place = [each for each in places if not each.filename.startswith(NUMPY)][-1]
            text = str(error)[:300].replace("\n", " ")
            print(f"{label} at {Path(place.filename).name}:{place.lineno}: {type(error).__name__}: {text}", flush=True)
        self.tally[FAULT if faults else max(stage for stage, _ in results)] += 1
        return results

    def _batch(self, numbers):
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY_CAP,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable()
        faulthandler.register(signal.SIGPROF, chain=True)
        for number in numbers:
            self.tally[CURRENT] = number
            signal.alarm(BLOCKED_CAP)
            self.run_one(number)

    def run(self, start, stop):
        folder = tempfile.TemporaryDirectory()  # a model may save a checkpoint under any string that it is fed
        while start < stop:
            if not (child := os.fork()):
                try:
                    os.chdir(folder.name)
                    self._batch(range(start, min(start + BATCH, stop)))
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                ending = {-signal.SIGPROF: "ran past its cap", -signal.SIGALRM: "hung"}.get(status, f"died ({status})")
                number = self.tally[CURRENT]
                print(f"mutant {number} ({self.seeds[number % len(self.seeds)].name}) {ending}", flush=True)
                self.tally[FAULT] += 1
            start = int(self.tally[CURRENT]) + 1
            print(f"{start}: {self.summary()}", file=sys.stderr, flush=True)
        folder.cleanup()

    def summary(self):
        return ", ".join(f"{count} {outcome}" for outcome, count in zip(OUTCOMES, self.tally))

    def show(self, number):
        label, file, *_ = self.mutant(number)
        print(label)
        with contextlib.suppress(ValueError):
            for graph in schema.read(file).subgraphs:
                for at, tensor in enumerate(graph.tensors):
                    is_short = tensor.data is not None and len(tensor.data) <= 64 and not tensor.dtype.hasobject
                    data = tensor.stored().tolist() if is_short else "constant" * (tensor.data is not None)
                    print(f"  {at}: {tensor.type} {list(tensor.shape)} {data} {str(tensor.quantization or '')[:150]}")
                for node in graph.operators:
                    print(f"  {node.name} {node.inputs} -> {node.outputs} {node.options}")
        faulthandler.register(signal.SIGPROF, chain=True)
        for _, error in self.run_one(number):
            if isinstance(error, Exception):
                traceback.print_exception(_root(error), limit=-4, file=sys.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--show", type=int, nargs="+", default=[], metavar="N")
    parser.add_argument("--compare", action="store_true", help="run again without rewrites, over other rubbish")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    compiler.compile_kernel = _compile_under_its_own_cap
    for package in ("litejit.builtin_ops", "litejit.custom_ops"):
        shipped_ops(package)
    campaign = Campaign(read_seeds(arguments.paths), arguments.compare)
    for number in arguments.show:
        campaign.show(number)
    if not arguments.show:
        campaign.run(arguments.start, arguments.start + arguments.count)
    print(campaign.summary())
    return int(campaign.tally[FAULT] > 0)


if __name__ == "__main__":
    sys.exit(main())
