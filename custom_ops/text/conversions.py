"""Ops that turn numbers and bytes into strings, and back."""

import base64
import math
import re
from typing import Any

import numpy as np

from ...jit import Array
from ...opkit import Node, define
from ..attributes import choice, flag, integer
from ..budget import Budget
from ..tensorflow.ragged_values import dynamic_results, operands
from .common import STRING, items, map_items

_INTEGERS, _FLOATS = "INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64", "FLOAT16 BFLOAT16 FLOAT32 FLOAT64"


def _as_string(node: Node) -> None:
    (x,), options = operands(node, [f"{_INTEGERS} {_FLOATS} BOOL"], [STRING]), node.options
    width, precision = (integer(options, name, -1, 1024, -1) for name in ("width", "precision"))
    fill = choice(options, "fill", "", " ", "0", "+", "-").strip("+ " if x.dtype.kind == "u" else "")  # as in C
    styles = "e" * flag(options, "scientific") + "g" * flag(options, "shortest")
    is_real = x.type in _FLOATS.split()
    if len(styles) > is_real or (precision >= 0 and not is_real):
        raise ValueError("only floats take the option precision, and one of scientific and shortest")
    digits = f".{precision}" if precision >= 0 else ""
    spec = f"%{fill}{width if width > 0 else ''}{digits}{styles or ('f' if is_real else 'd')}".encode()

    def spelled(number: float) -> bytes:
        if x.type == "BOOL":
            return b"true" if number else b"false"
        return (spec if math.isfinite(number) else spec.replace(b"%0", b"%")) % number  # C pads no "inf" with zeros

    map_items(node, x, spelled)


_INTEGER = re.compile(rb"\s*[+-]?\d{1,100}\s*")
_REAL = re.compile(rb"\s*[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)\s*", re.IGNORECASE)


def _to_number(node: Node) -> None:
    (x,) = operands(node, [STRING], ["FLOAT32 FLOAT64 INT32 INT64 UINT32 UINT64"])
    dtype = node.output.dtype

    @np.errstate(over="ignore")
    def parse(string: bytes) -> Any:
        if dtype.kind == "f":
            if _REAL.fullmatch(string):
                return dtype.type(float(string))
        elif _INTEGER.fullmatch(string) and np.iinfo(dtype).min <= int(string) <= np.iinfo(dtype).max:
            return int(string)
        raise ValueError(f"{string[:100]!r} is not a decimal number of the type {dtype}")

    map_items(node, x, parse)


def _decode_raw(node: Node) -> None:
    (x,), dtype = operands(node, [STRING], [f"{_INTEGERS} {_FLOATS}"]), node.output.dtype
    is_little = flag(node.options, "little_endian", True)

    def decode() -> list[Array]:
        length, *others = set(map(len, items(x))) or [0]
        if others or length % dtype.itemsize:
            raise ValueError(f"the strings of {x!r} must have one length, which is a multiple of {dtype.itemsize}")
        values = np.frombuffer(Budget(node).join(items(x)), dtype).reshape(*x.shape, length // dtype.itemsize)
        return [values if is_little else values.byteswap()]

    dynamic_results(node, decode)


def _encode_base64(node: Node) -> None:
    (x,), dropped = operands(node, [STRING], [STRING]), b"" if flag(node.options, "pad") else b"="
    map_items(node, x, lambda string: base64.urlsafe_b64encode(string).rstrip(dropped))


def _decode_base64(node: Node) -> None:
    def decode(string: bytes) -> bytes:
        letters = string.rstrip(b"=")
        missing = -len(letters) % 4
        if not re.fullmatch(rb"[\w-]*", letters) or missing == 3 or len(string) - len(letters) not in (0, missing):
            raise ValueError(f"{string[:100]!r} is not base64 in the alphabet for URLs")
        return base64.urlsafe_b64decode(string + b"==")

    map_items(node, operands(node, [STRING], [STRING])[0], decode)


OPS = [
    define("AsString", _as_string, types="integers, floats, bool", native=False),
    define("DecodeBase64", _decode_base64, types="string", native=False),
    define("DecodeRaw", _decode_raw, types="string to floats and integers", native=False),
    define("EncodeBase64", _encode_base64, types="string", native=False),
    define("StringToNumber", _to_number, types="string to float32, float64 and integers", native=False),
]
