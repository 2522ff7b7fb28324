"""Runs a program that was written for LiteRT, tflite-runtime or `tf.lite.Interpreter` on litejit, unmodified.

usage: python -m litejit.compat SCRIPT [ARGUMENTS]
       python -m litejit.compat -m MODULE [ARGUMENTS]
"""

import importlib
import importlib.machinery
import importlib.util
import os
import runpy
import sys
from types import ModuleType

from . import compiled_model, interpreter, stand_ins

__all__ = ["install"]

# With the release of each whose behaviour we follow, for programs that check it.
_PACKAGES = {"tflite_runtime": "2.14.0", "ai_edge_litert": "2.4.1"}
# LiteRT's modules whose names `litejit.compiled_model` has.
_COMPILED_MODEL = (
    "compiled_model",
    "cpu_kernel_mode",
    "cpu_options",
    "environment",
    "gpu_options",
    "hardware_accelerator",
    "tensor_buffer",
)


def install() -> None:
    """Make later imports of the `Interpreter` of tflite-runtime, LiteRT and TensorFlow, and of LiteRT's
    `CompiledModel`, give litejit's.

    None of them need be installed. If one is, the rest of it still works.
    """
    if missing := {name: version for name, version in _PACKAGES.items() if importlib.util.find_spec(name) is None}:
        sys.meta_path.append(stand_ins.Distributions(missing))
    for name, version in missing.items():
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        vars(sys.modules[name])["__version__"] = version
    for name in _PACKAGES:
        _replace(name, "interpreter", interpreter)
    for name in _COMPILED_MODEL:
        _replace("ai_edge_litert", name, compiled_model)
    _replace("ai_edge_litert", "options", stand_ins.options_module())
    if tensorflow := sys.modules.get("tensorflow"):
        stand_ins.patch_tensorflow(tensorflow)
    if not any(isinstance(finder, stand_ins.TensorFlow) for finder in sys.meta_path):
        sys.meta_path.insert(0, stand_ins.TensorFlow())


def _replace(package: str, name: str, module: ModuleType) -> None:
    sys.modules[f"{package}.{name}"] = vars(importlib.import_module(package))[name] = module


def _run(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(__doc__)
    install()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    if not os.path.exists(sys.argv[0]):
        sys.exit(f"litejit.compat: there is no file {sys.argv[0]!r}")
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))  # as `python SCRIPT` has it
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _run(sys.argv[1:])
