"""A drop-in for `tflite_runtime.interpreter` and `ai_edge_litert.interpreter`."""

from litejit.interpreter._interpreter import Interpreter, OpResolverType

__all__ = ["Interpreter", "OpResolverType"]
