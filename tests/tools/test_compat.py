"""Programs that import tflite-runtime or LiteRT run unmodified."""

import importlib.util
import subprocess
import sys

import pytest

PROGRAM = """
import importlib.util, sys
import sibling
import tflite_runtime.interpreter as tflite
import tflite_runtime
from ai_edge_litert import interpreter
from ai_edge_litert.interpreter import Interpreter, load_delegate

assert __name__ == "__main__" and tflite_runtime.__version__ and importlib.util.find_spec("tflite_runtime")
assert tflite.Interpreter is interpreter.Interpreter is Interpreter
print(Interpreter.__module__.split(".")[0], sys.argv[1:])
sys.exit(3)
"""


def python(*arguments, cwd):
    quiet = "-Wignore:ai-edge-litert support for Python"
    return subprocess.run([sys.executable, quiet, *arguments], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(("folder", "target"), [(".", ["app/program.py"]), ("app", ["-m", "program"])])
def test_a_script_or_module_keeps_its_arguments_imports_and_exit_status(tmp_path, folder, target):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "program.py").write_text(PROGRAM)
    (tmp_path / "app" / "sibling.py").touch()
    result = python("-m", "litejit.compat", *target, "-m", "x", cwd=tmp_path / folder)
    assert (result.stdout, result.stderr, result.returncode) == ("litejit ['-m', 'x']\n", "", 3)


@pytest.mark.parametrize(("arguments", "message"), [([], "usage:"), (["-m"], "usage:"), (["gone.py"], "no file")])
def test_bad_command_lines(tmp_path, arguments, message):
    result = python("-m", "litejit.compat", *arguments, cwd=tmp_path)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


def test_installing_twice_leaves_an_installed_packages_other_modules(tmp_path):
    (package := tmp_path / "tflite_runtime").mkdir()
    for name in ("__init__", "interpreter", "other"):
        (package / f"{name}.py").write_text(f"print({name!r})")
    code = "import litejit.compat as c; c.install(); c.install(); from tflite_runtime import interpreter as i, other"
    assert python("-c", f"{code}; print(i.__name__)", cwd=tmp_path).stdout == "__init__\nother\nlitejit.interpreter\n"


TENSORFLOW = """
import sys
import litejit.compat, litejit.interpreter as ours
if sys.argv[1] == "early":
    import tensorflow
litejit.compat.install()
litejit.compat.install()
assert ("tensorflow" in sys.modules) == (sys.argv[1] == "early")

import tensorflow as tf
from tensorflow import lite
from tensorflow.lite.python.interpreter import Interpreter

assert tf.lite.Interpreter is lite.Interpreter is Interpreter is ours.Interpreter
assert lite.experimental.OpResolverType is ours.OpResolverType and lite.experimental.load_delegate is ours.load_delegate
print(tf.__version__)
print(tf.keras, lite.for_the_converter)
"""


@pytest.mark.parametrize("when", ["early", "late"])
def test_an_installed_tensorflow_keeps_all_but_its_interpreter(tmp_path, when):
    (folder := tmp_path / "tensorflow" / "lite" / "python").mkdir(parents=True)
    (folder / "interpreter.py").write_text("Interpreter = OpResolverType = load_delegate = 'theirs'")
    (folder.parent / "experimental.py").write_text("from .python.interpreter import OpResolverType, load_delegate")
    (folder.parent / "__init__.py").write_text(
        "from . import experimental\nfrom .python.interpreter import Interpreter\nfor_the_converter = Interpreter"
    )
    (folder.parents[1] / "__init__.py").write_text("from . import lite\n__version__, keras = '2.1', 'keras'")
    result = python("-c", TENSORFLOW, when, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("2.1\nkeras theirs\n", "")


def test_without_tensorflow_there_is_only_its_interpreter(tmp_path):
    if importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow is installed")
    result = python("-c", TENSORFLOW, "late", cwd=tmp_path)
    assert result.stdout.startswith("2.") and "no attribute 'keras': TensorFlow is not installed" in result.stderr


def test_a_packages_metadata_gives_its_version(tmp_path):
    code = """
import importlib.metadata as metadata, litejit.compat
litejit.compat.install()
litejit.compat.install()
import ai_edge_litert, tflite_runtime
for name in ("tflite-runtime", "tflite_runtime", "TFLite.Runtime"):
    assert metadata.version(name) == tflite_runtime.__version__
assert metadata.version("ai-edge-litert") == ai_edge_litert.__version__
assert [each.name.replace("_", "-") for each in metadata.distributions()].count("tflite-runtime") == 1
metadata.version("tflite-runtime-nightly")
"""
    assert "No package metadata was found for tflite-runtime-nightly" in python("-c", code, cwd=tmp_path).stderr


def test_litert_keeps_its_vendors_options(tmp_path):
    pytest.importorskip("ai_edge_litert.qualcomm_options")
    code = """
import litejit.compat, litejit.compiled_model
litejit.compat.install()
from ai_edge_litert.options import IntelOpenVinoOptions, Options, QualcommOptions
assert Options is litejit.compiled_model.Options
print(type(Options(qualcomm_options=QualcommOptions()).qualcomm_options).__module__)
"""
    assert python("-c", code, cwd=tmp_path).stdout == "ai_edge_litert.qualcomm_options\n"
