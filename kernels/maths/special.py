"""Special functions in NumPy, on float64 vectors of one length. At their edges they follow TensorFlow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import Array

# B(2k) / (2k)! for k from 1, where B is Bernoulli's numbers.
_BERNOULLI = tuple(
    number / math.factorial(2 * k)
    for k, number in enumerate((1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510), 1)
)
_MOST_TERMS = 10_000
_SHIFT = 12  # asymptotic series are exact to rounding from here on
_NODES = np.arange(33) * 0.2  # for integrals with the weight exp(-s^2)

Function = Callable[..., Any]


def _select(arguments: tuple[Array, ...], *cases: tuple[Any, Function | float]) -> Any:
    """Each element takes the first case whose condition holds, or NaN. A function sees only its own elements."""
    result = np.full(arguments[0].shape, np.nan)
    is_open = ~np.isnan(arguments).any(0)
    for condition, value in cases:
        if (chosen := is_open & condition).any():
            result[chosen] = value(*(each[chosen] for each in arguments)) if callable(value) else value
            is_open &= ~chosen
    return result


def _series(count: int, ratio: Callable[[int], Any], weight: Callable[[int], float] = lambda k: 1) -> Any:
    """The weighted sum of terms that start at 1, where term k is `ratio(k)` times the one before."""
    total: Any = weight(count)
    for k in range(count, 0, -1):
        total = weight(k - 1) + total * ratio(k)
    return total


def _fraction(first: Array, term: Function, *arguments: Array) -> Any:
    """`1 / (first + a1 / (b1 + a2 / ...))` by Lentz's method, where `term(k, *arguments)` gives `a` and `b`."""
    result, active = 1 / first, np.arange(first.size)
    above, below = np.full_like(first, np.inf), first
    for k in range(1, _MOST_TERMS):
        a, b = term(k, *arguments)
        above, below = (np.where(each == 0, 1e-300, each) for each in (b + a / above, b + a / below))
        result[active] *= (change := above / below)
        goes_on = np.abs(change - 1) > 1e-15
        if not goes_on.any():
            return result
        active, above, below = active[goes_on], above[goes_on], below[goes_on]
        arguments = tuple(each[goes_on] for each in arguments)
    raise ValueError(f"a parameter is so large that the function does not converge in {_MOST_TERMS} terms")


# Bessel functions, of order 0 or 1


def _power_series(order: int, sign: int, x: Array, count: int, weight: Callable[[int], float] = lambda k: 1) -> Any:
    """I for a sign of 1, and J for -1."""
    step = sign * x * x / 4
    return (x / 2) ** order * _series(count, lambda k: step / (k * (k + order)), weight)


def _logarithmic_series(order: int, sign: int, x: Array) -> Any:
    """What K and Y share near 0."""

    def digammas(k: int) -> float:
        return sum(1 / n for top in (k, k + order) for n in range(1, top + 1)) / 2 - np.euler_gamma

    return np.log(x / 2) * _power_series(order, sign, x, 14) - _power_series(order, sign, x, 14, digammas)


def _hankel_integral(order: int, z: Array) -> Any:
    """`K(z) * exp(z) * sqrt(2 z / pi)` by the trapezoid rule. It holds off the negative axis, and far along it."""
    weights = np.exp(-(_NODES**2)) * _NODES ** (2 * order) * np.where(_NODES, 2, 1)
    inverse = 0.5 / z
    return sum(w * np.sqrt(1 + s * s * inverse) ** (2 * order - 1) for s, w in zip(_NODES, weights / weights.sum()))


def bessel_ie(order: int, x: Array) -> Any:
    size = np.abs(x)
    return np.sign(x) ** order * _select(
        (size,),
        (size < 25, lambda x: _power_series(order, 1, x, 48) * np.exp(-x)),
        (True, lambda x: _hankel_integral(order, -x) / np.sqrt(2 * np.pi) / np.sqrt(x)),
    )


def bessel_i(order: int, x: Array) -> Any:
    root = np.exp(np.abs(x) / 2)
    return bessel_ie(order, x) * root * root


