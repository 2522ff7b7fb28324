"""The op API that our ops and users' ops share. Users import it from `litejit`."""

from litejit.jit import Part, kernel
from litejit.opkit.authoring import custom_op, state_array
from litejit.opkit.errors import OpError
from litejit.opkit.node import Node
from litejit.opkit.op import Definition, Op, define
from litejit.opkit.tensor import Output, Tensor
from litejit.schema import Options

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
