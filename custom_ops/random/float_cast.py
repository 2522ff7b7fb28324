"""StochasticCastToFloat, which has the inputs of StochasticCastToInt."""

from litejit.builtin_ops.random_checks import FLOATS, require_type
from litejit.custom_ops.random.streams import Draw, keyed
from litejit.kernels.random.float_cast import TARGETS, stochastic_float_cast
from litejit.opkit import Node, Tensor


def _cast(node: Node, x: Tensor) -> Draw:
    require_type(x, FLOATS)
    require_type(node.output, TARGETS)
    node.output.resize(x.shape)
    return Draw(stochastic_float_cast, (node.output.flat, x.flat.readonly))


OPS = [keyed("StochasticCastToFloat", _cast, 1, f"{', '.join(FLOATS)} to {', '.join(TARGETS)}")]
