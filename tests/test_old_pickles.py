"""What litejit 0.1.0 pickled must still load and work. tests/data/pickles/make.py says what the file holds."""

import dataclasses
import importlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import litejit
from litejit import moved, random
from litejit.interpreter import Delegate, load_delegate
from litejit.models import Spec

X = np.array([[1, 4, 2, 3]], np.float32)


@pytest.fixture(scope="module")
def old():
    return pickle.loads((Path(__file__).parent / "data" / "pickles" / "0.1.0.pickle").read_bytes())


@pytest.mark.parametrize("name", ["run", "sample", "validate", "inspect", "profile", "bench", "compile"])
def test_a_result_has_every_field_and_pickles_again(old, name):
    result = old[name]
    assert dataclasses.asdict(result)["model"] == "model"
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_results_keep_their_values_and_methods(old):
    assert [each.index for each in old["run"].outputs[0].top] == [1, 3]
    samples = old["sample"]
    np.testing.assert_allclose(samples.arrays["output"].mean(axis=0), samples.outputs["output"].mean, rtol=1e-6)
    assert old["validate"].status == "passed"
    assert old["inspect"].inputs[0].shape == (1, 4)
    assert old["inspect random"].random_nodes[0].seeds == (1, 2)
    assert "SOFTMAX" in old["profile"].html()
    assert json.loads(old["profile"].trace())["traceEvents"][-1]["name"] == "SOFTMAX"


def test_public_names_are_the_same_objects(old):
    assert old["names"] == {name: getattr(litejit, name) for name in old["names"]}
    assert old["delegates"] == (Delegate, load_delegate)
    assert old["resolver type"] is litejit.OpResolverType.BUILTIN_REF
    assert old["sampler"] is random.stateless_normal


def test_plain_values_are_equal(old):
    assert old["limits"] == litejit.Limits(rank=9)
    assert old["spec"].shape == Spec([1, 4]).shape
    assert old["part"] == litejit.Part(0, 4, 1)
    assert dict(old["options"]) == {"by": 2.0}
    assert [node.op for node in old["random nodes"]] == ["RANDOM_UNIFORM"]
    assert isinstance(old["error"], litejit.OpError) and "node 0 (ADD)" in str(old["error"])


def test_a_generator_goes_on_where_it_stopped(old):
    generator = random.Generator.from_seed(7)
    generator.normal([3])
    np.testing.assert_array_equal(old["generator"].normal([5]), generator.normal([5]))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="cloudpickle stores one Python version's bytecode")
def test_a_subclass_with_its_own_ops_and_kernel_runs_on(old):
    interpreter, runner = pickle.loads(old["by value"])
    assert (type(interpreter).__name__, interpreter.label) == ("Labelled", "mine")
    np.testing.assert_array_equal(runner(x=X)["y"], 4 * X)
    np.testing.assert_array_equal(runner(x=X)["y"], 6 * X)
    interpreter.set_state(old["state"])
    np.testing.assert_array_equal(runner(x=X)["y"], 4 * X)


def test_every_old_module_imports_and_no_other():
    for name in moved._HOMES:
        assert importlib.import_module(name).__name__ == name
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("litejit._sampling.absent")
