"""StochasticCastToFloat, which has the inputs of StochasticCastToInt."""

from ...builtin_ops.random.checks import FLOATS, require_type
from ...kernels.random.float_cast import TARGETS, stochastic_float_cast
from ...opkit import Node, Tensor
from .streams import Draw, keyed


def _cast(node: Node, x: Tensor) -> Draw:
    require_type(x, FLOATS)
    require_type(node.output, TARGETS)
    node.output.resize(x.shape)
    return Draw(stochastic_float_cast, (node.output.flat, x.flat.readonly))


OPS = [keyed("StochasticCastToFloat", _cast, 1, f"{', '.join(FLOATS)} to {', '.join(TARGETS)}")]
