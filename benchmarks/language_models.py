"""Times a language model beside LiteRT's CompiledModel and Google's engine, each in fresh processes that take turns.

python benchmarks/language_models.py MODEL.tflite tokenizer.json --engine VENV/bin/python

The model has the signatures `prefill_128` and `decode`, with a float mask. The engine is timed if that Python has
`litert-lm`, and MODEL.litertlm lies beside the model.
"""

import argparse
import importlib
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PREFILL, DECODE, DECODE_WHEN_FULL = 128, 32, 12
OURS, LITERT, ENGINE = "litejit", "ai_edge_litert", "litert_lm"
NAMES = {OURS: "litejit", LITERT: "LiteRT", ENGINE: "LiteRT-LM"}
# Each with its label, its digits, and whether more is better.
MEASURES = {
    "prefill": ("Prefill, tokens/s", 0, True),
    "decode": ("Decode, tokens/s", 0, True),
    "full": ("Decode, cache nearly full", 0, True),
    "first": ("First token, s", 2, False),
    "memory": ("Peak memory, MiB", 0, False),
}


class Model:
    """One buffer is both input and output for each part of the cache."""

    def __init__(self, package: str, path: str, threads: int) -> None:
        import numpy as np  # the engine's environment has none

        api = importlib.import_module(f"{package}.compiled_model")
        options = api.Options(cpu_options=api.CpuOptions(num_threads=threads))
        self._model = model = api.CompiledModel.from_file(path, options=options)
        details = model.get_input_tensor_details("decode")
        cache = {name: model.create_input_buffer_by_name("decode", name) for name in details if "cache" in name}
        for name, buffer in cache.items():
            buffer.write(np.zeros(details[name]["shape"], np.float32))
        self._inputs = {
            key: {name: model.create_input_buffer_by_name(key, name) for name in details.keys() - cache} | cache
            for key in (f"prefill_{PREFILL}", "decode")
        }
        self._logits = model.create_output_buffer_by_name("decode", "logits")
        self._outputs = {f"prefill_{PREFILL}": cache, "decode": cache | {"logits": self._logits}}
        self._vocabulary = model.get_output_tensor_details("decode")["logits"]["shape"][-1]
        self.context: int = details["mask"]["shape"][-1]

    def _run(self, key: str, tokens: list[int], first: int) -> None:
        import numpy as np

        inputs, positions = self._inputs[key], np.arange(first, first + len(tokens), dtype=np.int32)
        inputs["tokens"].write(np.array(tokens, np.int32))
        inputs["input_pos"].write(positions)
        inputs["mask"].write(np.where(np.arange(self.context) <= positions[:, None], *np.float32([0, -np.inf])))
        self._model.run_by_name(key, inputs, self._outputs[key])

    def prefill(self, tokens: list[int]) -> float:
        """Tokens a second."""
        start = time.monotonic()
        self._run(f"prefill_{PREFILL}", tokens[:PREFILL], 0)
        return PREFILL / (time.monotonic() - start)

    def decode(self, tokens: list[int], first: int) -> tuple[list[int], float]:
        """The likeliest token after each of these, and tokens a second."""
        start, likeliest = time.monotonic(), []
        for position, token in enumerate(tokens, first):
            self._run("decode", [token], position)
            likeliest.append(int(self._logits.read(self._vocabulary, "float32").argmax()))
        return likeliest, len(tokens) / (time.monotonic() - start)


def time_compiled(package: str, path: str, threads: int, tokens: list[int], started: float) -> dict[str, Any]:
    model, rest = Model(package, path, threads), tokens[PREFILL : PREFILL + DECODE]
    model.prefill(tokens)
    model.decode(rest[:1], PREFILL)
    first, prefill = time.monotonic() - started, model.prefill(tokens)
    likeliest, decode = model.decode(rest, PREFILL)
    _, full = model.decode(rest[:DECODE_WHEN_FULL], model.context - DECODE_WHEN_FULL)
    return {"first": first, "prefill": prefill, "decode": decode, "full": full, "likeliest": likeliest}


def time_engine(path: str, threads: int, cache: str, started: float) -> dict[str, Any]:
    """By its own benchmark and clocks."""
    api = importlib.import_module(ENGINE)
    imported = time.monotonic() - started
    result = api.Benchmark(path, api.Backend.CPU(thread_count=threads), PREFILL, DECODE, cache_dir=cache).run()
    return {
        "first": imported + result.init_time_in_second + result.time_to_first_token_in_second,
        "prefill": result.last_prefill_tokens_per_second,
        "decode": result.last_decode_tokens_per_second,
    }


def child(package: str, *arguments: Any) -> None:
    result = time_engine(*arguments) if package == ENGINE else time_compiled(package, *arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps(result | {"memory": peak}))


def spawn(python: str, *job: Any) -> dict[str, Any]:
    command = [python, __file__, "--child", json.dumps([*job, time.monotonic()])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{done.stderr[-2000:]}\n{job[0]} could not run {job[1]}")
    result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return result


def cell(rounds: list[dict[str, Any]], package: str, measure: str) -> str:
    """The median, and for a peer the median of how many times better we are."""
    if measure not in rounds[0][package]:
        return ""
    _, digits, more_is_better = MEASURES[measure]
    text = f"{statistics.median(each[package][measure] for each in rounds):,.{digits}f}"
    ratio = statistics.median(each[OURS][measure] / each[package][measure] for each in rounds)
    return text if package == OURS else f"{text} ({ratio if more_is_better else 1 / ratio:.1f}x)"


def main() -> None:
    from pydoc_data.topics import topics

    from timing import cpu_name

    from litejit.tools.generating.tokenizer_files import read_tokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("--engine", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    tokens = read_tokenizer(args.tokenizer, False).encode(" ".join(topics["objects"].split()))[: PREFILL + DECODE]
    bundle = args.model.with_suffix(".litertlm")
    lacks_engine = subprocess.run([args.engine, "-c", f"import {ENGINE}"], capture_output=True, check=False).returncode
    packages = [OURS, LITERT] + [ENGINE] * (bundle.exists() and not lacks_engine)

    def run(package: str, threads: int) -> dict[str, Any]:
        if package == ENGINE:
            return spawn(args.engine, package, str(bundle), threads, cache)
        return spawn(sys.executable, package, str(args.model), threads, tokens)

    print(f"{args.model.name} on {cpu_name()}\n")
    print(f"| | Threads | {' | '.join(NAMES[each] for each in packages)} |\n|---{'|--:' * (1 + len(packages))}|")
    with tempfile.TemporaryDirectory() as cache:
        if ENGINE in packages:
            run(ENGINE, args.threads[0])  # these fill the caches
        for threads in args.threads:
            run(OURS, threads)
            rounds = [{package: run(package, threads) for package in packages} for _ in range(args.rounds)]
            for measure, (label, *_) in MEASURES.items():
                cells = [cell(rounds, package, measure) for package in packages]
                print(f"| {label} | {threads} | {' | '.join(cells)} |", flush=True)
    same = sum(a == b for a, b in zip(rounds[0][OURS]["likeliest"], rounds[0][LITERT]["likeliest"]))
    print(f"\nThe likeliest token is LiteRT's for {same} of {DECODE}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*json.loads(sys.argv[2]))
    else:
        main()
