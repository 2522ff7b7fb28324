"""Programs that import tflite-runtime or LiteRT run unmodified."""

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
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)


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
