"""Ops that change, cut, join and hash strings."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...builtin_ops.movement.operands import integers, positive_axis
from ...kernels.lookup.farmhash import fingerprints
from ...opkit import Node, define
from .. import attributes
from ..attributes import choice, flag, integer, text
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, dynamic_results, flattened, operands, rows_of, sparse_matrix, splits_of
from .common import STRING, items, map_items, single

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


def _bind_joins(node: Node, shape: list[int], rows: Callable[[], Any]) -> None:
    output, separator = node.output, text(node.options, "separator", "")
    output.resize(shape)

    def join() -> None:
        budget = Budget(node)
        output.assign(np.array([budget.join(row, separator) for row in rows()], object).reshape(shape))

    node.run_python(join)


def _join(node: Node) -> None:
    parts = operands(node, [STRING] * max(len(node.inputs), 1), [STRING])
    shape = max((part.shape for part in parts), key=len)
    for part in parts:
        if part.ndim:
            part.require_shape(shape)
    _bind_joins(node, list(shape), lambda: zip(*(np.broadcast_to(part.data, shape).flat for part in parts)))


def _reduce_join(node: Node) -> None:
    x, listed = operands(node, [STRING, "INT32"], [STRING])
    axes = [positive_axis(axis, x.ndim) for axis in integers(listed)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{listed!r} names an axis twice")
    kept, keep_dims = [axis for axis in range(x.ndim) if axis not in axes], flag(node.options, "keep_dims")
    shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape) if keep_dims or axis in kept]
    matrix = math.prod(shape), math.prod(x.shape[axis] for axis in axes)
    _bind_joins(node, shape, lambda: x.data.transpose(kept + axes[::-1]).reshape(matrix).tolist())


def _n_grams(node: Node) -> None:
    words, splits = operands(node, [STRING, INDEX], [STRING, INDEX])
    options = node.options
    separator, left, right = (text(options, name) for name in ("separator", "left_pad", "right_pad"))
    widths, most_pads = attributes.integers(options, "ngram_widths", 1), integer(options, "pad_width")
    keep_short = flag(options, "preserve_short_sequences")
    if keep_short and most_pads < 0:
        raise ValueError("preserve_short_sequences needs a pad_width that is not negative")

    def grams_of(row: list[bytes], width: int, budget: Budget) -> list[bytes]:
        pads = width - 1 if most_pads < 0 else min(most_pads, width - 1)
        count = len(row) + 2 * pads - width + 1
        if count <= 0:
            return []
        budget.spend(8 * count * width)  # the work, which empty words would hide
        padded = [left] * pads + row + [right] * pads
        return [budget.join(padded[at : at + width], separator) for at in range(count)]

    def list_grams() -> tuple[list[bytes], list[int]]:
        rows, budget = [], Budget(node)
        for row in rows_of(words, splits):
            grams = flattened(grams_of(row, width, budget) for width in widths) if words.size else []
            rows.append(grams or (grams_of(row, len(row) + 2 * most_pads, budget) if keep_short and row else []))
        return flattened(rows), splits_of(rows)

    dynamic_results(node, list_grams)


def _hash_to_buckets(node: Node) -> None:
    (x,), output = operands(node, [STRING], ["INT64"]), node.output
    buckets = np.uint64(integer(node.options, "num_buckets", 1, (1 << 63) - 1))
    output.resize(x.shape)

    def step() -> None:
        strings, by_length = items(x), defaultdict(list)
        for at, string in enumerate(strings):
            by_length[len(string)].append(at)
        for length, places in by_length.items():
            keys = np.frombuffer(b"".join([strings[at] for at in places]), np.uint8).reshape(len(places), length)
            output.data.flat[places] = fingerprints(keys) % buckets

    node.run_python(step)


def _as_string(node: Node) -> None:
    (x,) = operands(node, ["INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"], [STRING])
    if flag(node.options, "scientific") or flag(node.options, "shortest") or node.options.get("precision", -1) != -1:
        raise ValueError("an integer takes none of the options precision, scientific and shortest")
    width, fill = integer(node.options, "width", -1, 1024, -1), choice(node.options, "fill", "", " ", "0", "+", "-")
    spec = f"%{fill}{width if width > 0 else ''}d".encode()
    map_items(node, x, lambda number: spec % number)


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


OPS = [
    define("AsString", _as_string, types="integers", native=False),
    define("ReduceJoin", _reduce_join, types="string", native=False),
    define("StringJoin", _join, types="string", native=False),
    define("StringLength", _length, types="string", native=False),
    define("StringLower", partial(_change_case, bytes.lower, str.lower), types="string", native=False),
    define("StringNGrams", _n_grams, types="string", native=False),
    define("StringSplit", _split_at_bytes, types="string", native=False),
    define("StringSplitV2", _split_at_separator, types="string", native=False),
    define("StringStrip", _strip, types="string", native=False),
    define("StringToHashBucketFast", _hash_to_buckets, types="string", native=False),
    define("StringToNumber", _to_number, types="string to float32, float64 and integers", native=False),
    define("StringUpper", partial(_change_case, bytes.upper, str.upper), types="string", native=False),
]
