"""A drop-in for `tflite_runtime.interpreter` and `ai_edge_litert.interpreter`."""

import gc
import importlib
from typing import TYPE_CHECKING, Any

# Imports make only objects that last, so the collector waits. `jit.collector` could not pause it before NumPy loads.
_collects = gc.isenabled()
try:
    gc.disable()
    from .api import Interpreter, InterpreterWithCustomOps, OpResolverType
    from .delegate import Delegate, load_delegate
    from .signature import SignatureRunner
finally:
    if _collects:
        if not gc.get_freeze_count():  # this makes them old with no pass
            gc.freeze()
            gc.unfreeze()
        gc.enable()

__all__ = [
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "Limits",
    "OpResolverType",
    "SignatureRunner",
    "load_delegate",
]

if TYPE_CHECKING:
    from ..schema import Limits
else:

    def __getattr__(name: str) -> Any:
        if name != "Limits":  # a stored plan runs without the schema
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("litejit.schema").Limits

    def __dir__() -> list[str]:
        return __all__
