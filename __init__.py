"""A .tflite interpreter with Numba kernels.

The public API is what `litejit`, `litejit.interpreter`, `litejit.compiled_model`, `litejit.compat`, `litejit.models`,
`litejit.random` and `litejit.testing` list in `__all__`, without names that begin with an underscore. Every other
module is private.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from .moved import MovedModules

if TYPE_CHECKING:
    from .interpreter import Interpreter as Interpreter
    from .interpreter import Limits as Limits
    from .interpreter import OpResolverType as OpResolverType
    from .interpreter.state.seeds import RandomNode as RandomNode
    from .interpreter.state.snapshot import State as State
    from .opkit import Node as Node
    from .opkit import Op as Op
    from .opkit import OpError as OpError
    from .opkit import Options as Options
    from .opkit import Output as Output
    from .opkit import Part as Part
    from .opkit import Tensor as Tensor
    from .opkit import custom_op as custom_op
    from .opkit import kernel as kernel
    from .opkit import state_array as state_array
    from .opkit.c_ops.op import load_op as load_op
    from .tools.benchmarking import bench as bench
    from .tools.caching import cache as cache
    from .tools.comparing.compare import compare as compare
    from .tools.compiling import compile as compile
    from .tools.generating.chat import Answer as Answer
    from .tools.generating.chat import Chat as Chat
    from .tools.generating.chat import generate as generate
    from .tools.inspecting import inspect as inspect
    from .tools.profiling.measure import profile as profile
    from .tools.running.run import run as run
    from .tools.sampling.sample import sample as sample
    from .tools.validation.validate import validate as validate

# Loaded on first use, so that importing one layer does not import them all.
_HOMES = {
    "Answer": "litejit.tools.generating.chat",
    "Chat": "litejit.tools.generating.chat",
    "Interpreter": "litejit.interpreter",
    "Limits": "litejit.interpreter",
    "Node": "litejit.opkit",
    "Op": "litejit.opkit",
    "OpError": "litejit.opkit",
    "OpResolverType": "litejit.interpreter",
    "Options": "litejit.opkit",
    "Output": "litejit.opkit",
    "Part": "litejit.opkit",
    "RandomNode": "litejit.interpreter.state.seeds",
    "State": "litejit.interpreter.state.snapshot",
    "Tensor": "litejit.opkit",
    "bench": "litejit.tools.benchmarking",
    "cache": "litejit.tools.caching",
    "compare": "litejit.tools.comparing.compare",
    "compile": "litejit.tools.compiling",
    "custom_op": "litejit.opkit",
    "generate": "litejit.tools.generating.chat",
    "inspect": "litejit.tools.inspecting",
    "kernel": "litejit.opkit",
    "load_op": "litejit.opkit.c_ops.op",
    "profile": "litejit.tools.profiling.measure",
    "run": "litejit.tools.running.run",
    "sample": "litejit.tools.sampling.sample",
    "state_array": "litejit.opkit",
    "validate": "litejit.tools.validation.validate",
}
__all__ = list(_HOMES)

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'litejit' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
