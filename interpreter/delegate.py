"""LiteRT's delegates are plugins for its C++ runtime, so they are refused."""

import io
from collections.abc import Mapping
from typing import Any


def refusal(delegate: object) -> Exception:
    # It is both an OSError and a ValueError: the two that programs catch to fall back on the CPU.
    return io.UnsupportedOperation(
        f"Failed to load delegate from {delegate!r}: litejit runs models with its own kernels and cannot use "
        "LiteRT's native delegates. Leave out `experimental_delegates`."
    )


class Delegate:
    """Cannot be created; see `load_delegate`."""

    def __init__(self, library: str, options: Mapping[str, Any] | None = None) -> None:
        raise refusal(library)


def load_delegate(library: str, options: Mapping[str, Any] | None = None) -> Delegate:
    """Raise an error that is both a ValueError and an OSError. The library is not opened."""
    return Delegate(library, options)