def bessel_ke(order: int, x: Array) -> Any:
    return _select(
        (x,),
        (x <= 0, np.inf),
        (x < 2, lambda x: (order / x + (2 * order - 1) * _logarithmic_series(order, 1, x)) * np.exp(x)),
        (True, lambda x: _hankel_integral(order, x) * np.sqrt(np.pi / 2 / x)),
    )


def bessel_k(order: int, x: Array) -> Any:
    return bessel_ke(order, x) * np.exp(-x)


def _hankel(order: int, x: Array) -> Any:
    """J + iY."""
    turn = (1 - 1j) * (-1j) ** order
    return _hankel_integral(order, -1j * x) * np.exp(1j * x) * turn / np.sqrt(np.pi) / np.sqrt(x)


def bessel_j(order: int, x: Array) -> Any:
    size = np.abs(x)
    near, far = (lambda x: _power_series(order, -1, x, 14)), (lambda x: _hankel(order, x).real)
    return np.sign(x) ** order * _select((size,), (size < 2, near), (True, far))


def bessel_y(order: int, x: Array) -> Any:
    return _select(
        (x,),
        (x <= 0, -np.inf),
        (x < 2, lambda x: (_logarithmic_series(order, -1, x) - order / x) * (2 / np.pi)),
        (True, lambda x: _hankel(order, x).imag),
    )


# Incomplete gamma and beta functions


def _deviance(a: Array, x: Array) -> Any:
    """`a * log(a / x) + x - a`, without cancellation."""
    return x - a - a * np.where(np.abs(x - a) < a / 2, np.log1p((x - a) / a), np.log(x) - np.log(a))


def _log_gamma_rest(a: Array) -> Any:
    """`lgamma(a) - a * log(a) + a`, which stays small where its terms do not."""

    def stirling(a: Array) -> Any:
        terms = (each * math.factorial(2 * k) * a ** (-2 * k - 1) for k, each in enumerate(_BERNOULLI))
        return np.log(2 * np.pi / a) / 2 + sum(terms)

    return _select((a,), (a < _SHIFT, lambda a: np.vectorize(math.lgamma)(a) - a * np.log(a) + a), (True, stirling))


def _upper_fraction(a: Array, x: Array) -> Any:
    """The upper incomplete gamma function, over `x^a * exp(-x)`."""
    return _fraction(x - a + 1, lambda k, a, x: (k * (a - k), x - a + (2 * k + 1)), a, x)


def incomplete_gamma(is_upper: bool, a: Array, x: Array) -> Any:
    def factor(a: Array, x: Array) -> Any:
        return np.exp(-_deviance(a, x) - _log_gamma_rest(a))

    def near_zero(a: Array, x: Array) -> Any:
        lower = factor(a, x) / a * _series(20, lambda k: x / (a + k))
        return 1 - np.minimum(lower, 1) if is_upper else np.minimum(lower, 1)

    def from_below(a: Array, x: Array) -> Any:
        rest = x * _fraction(a - x + 1, lambda k, a, x: ((k + 1) * x, a - x + (k + 1)), a, x)
        lower = factor(a, x) / (a - x + rest)
        return 1 - lower if is_upper else lower

    def from_above(a: Array, x: Array) -> Any:
        upper = factor(a, x) * _upper_fraction(a, x)
        return upper if is_upper else 1 - upper

    return _select(
        (a, x),
        ((x == 0) & (not is_upper), 0),
        ((a <= 0) | (x < 0), np.nan),
        ((x == 0) | (a == np.inf), is_upper),
        (x == np.inf, not is_upper),
        (x < 1, near_zero),
        (x < a, from_below),
        (True, from_above),
    )


def _lower_beta(a: Array, b: Array, x: Array, rest: Array) -> Any:
    def term(k: int, a: Array, b: Array, x: Array) -> tuple[Any, float]:
        m = k // 2
        return x * (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) / ((a + (k - 1)) * (a + k)), 1.0

    exponent = _log_gamma_rest(a + b) - _log_gamma_rest(a) - _log_gamma_rest(b)
    exponent -= _deviance(a, (a + b) * x) + _deviance(b, (a + b) * rest)
    return np.exp(exponent) / a * _fraction(np.ones_like(x), term, a, b, x)


