"""Checked reading of a custom node's options, which a file may fill with anything."""

from collections.abc import Mapping
from typing import Any

INT32_MAX = (1 << 31) - 1


def _given(options: Mapping[str, Any], name: str, default: Any) -> Any:
    if name not in options and default is None:
        raise ValueError(f"the option {name!r} is missing")
    return options.get(name, default)


def integer(
    options: Mapping[str, Any], name: str, low: int = -INT32_MAX - 1, high: int = INT32_MAX, default: int | None = None
) -> int:
    value = _given(options, name, default)
    if not (isinstance(value, int) and low <= value <= high):
        raise ValueError(f"the option {name!r} is {value!r}; it must be an integer from {low} to {high}")
    return int(value)


def integers(
    options: Mapping[str, Any], name: str, low: int = 0, high: int = INT32_MAX, default: tuple[int, ...] | None = None
) -> tuple[int, ...]:
    values = _given(options, name, default)
    if not (isinstance(values, tuple) and all(isinstance(value, int) and low <= value <= high for value in values)):
        raise ValueError(f"the option {name!r} is {values!r}; it must list integers from {low} to {high}")
    return values


def number(options: Mapping[str, Any], name: str, default: float | None = None) -> float:
    value = _given(options, name, default)
    if not isinstance(value, int | float):
        raise ValueError(f"the option {name!r} is {value!r}; it must be a number")
    return float(value)


def flag(options: Mapping[str, Any], name: str, default: bool = False) -> bool:
    return bool(integer(options, name, 0, 1, default))


def choice(options: Mapping[str, Any], name: str, *allowed: str) -> str:
    """The first of `allowed` is the default."""
    value = options.get(name, allowed[0])
    if not (isinstance(value, str) and value in allowed):
        raise ValueError(f"the option {name!r} is {value!r}; it must be {' or '.join(allowed)}")
    return value


def text(options: Mapping[str, Any], name: str, default: str | None = None) -> bytes:
    value = _given(options, name, default)
    if not isinstance(value, str):
        raise ValueError(f"the option {name!r} is {value!r}; it must be a string")
    return value.encode(errors="surrogateescape")
