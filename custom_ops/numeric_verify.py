"""NumericVerify, which LiteRT's quantization debugger puts after each layer: the error of a quantized tensor."""

import numpy as np

from ..builtin_ops.elementwise.conversion import affine_parameters
from ..opkit import Node, Trait, define

_LEAST_ENFORCED_TOLERANCE = 0.1  # in steps; LiteRT takes less as a wish for statistics only


def _prepare(node: Node) -> None:
    x, reference = node.require(2)
    x.require_dtype(np.int8, np.uint8, np.int16, np.float16)
    for tensor in (reference, node.output):
        tensor.require_dtype(np.float32)
    if reference.size != x.size:
        raise ValueError(f"{x!r} and {reference!r} must have the same size")
    node.output.resize(x.shape)
    is_float = x.dtype == np.float16
    scales, zeros = (np.ones((), "f"), np.zeros((), "f")) if is_float else affine_parameters(x, x.shape)
    tolerance = float(node.options.get("tolerance", 0))
    enforced = node.options.get("log_if_failed") and tolerance >= _LEAST_ENFORCED_TOLERANCE
    allowed = np.float32(0 if is_float else tolerance) * scales if enforced else np.inf

    def verify() -> None:
        values, wanted = (x.data.astype(np.float32) - zeros) * scales, reference.data.reshape(x.shape)
        errors = values - wanted
        node.output.assign(errors)
        if (wrong := np.flatnonzero(np.abs(errors) > allowed)).size:
            at = wrong[0]
            raise ValueError(
                f"element {at} of {x!r} is {np.ravel(values)[at]} where the float model has {wanted.flat[at]}, "
                "which is beyond the tolerance"
            )

    node.run_python(verify)


OPS = [define("NumericVerify", _prepare, types="int8, uint8, int16, float16", native=False, traits=Trait.NONE)]
