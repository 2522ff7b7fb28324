"""The op API that our ops and users' ops share. Users import it from `litejit`."""

from ..jit import Part, kernel
from ..schema import Options
from .authoring import custom_op, state_array
from .errors import OpError
from .node import Node, describe
from .op import Definition, Op, Trait, define
from .tensor import Output, Tensor, value_of

__all__ = [
    "Definition",
    "Node",
    "Op",
    "OpError",
    "Options",
    "Output",
    "Part",
    "Tensor",
    "Trait",
    "custom_op",
    "define",
    "describe",
    "kernel",
    "state_array",
    "value_of",
]
