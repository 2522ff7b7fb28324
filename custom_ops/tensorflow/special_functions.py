"""The special functions that are never hot. They are computed in float64 and rounded once."""

from functools import partial

import numpy as np

from ...builtin_ops.elementwise.common import FLOATS, alike_inputs, broadcast_shape
from ...jit import Array
from ...kernels.maths import special
from ...opkit import Node, define
from .in_numpy import in_numpy

_BESSEL = {
    "BesselI{}": special.bessel_i,
    "BesselI{}e": special.bessel_ie,
    "BesselJ{}": special.bessel_j,
    "BesselK{}": special.bessel_k,
    "BesselK{}e": special.bessel_ke,
    "BesselY{}": special.bessel_y,
}
# With the number of their inputs.
_FUNCTIONS: dict[str, tuple[special.Function, int]] = {
    **{name.format(order): (partial(function, order), 1) for name, function in _BESSEL.items() for order in (0, 1)},
    "Betainc": (special.incomplete_beta, 3),
    "Dawsn": (special.dawson, 1),
    "Expint": (special.exponential_integral, 1),
    "FresnelCos": (partial(special.fresnel, np.real), 1),
    "FresnelSin": (partial(special.fresnel, np.imag), 1),
    "Igamma": (partial(special.incomplete_gamma, False), 2),
    "Igammac": (partial(special.incomplete_gamma, True), 2),
    "Polygamma": (special.polygamma, 2),
    "Spence": (special.spence, 1),
    "Zeta": (special.zeta, 2),
}


def _prepare(function: special.Function, count: int, node: Node) -> None:
    inputs = alike_inputs(node, count, FLOATS)
    shape = broadcast_shape(inputs)

    def compute(*arrays: Array) -> Array:
        return np.reshape(
            function(*(np.broadcast_to(each, shape).astype(np.float64).ravel() for each in arrays)), shape
        )

    in_numpy(node, shape, compute, *inputs)


OPS = [define(name, partial(_prepare, *entry), types="floats", native=False) for name, entry in _FUNCTIONS.items()]
