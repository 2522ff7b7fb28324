"""A drop-in for `tflite_runtime.interpreter` and `ai_edge_litert.interpreter`."""

from litejit.interpreter._delegate import Delegate, load_delegate
from litejit.interpreter._interpreter import Interpreter, InterpreterWithCustomOps, OpResolverType
from litejit.interpreter._signature import SignatureRunner
from litejit.schema import Limits

__all__ = [
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "Limits",
    "OpResolverType",
    "SignatureRunner",
    "load_delegate",
]
