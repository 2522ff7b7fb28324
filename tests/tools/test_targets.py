"""`compile --target`. A cache is used only where this machine is of a target's kind; `.ci/arm` runs the Arm ones."""

import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from commands import chain, error_of, litejit

import litejit as api
from litejit.jit import cache, fingerprint, system, targets
from litejit.kernels.reductions import folds
from litejit.models import ModelBuilder, Spec

OWN = [name for name, each in targets.TARGETS.items() if each.machine == system.MACHINE and each.suits_this_machine()]
as_device = pytest.mark.skipif(not (system.LINUX and OWN), reason="this machine is of no target's kind")
WEIGHTS = np.arange(32, dtype=np.float32).reshape(4, 8) / 8

INVOKE = """
import json, sys
import numpy as np
from litejit.interpreter import Interpreter
exec(sys.argv[4])
interpreter = Interpreter(sys.argv[1], num_threads=int(sys.argv[2]), custom_ops=globals().get("OPS", ()))
x = np.float32(json.loads(sys.argv[3]))
interpreter.resize_tensor_input(0, x.shape)
interpreter.allocate_tensors()
interpreter.set_tensor(0, x)
interpreter.invoke()
y = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
print(json.dumps([y.tolist(), sorted({"numba", "llvmlite", "litejit.schema"} & sys.modules.keys())]))
"""


def on_device(folder, code, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CPU_")}
    environment |= {"LITEJIT_CACHE_DIR": str(folder / "cache"), **variables}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, cwd=folder, text=True)


def invoked(folder, x, threads=1, setup=""):
    """The output, and which of the compilers and the parser were imported."""
    return json.loads(on_device(folder, INVOKE, "model.tflite", threads, x.tolist(), setup))


def fill(folder, content, *arguments, target=None):
    (model := folder / "model.tflite").write_bytes(content)
    outcome = litejit("compile", model, "--target", target or OWN[-1], "--out", folder / "cache", "--json", *arguments)
    assert outcome.code == 0, outcome.err
    return outcome.json


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """Its weights come from a fold, and its batch is open."""
    model, folder = ModelBuilder(), tmp_path_factory.mktemp("dense")
    x = model.input(Spec((1, 8), signature=(-1, 8)))
    model.output(model.op("FULLY_CONNECTED", [x, model.op("NEG", [WEIGHTS], Spec((4, 8))), None], Spec((1, 4))))
    fill(folder, model.build())
    return folder


@as_device
@pytest.mark.parametrize(("rows", "threads", "imported"), [(1, 1, []), (1, 4, []), (900, 6, ["litejit.schema"])])
def test_a_device_compiles_nothing(dense, rows, threads, imported):
    x = np.random.default_rng(0).integers(-9, 9, (rows, 8))
    assert invoked(dense, x, threads) == [(x @ -WEIGHTS.T).tolist(), imported]


@as_device
def test_only_the_text_of_our_sources_counts(dense, tmp_path):
    copy = tmp_path / "litejit"
    for package in targets.PACKAGES:
        shutil.copytree(os.path.join(targets.ROOT, package), copy / package, copy_function=shutil.copy)
    (copy / "__init__.py").touch()
    shutil.copytree(dense / "cache", tmp_path / "cache")
    code = "from litejit.jit import targets; print(targets.ROOT, bool(targets.TARGET))"
    edited = copy / "kernels" / "guards.py"
    edited.write_bytes(edited.read_bytes().replace(b"\n", b"\r\n"))
    assert on_device(tmp_path, code) == f"{copy} True\n"
    assert on_device(tmp_path, code, NUMBA_CPU_NAME="generic") == f"{copy} False\n"
    edited.write_bytes(edited.read_bytes() + b"#")
    assert on_device(tmp_path, code) == f"{copy} False\n"


@as_device
def test_nodes_after_a_shape_that_depends_on_data_are_compiled(tmp_path):
    model = ModelBuilder()
    distinct, _ = model.op("UNIQUE", [Spec((6,))], [Spec((1,)), Spec((6,), np.int32)])
    model.output(model.op("SQUARE", [distinct], Spec((1,))))
    fill(tmp_path, model.build())
    assert invoked(tmp_path, np.array([3, 1, 3, 3, 2, 1])) == [[9, 1, 4], ["litejit.schema"]]


