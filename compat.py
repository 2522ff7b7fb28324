"""Runs a program that was written for LiteRT or tflite-runtime on litejit, unmodified.

usage: python -m litejit.compat SCRIPT [ARGUMENTS]
       python -m litejit.compat -m MODULE [ARGUMENTS]
"""

import importlib
import importlib.machinery
import importlib.util
import os
import runpy
import sys

from . import interpreter

__all__ = ["install"]

# With the release of each whose behaviour we follow, for programs that check it.
_PACKAGES = {"tflite_runtime": "2.14.0", "ai_edge_litert": "2.4.1"}


def install() -> None:
    """Make later imports of `tflite_runtime.interpreter` and `ai_edge_litert.interpreter` give litejit's.

    Neither package need be installed. If one is, its other modules still work.
    """
    for name, version in _PACKAGES.items():
        if importlib.util.find_spec(name) is None:
            spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            vars(sys.modules[name])["__version__"] = version
        sys.modules[f"{name}.interpreter"] = vars(importlib.import_module(name))["interpreter"] = interpreter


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
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))  # as `python SCRIPT` has it
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _run(sys.argv[1:])
