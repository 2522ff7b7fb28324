"""`llvmlite.ir`, imported on first use. Only a compile needs it, and it would take a twentieth of a warm start."""

import importlib
import types
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llvmlite import ir as ir
else:

    class _Lazy(types.ModuleType):
        def __getattr__(self, name):
            return getattr(importlib.import_module(self.__name__), name)

    ir = _Lazy("llvmlite.ir")
