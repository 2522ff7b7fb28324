"""A drop-in for `tflite_runtime.interpreter` and `ai_edge_litert.interpreter`."""

# ruff: noqa: E402
import importlib

from .collector import without_collector

without_collector(lambda: importlib.import_module(".api", __name__))  # imports too make many objects that last

from ..schema import Limits
from .api import Interpreter, InterpreterWithCustomOps, OpResolverType
from .delegate import Delegate, load_delegate
from .signature import SignatureRunner

__all__ = [
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "Limits",
    "OpResolverType",
    "SignatureRunner",
    "load_delegate",
]
