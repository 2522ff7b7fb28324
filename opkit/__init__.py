"""The op API that our ops and users' ops share. Users import it from `litejit`."""

from ..jit import Part, kernel
from ..schema import Options
from .authoring import custom_op, state_array
from .errors import OpError
from .node import Node
from .op import Definition, Op, define
from .tensor import Output, Tensor

__all__ = [
    "Definition",
    "Node",
    "Op",
    "OpError",
    "Options",
    "Output",
    "Part",
    "Tensor",
    "custom_op",
    "define",
    "kernel",
    "state_array",
]
