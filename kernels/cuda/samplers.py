"""The twin of each CPU sampler that has one. It takes the same arguments but the runner, and returns launches."""

from collections.abc import Callable

from ..random import fills as cpu_fills
from ..random.multinomial import multinomial as cpu_multinomial
from ..random.parameterized import parameterized_truncated_normal
from ..random.stochastic_cast import stochastic_cast as cpu_stochastic_cast
from ..random.truncated import truncated_normal
from . import fills, multinomial, parameterized, stochastic_cast
from .launch import Launch

TWINS: dict[Callable[..., None], Callable[..., list[Launch]]] = {
    cpu_fills.uniform: fills.uniform,
    cpu_fills.normal: fills.normal,
    cpu_fills.bits: fills.bits,
    cpu_fills.integers: fills.integers,
    truncated_normal: fills.truncated_normal,
    parameterized_truncated_normal: parameterized.parameterized_truncated_normal,
    cpu_multinomial: multinomial.multinomial,
    cpu_stochastic_cast: stochastic_cast.stochastic_cast,
}