@as_device
def test_a_users_kernel_is_compiled(tmp_path):
    (tmp_path / "ops.py").write_text("""
from litejit import Op, custom_op, kernel

@kernel
def triple(x, out):
    for at in range(x.size):
        out[at] = 3 * x[at]

@custom_op("Triple")
class Triple(Op):
    def prepare(self, node):
        node.output.resize(node.inputs[0].shape)
        node.run(triple, node.inputs[0].flat, node.output.flat)

OPS = [Triple]
""")
    model = ModelBuilder()
    model.output(model.op("Triple", [Spec((2,))], Spec((2,))))
    fill(tmp_path, model.build(), "--ops", tmp_path / "ops.py")
    y, imported = invoked(tmp_path, np.array([1, 5]), setup="from ops import OPS")
    assert y == [3, 15] and "numba" not in imported


def test_a_cache_for_another_machine_has_its_code_and_is_ignored(tmp_path):
    target, in_elf = ("pi4", 183) if system.MACHINE == "x86_64" else ("avx2", 62)
    report = fill(tmp_path, chain(), target=target)
    entries = [path.read_bytes() for path in (tmp_path / "cache").iterdir()]
    objects = [entry.partition(b"\x7fELF")[2] for entry in entries if entry.startswith(cache.CODE)]
    assert [each[14] for each in objects if each] == [in_elf] * report["kernels"]
    x = np.linspace(-1, 1, 32).reshape(4, 8)
    y, imported = invoked(tmp_path, x)
    np.testing.assert_allclose(y, np.tanh(x + 0.5) * x, atol=1e-6)
    assert "llvmlite" in imported


@pytest.mark.parametrize(
    ("reported", "expected"), [("", ["pi4", "pi3"]), ("dotprod", ["pi5"]), ("dotprod i8mm", ["i8mm"]), ("i8mm", [])]
)
def test_an_arm_core_takes_the_targets_with_its_extensions(monkeypatch, reported, expected):
    monkeypatch.setattr(system, "arm_features", reported.split)
    arm = {name: each for name, each in targets.TARGETS.items() if each.machine == "aarch64"}
    assert [name for name, each in arm.items() if each.suits_this_machine()] == expected


@pytest.mark.parametrize(
    ("lacking", "cpuid", "expected"),
    [("", 0x10020, ["avx512", "avx2"]), ("avx512_vnni", 0x10020, ["avx2"]), ("", 0x20, ["avx2"]), ("fma", 0x10020, [])],
    ids=["Cascade Lake", "Skylake", "under Valgrind", "without FMA"],
)
def test_an_x86_core_takes_the_targets_that_it_can_run(monkeypatch, lacking, cpuid, expected):
    flags = "fma movbe f16c abm bmi1 avx2 bmi2 avx512f avx512dq avx512cd avx512bw avx512vl avx512_vnni"
    monkeypatch.setattr(system, "_cpu_description", lambda: [f"flags\t\t: {flags.replace(lacking, '')}\n"])
    monkeypatch.setattr(system, "feature_words", lambda: [0, 0, 0, 0, 0, cpuid])
    assert [name for name in ("avx512", "avx2") if targets.TARGETS[name].suits_this_machine()] == expected


def test_lambdas_on_one_line_have_keys_of_their_own(monkeypatch):
    monkeypatch.setattr(targets, "STAMP", "stamp")
    first, second = (each for each in folds.FOLDS["product"] if getattr(each, "__name__", "") == "<lambda>")
    assert first.__code__.co_firstlineno == second.__code__.co_firstlineno
    assert fingerprint.digest_of(first) != fingerprint.digest_of(second)


def test_mistakes_are_explained(tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(chain())
    out = "--out", tmp_path / "cache"
    assert "no target 'pi6'; choose from avx2, avx512, i8mm, pi3" in error_of("compile", model, "--target", "pi6", *out)
    assert "give both" in error_of("compile", model, "--target", "pi4")
    assert "give both" in error_of("compile", model, *out)
    assert "model.tflite" in error_of("compile", model, "--target", "pi4", "--out", model)
    lock = threading.Lock()
    with pytest.raises(ValueError, match="custom ops must be picklable"):
        api.compile(model, custom_ops=[api.custom_op("Locked")(lambda x: lock and x)], target="pi4", out=out[1])
