"""TensorFlow's stateful random ops."""

from functools import partial

from litejit.builtin_ops.random import FloatFill, Multinomial
from litejit.builtin_ops.random_checks import FLOATS
from litejit.kernels.random import fills
from litejit.opkit import define

_FLOATS = ", ".join(FLOATS)

OPS = [
    define("RandomUniform", partial(FloatFill, fills.uniform), types=_FLOATS),
    define("RandomStandardNormal", partial(FloatFill, fills.normal), types=_FLOATS),
    define("Multinomial", Multinomial, types=_FLOATS),
]
