"""Small polynomials over named symbols, with which a pass tells what a run of instructions computes."""

import math
from collections.abc import Iterable
from typing import TypeAlias

Monomial: TypeAlias = str  # a letter for each factor, in order
Polynomial: TypeAlias = frozenset[tuple[Monomial, float]]

_ROUNDING = 3e-7  # what is left of `n * (1 / n)` in float32


def polynomial(terms: Iterable[tuple[Monomial, float]]) -> Polynomial:
    sums: dict[Monomial, float] = {}
    for factors, number in terms:
        monomial = "".join(sorted(factors))
        before = sums.get(monomial, 0.0)
        sums[monomial] = 0.0 if is_close(before, -number) else before + number
    return frozenset((monomial, number) for monomial, number in sums.items() if number)


def is_close(left: float, right: float) -> bool:
    return math.isclose(left, right, rel_tol=_ROUNDING)


def symbol(letters: Monomial, number: float = 1.0) -> Polynomial:
    return polynomial([(letters, number)])


def plus(left: Polynomial, right: Polynomial) -> Polynomial:
    return polynomial([*left, *right])


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    return polynomial((first + second, a * b) for first, a in left for second, b in right)


def minus(left: Polynomial, right: Polynomial) -> Polynomial:
    return plus(left, times(right, symbol("", -1.0)))
