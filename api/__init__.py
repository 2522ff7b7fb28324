"""A .tflite interpreter with Numba kernels.

The public API is what `litejit`, `litejit.interpreter`, `litejit.compat`, `litejit.models`, `litejit.random` and
`litejit.testing` list in `__all__`, without names that begin with an underscore. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from litejit._benchmarking import bench as bench
    from litejit._compiling import compile as compile
    from litejit._inspecting import inspect as inspect
    from litejit._profiling.measure import profile as profile
    from litejit._running.run import run as run
    from litejit._sampling.sample import sample as sample
    from litejit._validation.validate import validate as validate
    from litejit.interpreter import Interpreter as Interpreter
    from litejit.interpreter import Limits as Limits
    from litejit.interpreter import OpResolverType as OpResolverType
    from litejit.interpreter._control.seeds import RandomNode as RandomNode
    from litejit.interpreter._control.state import State as State
    from litejit.opkit import Node as Node
    from litejit.opkit import Op as Op
    from litejit.opkit import OpError as OpError
    from litejit.opkit import Options as Options
    from litejit.opkit import Output as Output
    from litejit.opkit import Part as Part
    from litejit.opkit import Tensor as Tensor
    from litejit.opkit import custom_op as custom_op
    from litejit.opkit import kernel as kernel
    from litejit.opkit import state_array as state_array

# Loaded on first use, so that importing one layer does not import them all.
_HOMES = {
    "Interpreter": "litejit.interpreter",
    "Limits": "litejit.interpreter",
    "Node": "litejit.opkit",
    "Op": "litejit.opkit",
    "OpError": "litejit.opkit",
    "OpResolverType": "litejit.interpreter",
    "Options": "litejit.opkit",
    "Output": "litejit.opkit",
    "Part": "litejit.opkit",
    "RandomNode": "litejit.interpreter._control.seeds",
    "State": "litejit.interpreter._control.state",
    "Tensor": "litejit.opkit",
    "bench": "litejit._benchmarking",
    "compile": "litejit._compiling",
    "custom_op": "litejit.opkit",
    "inspect": "litejit._inspecting",
    "kernel": "litejit.opkit",
    "profile": "litejit._profiling.measure",
    "run": "litejit._running.run",
    "sample": "litejit._sampling.sample",
    "state_array": "litejit.opkit",
    "validate": "litejit._validation.validate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'litejit' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
