"""Converted models with TensorFlow's outputs. LITEJIT_CUDA_CASES may name a folder with more.

A case there is NAME.tflite, NAME.json (`atol`, `rtol`) and NAME.npz (`run{k}_in{i}`, `run{k}_out{j}`).
"""

import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from sampling import invoke, loaded

MOST_VALUES = 5000  # in a model's tensors; the simulator is slow
CPU_ONLY = ("legacy_", "threefry_", "get_key_counter")


def bundled():
    arrays = dict(np.load(Path(__file__).parents[1] / "data" / "random" / "converted.npz"))
    for name in (key.removesuffix(".model") for key in arrays if key.endswith(".model")):
        own = {key.removeprefix(f"{name}."): array for key, array in arrays.items() if key.startswith(f"{name}.")}
        yield name, own["model"].tobytes(), own, *own["tolerance"]


def from_folder(folder):
    paths = sorted(Path(folder).glob("*.json"))
    assert paths, f"{folder} holds no case"
    for path in paths:
        spec, arrays = json.loads(path.read_text()), dict(np.load(path.with_suffix(".npz")))
        yield path.stem, path.with_suffix(".tflite").read_bytes(), arrays, spec["atol"], spec["rtol"]


def numbered(arrays, prefix):
    return [
        arrays[name] for name in itertools.takewhile(arrays.__contains__, (f"{prefix}{i}" for i in itertools.count()))
    ]


FOLDER = os.environ.get("LITEJIT_CUDA_CASES")
CASES = list(from_folder(FOLDER) if FOLDER else bundled())


@pytest.mark.parametrize(("name", "model", "arrays", "atol", "rtol"), CASES, ids=[case[0] for case in CASES])
def test_recorded_outputs(name, model, arrays, atol, rtol, launched):
    interpreter = loaded(model, device="cuda")
    if max(np.prod(each["shape"]) for each in interpreter.get_tensor_details()) > MOST_VALUES:
        pytest.skip("it is large")
    assert numbered(arrays, "run0_out")
    for run in itertools.takewhile(lambda run: f"run{run}_out0" in arrays, itertools.count()):
        outputs = invoke(interpreter, *numbered(arrays, f"run{run}_in"))
        for ours, theirs in zip(outputs, numbered(arrays, f"run{run}_out"), strict=True):
            theirs = theirs.view(ours.dtype) if ours.dtype.name == "bfloat16" else theirs
            if ours.dtype.kind in "iub":
                np.testing.assert_array_equal(ours, theirs, strict=True)
            else:
                assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
                np.testing.assert_allclose(ours.astype(float), theirs.astype(float), atol=atol, rtol=rtol)
    assert bool(launched) == (not name.startswith(CPU_ONLY) and "empty" not in name)
