"""Tensors as firmware dumps them: blocks of flat values, among which the wanted one has yet to be found."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...jit import Array

DECIMAL = r"[-+]?(?:(?:\d+(?:\.\d*|(?!\.))|\.\d+)(?:e[-+]?\d+)?|nan|infinity|inf)"
HEX = r"0x[\da-f]{1,16}"

_is_hex = re.compile(HEX, re.I).fullmatch
_is_number = re.compile(rf"-?{HEX}|{DECIMAL}", re.I | re.A).fullmatch
_is_whole = re.compile(r"[-+]?\d{1,18}").fullmatch


@dataclass(frozen=True)
class Block:
    """Flat values. "hex" ones are the bits of bytes or of wider words, which only the tensor's type can tell."""

    label: str
    where: str
    values: Array
    form: Literal["numbers", "hex", "bytes"] = "numbers"
    decimals: int = 0  # that were printed
    parts: tuple["Block", ...] = ()  # its lines, if each may be a tensor of its own
    may_be_hex: bool = False


@dataclass(frozen=True)
class Dump:
    """A file may hold more than the tensor that is wanted."""

    blocks: list[Block]
    doubt: str = ""  # why a part of it was not read, or why it is not a table
    lists: tuple[Block, ...] = ()  # of values such as "yes: 0.9", which may as well be unrelated


def read_bytes(content: bytes) -> Dump:
    if content.startswith(b"\x93NUMPY"):
        raise ValueError("it is a NumPy file, and not raw bytes; name it .npy")
    return Dump([Block("", "", np.frombuffer(content, np.uint8), "bytes")])


def block_of(label: str, where: str, words: list[str]) -> Block:
    if wrong := next((word for word in words if not _is_number(word)), None):
        raise ValueError(f"{where}: {wrong[:40]!r} is not a number")
    if any(map(_is_hex, words)) and all(_is_hex(word) or word == "0" for word in words):  # "%#x" prints a bare 0
        return Block(label, where, np.array([int(word, 16) for word in words], np.uint64), "hex")
    words = [str(int(word, 16)) if "x" in word.lower() else word for word in words]
    return Block(label, where, numbers_of(words), decimals=decimals_of(words))


def numbers_of(words: list[str]) -> Array:
    return np.array(words, str).astype(np.int64 if all(map(_is_whole, words)) else np.float64)


def decimals_of(words: Iterable[str]) -> int:
    """The most that any has after its point. With an exponent, that says nothing of how they were rounded."""
    fractions = {word.partition(".")[2] for word in words} - {""}
    return max(map(len, fractions), default=0) if all(map(str.isdigit, fractions)) else 0
