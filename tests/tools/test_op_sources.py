"""Ops from files and installed plugins, and what happens when their code is edited."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"
PRELUDE = """
import sys
import numpy as np
from litejit import Interpreter
from litejit.tools.ops_file import load_ops
from litejit.models import ModelBuilder, Spec, one_op

def run(model, x, **keywords):
    interpreter = Interpreter(model_content=model, **keywords)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.array(x, np.float32))
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()

def run_op(name, **keywords):
    return run(one_op(name, [Spec([1])], Spec([1])), [10], **keywords)
"""


def python(code, **environment):
    environment = os.environ | {key: str(value) for key, value in environment.items()}
    result = subprocess.run([sys.executable, "-Bc", PRELUDE + code], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


OPS_FILE = """
from litejit import custom_op, kernel
import helpers

@kernel
def step(x, out):
    out[0] = helpers.outer(x[0]) + {own}

@custom_op("Step", prepare=lambda node: node.run(step, node.inputs[0], node.output))
def unused(x): ...
"""
HELPERS = """
FACTOR = {factor}
def inner(x): return x {sign} 1
def outer(x): return inner(x) * FACTOR
"""


def test_an_edit_to_a_kernel_or_its_helpers_never_runs_stale_code(tmp_path):
    code = f"print(run_op('Step', custom_ops=load_ops({str(tmp_path / 'ops.py')!r}))[0], 'numba' in sys.modules)"

    def result(own, sign, factor):
        (tmp_path / "ops.py").write_text(OPS_FILE.format(own=own))
        (tmp_path / "helpers.py").write_text(HELPERS.format(sign=sign, factor=factor))
        return python(code, LITEJIT_CACHE_DIR=tmp_path / "cache")[0]

    assert result(0, "+", 2) == "22.0 True"
    assert result(5, "+", 2) == "27.0 True"
    assert result(5, "-", 2) == "23.0 True"
    assert result(5, "-", 3) == "32.0 True"
    assert result(0, "+", 2) == "22.0 False"  # and unchanged code comes from the cache


def test_a_helper_that_is_redefined_in_the_process_is_compiled_again(tmp_path):
    (tmp_path / "ops.py").write_text(OPS_FILE.format(own=0))
    (tmp_path / "helpers.py").write_text(HELPERS.format(sign="+", factor=2))
    code = f"""
ops = load_ops({str(tmp_path / "ops.py")!r})
print(run_op("Step", custom_ops=ops))
sys.modules["helpers"].inner = lambda x: -x
print(run_op("Step", custom_ops=ops))
"""
    assert python(code) == ["[22.0]", "[-20.0]"]


def test_a_file_gives_its_list_or_else_all_its_ops(tmp_path, monkeypatch):
    from litejit.tools.ops_file import load_ops

    monkeypatch.setattr(sys, "path", list(sys.path))
    path, both = tmp_path / "ops.py", "from litejit import *\na = custom_op('A')(abs)\nb = custom_op('B')(abs)\n"
    for text, names in ((both, ["A", "B"]), (both + "OPS = [b]", ["B"])):
        path.write_text(text)
        assert [op.name for op in load_ops(path)] == names
    path.write_text("def forgotten(x): ...")
    with pytest.raises(ValueError, match="defines no op"):
        load_ops(path)


def test_the_example_plugin_installs_and_is_imported_only_when_needed(tmp_path):
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path, PLUGIN], check=True)
    code = """
run_op("NEG")
print("litejit_pointcloud" in sys.modules)
builder = ModelBuilder()
points = builder.input(Spec([1, 5, 1]))
chosen = builder.op("FarthestPointSample", [points], Spec([], np.int32), {"npoint": 4}, form="flex")
builder.output(builder.op("GatherPoint", [points, chosen], Spec([])))
print(np.ravel(run(builder.build(), [[[0], [1], [4], [10], [8]]])).tolist())

from litejit.testing import check_op
from litejit_pointcloud import farthest_point_sample
check_op(farthest_point_sample, [np.random.default_rng(0).random((5, 50, 3), np.float32)], [np.int32], {"npoint": 9})
"""
    assert python(code, PYTHONPATH=tmp_path) == ["False", "[0.0, 10.0, 4.0, 8.0]"]


def test_a_broken_plugin_is_named_and_a_model_cannot_choose_an_import(tmp_path):
    (metadata := tmp_path / "two-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: two\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[litejit.ops]\nbad = broken\ngood = working:halve\n")
    (tmp_path / "broken.py").write_text("raise OSError('no library')")
    (tmp_path / "working.py").write_text("import litejit\nhalve = litejit.custom_op('Halve')(lambda x: x / 2)")
    (tmp_path / "bystander.py").write_text("print('imported')")
    code = """
print(run_op("Halve"))
try:
    run_op("bystander")
except RuntimeError as error:
    print(error)
"""
    lines = python(code, PYTHONPATH=tmp_path)
    assert lines[0] == "[5.0]" and "imported" not in lines
    assert "The op plugin bad (broken) failed to load: OSError('no library')" in lines
