"""Ops that change and cut strings."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...builtin_ops.elementwise.common import broadcast_shape
from ...opkit import Node, define
from ..attributes import choice, flag, integer
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, coordinates, dynamic_results, operands, sparse_matrix, splits_of
from .common import STRING, bind_joins, items, map_items, single

_CONTINUATIONS = bytes(range(0x80, 0xC0))  # of a character in UTF-8
_SPARSE = "INT64", STRING, "INT64"


def _change_case(of_ascii: Callable[[bytes], bytes], of_unicode: Callable[[str], str], node: Node) -> None:
    (x,) = operands(node, [STRING], [STRING])
    is_unicode = choice(node.options, "encoding", "", "utf-8")
    map_items(node, x, (lambda each: of_unicode(each.decode(errors="replace")).encode()) if is_unicode else of_ascii)


def _strip(node: Node) -> None:
    map_items(node, operands(node, [STRING], [STRING])[0], bytes.strip)


def _length(node: Node) -> None:
    (x,) = operands(node, [STRING], ["INT32"])
    ignored = _CONTINUATIONS if choice(node.options, "unit", "BYTE", "UTF8_CHAR") == "UTF8_CHAR" else b""
    map_items(node, x, lambda each: len(each.translate(None, ignored)))


def _split_at_separator(node: Node) -> None:
    x, separator = operands(node, [STRING] * 2, _SPARSE)
    x.require_rank(1)
    most = integer(node.options, "maxsplit", default=-1)

    def split(line: bytes, at: bytes) -> list[bytes]:
        parts = line.split(at or None, most) if most else [line]
        return [*parts, b""] if 0 < most == len(parts) and not at else parts  # the rest counts even if it is empty

    dynamic_results(node, lambda: sparse_matrix([split(line, single(separator)) for line in items(x)]))


def _split_at_bytes(node: Node) -> None:
    x, delimiters = operands(node, [STRING] * 2, _SPARSE)
    x.require_rank(1)
    skip_empty = flag(node.options, "skip_empty", True)

    def split() -> Any:
        marks = single(delimiters)
        if not marks:
            return sparse_matrix([[line[at : at + 1] for at in range(len(line))] for line in items(x)])
        unify = bytes.maketrans(marks, marks[:1] * len(marks))
        rows: list[list[bytes]] = [line.translate(unify).split(marks[:1]) if line else [] for line in items(x)]
        return sparse_matrix([list(filter(None, row)) for row in rows] if skip_empty else rows)

    dynamic_results(node, split)


def _split_into_bytes(node: Node) -> None:
    (x,) = operands(node, [STRING], ["UINT8", "INT64", "INT32", "INT32"])

    def split() -> list[Any]:
        values, splits = np.frombuffer(Budget(node).join(items(x)), np.uint8), splits_of(items(x))
        starts = coordinates(np.diff(splits).astype(np.int64))[1]
        return [values, splits, starts, starts + 1]

    dynamic_results(node, split)


def _substring(node: Node) -> None:
    x, starts, lengths = operands(node, [STRING, INDEX, INDEX], [STRING])
    lengths.require_shape(starts.shape)
    by_character = choice(node.options, "unit", "BYTE", "UTF8_CHAR") == "UTF8_CHAR"

    def cut(line: bytes, start: int, length: int) -> list[bytes]:
        units: Any = re.findall(rb".[\x80-\xbf]*", line, re.DOTALL) if by_character else line
        if abs(start) > len(units):
            raise ValueError(f"the position {start} is outside a string of length {len(units)}")
        part = units[start:][:length] if length >= 0 else units[start:]
        return part if by_character else [part]

    def parts() -> Iterator[list[bytes]]:
        for line, start, length in np.broadcast(x.data, starts.data, lengths.data):
            yield cut(line, int(start), int(length))

    bind_joins(node, broadcast_shape([x, starts]), parts)


OPS = [
    define("StringLength", _length, types="string", native=False),
    define("StringLower", partial(_change_case, bytes.lower, str.lower), types="string", native=False),
    define("StringSplit", _split_at_bytes, types="string", native=False),
    define("StringSplitV2", _split_at_separator, types="string", native=False),
    define("StringStrip", _strip, types="string", native=False),
    define("StringUpper", partial(_change_case, bytes.upper, str.upper), types="string", native=False),
    define("Substr", _substring, types="string", native=False),
    define("TFText>ByteSplitWithOffsets", _split_into_bytes, types="string", native=False),
]
