"""Real scales as the multipliers and shifts that the fixed-point kernels take."""

import numpy as np
from numpy.typing import ArrayLike

from ...jit import Array

MOST_MULTIPLIER = 2.0**28  # one step times this saturates any result of 8 or 16 bits


def round_half_away(values: ArrayLike) -> Array:
    """C's `round`."""
    fractions, whole = np.modf(values)
    return np.asarray(whole + np.trunc(2 * fractions))


def fixed_point_multipliers(reals: ArrayLike) -> tuple[Array, Array]:
    """Each real as `multiplier * 2^(shift - 31)`, in int32 arrays, for `fixed_point.rescale`."""
    reals = np.clip(np.asarray(reals, np.float64), -MOST_MULTIPLIER, MOST_MULTIPLIER)
    if np.isnan(reals).any():
        raise ValueError("the quantization scales give a multiplier that is not a number")
    fractions, shifts = np.frexp(reals)
    multipliers = round_half_away(fractions * 2.0**31)
    carried = multipliers == 2.0**31
    multipliers, shifts = np.where(carried, 2.0**30, multipliers), shifts + carried
    vanished = shifts < -31
    return np.where(vanished, 0, multipliers).astype(np.int32), np.where(vanished, 0, shifts).astype(np.int32)


def fixed_point_multiplier(real: float) -> tuple[np.int32, np.int32]:
    multipliers, shifts = fixed_point_multipliers([real])
    return multipliers[0], shifts[0]