def incomplete_beta(a: Array, b: Array, x: Array) -> Any:
    return _select(
        (a, b, x),
        ((a < 0) | (b < 0) | (a + b == 0) | (x < 0) | (x > 1), np.nan),
        ((a == 0) | (b == 0), lambda a, b, x: a == 0),
        ((x == 0) | (x == 1), lambda a, b, x: x),
        (x < (a + 1) / (a + b + 2), lambda a, b, x: _lower_beta(a, b, x, 1 - x)),
        (True, lambda a, b, x: 1 - _lower_beta(b, a, 1 - x, x)),
    )


# Sums of powers


def _power_sum(s: Array, q: Array) -> Any:
    """Hurwitz's zeta of a positive `q`, by the Euler-Maclaurin formula. For an `s` of 1 it is minus digamma."""
    far = q + _SHIFT
    total = np.where(s == 1, -np.log(far), far ** (1 - s) / (s - 1)) + far**-s / 2
    derivative = far**-s * s / far
    for k, each in enumerate(_BERNOULLI, 1):
        total += each * derivative
        derivative = derivative * ((s + 2 * k - 1) / far) * ((s + 2 * k) / far)
    return sum(((q + k) ** -s for k in reversed(range(_SHIFT))), total)


def _continued_sum(s: Array, q: Array) -> Any:
    def reflected(s: Array, q: Array) -> Any:
        return _power_sum(s, q - np.floor(q)) + (-1) ** s * (_power_sum(s, np.ceil(q) - q) - _power_sum(s, 1 - q))

    return _select(
        (s, q),
        (q > 0, _power_sum),
        (q == np.floor(q), lambda s, q: np.where(s % 2, np.nan, np.inf)),
        (s == np.floor(s), reflected),
    )


def zeta(s: Array, q: Array) -> Any:
    return _select((np.minimum(s, 1e300), q), (s == 1, np.inf), (s > 1, _continued_sum))


def polygamma(n: Array, x: Array) -> Any:
    def derivative(n: Array, x: Array) -> Any:
        return (-1) ** (n + 1) * np.exp(np.vectorize(math.lgamma)(np.minimum(n, 1e9) + 1)) * _continued_sum(n + 1, x)

    return _select((n, x), ((n >= 0) & (n == np.floor(n)), derivative))


# Integrals


def dawson(x: Array) -> Any:
    return _select(
        (x,),
        (np.abs(x) < 6.5, lambda x: x * np.exp(-x * x) * _series(120, lambda k: x * x / k, lambda k: 1 / (2 * k + 1))),
        (True, lambda x: 0.5 / x * _series(40, lambda k: (k - 0.5) / (x * x))),
    )


def exponential_integral(x: Array) -> Any:
    return _select(
        (x,),
        (x < 40, lambda x: np.euler_gamma + np.log(x) + _series(120, lambda k: x / k, lambda k: k and 1 / k)),
        (True, lambda x: np.exp(x / 2) / x * np.exp(x / 2) * _series(38, lambda k: k / x)),
    )


def fresnel(part: Function, x: Array) -> Any:
    """`part` picks the cosine integral, which is the real part, or the sine integral."""

    def near(x: Array) -> Any:
        return part(x * _series(32, lambda k: 0.5j * np.pi * x * x / k, lambda k: 1 / (2 * k + 1)))

    def far(x: Array) -> Any:
        tail = _upper_fraction(np.full_like(x, 0.5), -0.5j * np.pi * x * x)
        return 0.5 - part(x / 2 * np.exp(0.5j * np.pi * (x * x % 4)) * tail)

    size = np.abs(x)
    return np.sign(x) * _select((size,), (size < 1.5, near), (size < 1e17, far), (True, 0.5))


def spence(x: Array) -> Any:
    """The dilogarithm of `1 - x`."""

    def series(u: Array) -> Any:
        """Of `exp(-u)`."""
        return u - u * u / 4 + sum(each * u ** (2 * k + 1) / (2 * k + 1) for k, each in enumerate(_BERNOULLI, 1))

    def small(x: Array) -> Any:
        return np.pi**2 / 6 - np.log(x) * np.log1p(-x) - series(-np.log1p(-x))

    return _select(
        (x,),
        (x == 0, np.pi**2 / 6),
        (x < 0.5, small),
        (x <= 2, lambda x: series(-np.log(x))),
        (True, lambda x: -small(1 / x) - np.log(x) ** 2 / 2),
    )
