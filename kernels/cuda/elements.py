"""How each type lies in memory, and the value that device code computes with. The 16-bit floats use float32."""

from typing import Any

from numpy import float32, uint8, uint16, uint32

from .primitives import Function, device, from_float16, to_float16


@device
def _unchanged(value: Any) -> Any:
    return value


@device
def _from_bfloat16(bits: Any) -> Any:
    return uint32(uint32(bits) << uint32(16)).view(float32)


@device
def _to_bfloat16(value: Any) -> Any:
    if value != value:
        return uint16(0x7FC0)
    word = float32(value).view(uint32)
    return uint16((word + uint32(0x7FFF) + ((word >> uint32(16)) & uint32(1))) >> uint32(16))


_CONVERSIONS = {
    "float16": (device(lambda bits: from_float16(bits)), device(lambda value: to_float16(value))),
    "bfloat16": (_from_bfloat16, _to_bfloat16),
    "bool": (device(lambda byte: byte != 0), device(lambda truth: uint8(truth))),
}


def conversions(kind: str) -> tuple[Function, Function]:
    """The functions that widen a stored value of the type with this NumPy name, and narrow a result to it."""
    return _CONVERSIONS.get(kind, (_unchanged, _unchanged))
