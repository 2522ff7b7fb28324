"""A drop-in for `tflite_runtime.interpreter` and `ai_edge_litert.interpreter`."""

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
