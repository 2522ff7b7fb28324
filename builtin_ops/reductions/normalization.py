"""L2_NORMALIZATION and LOCAL_RESPONSE_NORMALIZATION."""

import numpy as np

from ...jit import LANES
from ...kernels.reductions import normalization as kernels
from ...opkit import Node, Output, Tensor, define
from .softmax import require_quantization, transform_rows


def _prepare_l2(node: Node) -> None:
    (x,), output, activation = node.require(1), node.output, node.options["fused_activation_function"]
    x.require_dtype(np.float32, np.int8, np.uint8)
    output.require_dtype(x.dtype)
    if activation != "NONE":
        raise ValueError(f"it cannot fuse the activation {activation}")
    if x.dtype == np.float32:
        return transform_rows(node, kernels.l2_normalize, x, output, np.float32(1e-6))
    require_quantization(output, 128, 128 if x.dtype == np.uint8 else 0)
    transform_rows(node, kernels.quantized_l2_normalize, x, output, np.int32(x.zero_point))


def local_response(node: Node, x: Tensor, output: Output, radius: int, bias: float, alpha: float, beta: float) -> None:
    """Size the output and bind `x * (bias + alpha * s)^-beta`; `s` sums the squares within `radius` channels."""
    x.require_dtype(np.float32)
    x.require_rank(4)
    output.require_dtype(np.float32)
    if radius < 0:
        raise ValueError(f"the radius is {radius}; it must not be negative")
    output.resize(x.shape)
    if x.size:
        depth = x.shape[3]
        how = kernels.Response(depth, min(radius, depth - 1), *map(np.float32, (bias, alpha, beta)))
        scratch = node.scratch((node.threads, depth + 2 * how.radius + LANES), np.float32)
        node.run_parallel(kernels.local_response, x.size // depth, x.flat, output.flat, scratch, how, cycles=2 * x.size)


def _prepare_local_response(node: Node) -> None:
    (x,) = node.require(1)
    local_response(node, x, node.output, *(node.options[name] for name in ("radius", "bias", "alpha", "beta")))


OPS = [
    define("L2_NORMALIZATION", _prepare_l2, 2, "float32, int8, uint8"),
    define("LOCAL_RESPONSE_NORMALIZATION", _prepare_local_response, 1, "float32"),
]
