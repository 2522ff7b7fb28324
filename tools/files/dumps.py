"""Tensors as firmware dumps them: raw bytes, C arrays and the lines of a log."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...jit import Array

_DECIMAL = r"[-+]?(?:(?:\d++\.?+\d*+|\.\d++)(?:e[-+]?\d++)?|nan|infinity|inf)"
_HEX, _BYTE = r"0x[\da-f]{1,16}+", r"[\da-f]{2}"
_WORD = rf"(?:-?{_HEX}|{_DECIMAL}|{_BYTE})(?!\w|\.\d)"
_RUN = re.compile(rf"(?<![\w.+-]){_WORD}(?:(?:\],\s*\[|[,;\s])++{_WORD})*+", re.I | re.A)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_COUNTER = re.compile(r"\b(0x[\da-f]+|\d\w*)", re.I)  # a time, an address or an index

_COMMENT = re.compile(r"//[^\n]*+|/\*.*?(?:\*/|\Z)|^[ \t]*+#[^\n]*+", re.S | re.M)
_DEFINE = re.compile(r"^[ \t]*+#[ \t]*+define[ \t]++(\w++)[ \t]++(\{[^\n]*+)", re.M)
_WITHOUT_EQUALS = re.compile(r"(?<=[\w\]])\s*+\{(?=[\s{]*+[-+.\d])")
_SUFFIX = re.compile(r"(?<=[\d.])f$|[ul]{1,3}$", re.I)
_C_TYPES = {"int8_t": "i1", "signed char": "i1", "uint8_t": "u1", "unsigned char": "u1", "int16_t": "i2", "short": "i2"}


@dataclass(frozen=True)
class Block:
    """Flat values. "hex" ones are the bits of bytes or of wider words, which only the tensor's type can tell."""

    label: str
    where: str
    values: Array
    form: Literal["numbers", "hex", "bytes"] = "numbers"
    parts: tuple["Block", ...] = ()  # its lines, if each may be a tensor of its own


@dataclass(frozen=True)
class Dump:
    """A file may hold more than the tensor that is wanted."""

    blocks: list[Block]
    doubt: str = ""  # why it is not a table, if it might be one
    lists: tuple[Block, ...] = ()  # of lines such as "yes: 0.9", which may as well be unrelated


def read_bytes(content: bytes) -> Dump:
    if content.startswith(b"\x93NUMPY"):
        raise ValueError("it is a NumPy file, and not raw bytes; name it .npy")
    return Dump([Block("", "", np.frombuffer(content, np.uint8), "bytes")])


def read_c_arrays(text: str) -> Dump:
    """Every array of numbers with an initializer."""
    blocks, failure = [], "it holds no C array of numbers, such as `int8_t x[] = {1, 2};`"
    text = _COMMENT.sub(" ", _DEFINE.sub(r"\1 = \2\n;", text.replace("\\\n", " ")))
    if re.match(r"\s*[-+.\d]", text):  # the numbers alone, to be included between braces
        text = f"values = {{{text}}}"
    for statement in _WITHOUT_EQUALS.sub("= {", text).split(";"):
        head, _, body = statement.partition("=")
        names = re.findall(r"\w+", head.partition("[")[0])
        if not (names and body.lstrip().startswith("{")):
            continue
        words = [word for word in re.split(r"[\s,{}]+", re.sub(r"\([\w ]+\)", " ", body)) if word]
        try:
            block = _block(names[-1], f"the array {names[-1]}", list(map(_c_literal, words)))
        except ValueError as error:  # a list of labels may stand beside the data
            if '"' not in body:
                raise
            failure = str(error)
            continue
        declared = next((dtype for name, dtype in _C_TYPES.items() if f" {name} " in f" {' '.join(names)} "), None)
        if declared and block.values.dtype == np.int64 and (block.values == block.values.astype(declared)).all():
            block = replace(block, values=block.values.astype(declared))
        blocks.append(block)
    if not blocks:
        raise ValueError(failure)
    return Dump(blocks)


def _c_literal(word: str) -> str:
    word = {"true": "1", "false": "0"}.get(word, word)
    if "0x" in word.lower():
        return word.rstrip("uUlL")
    word = _SUFFIX.sub("", word)
    return str(int(word, 8)) if re.fullmatch(r"-?0[0-7]+", word) else word


def read_log(text: str, doubt: str = "") -> Dump:
    """A line's data is its longest run of numbers. Lines join if they start alike, or go on with bare numbers."""
    groups: list[list[tuple[int, str, list[str]]]] = []
    heading, previous = "", None
    for number, line in enumerate(_COLOUR.sub("", text).split("\n"), 1):
        runs = [run for run in _RUN.finditer(line) if re.search(r"\d|nan|inf|[\s,]", run[0], re.I)]
        if not runs:
            heading, previous = (line, None) if line.strip() else (heading, previous)
            continue
        run = max(runs, key=lambda run: (len(_words(run)), _follows_a_label(run), run.start()))
        label, words = line[: run.start()], _words(run)
        start = " ".join(re.findall(r"[^\W\d]\w*", _COUNTER.sub("", label)))
        goes_on = previous is not None and not start and len(groups[-1][-1][2]) > 1
        if start != previous and not goes_on:
            groups.append([])
            label = label if start else f"{heading} {label}"
        groups[-1].append((number, label, words))
        heading, previous = line if start else "", start
    blocks = [block for group in groups if (block := _joined(group))]
    if not blocks:
        raise ValueError("it holds no list of numbers, such as `1, -2`, `0x01 0xfe` or `01 fe`")
    lone = [group[0] for group in groups if len(group) == len(group[0][2]) == 1]
    adjacent = itertools.groupby(enumerate(lone), lambda each: each[1][0] - each[0])
    return Dump(blocks, doubt, tuple(block for _, run in adjacent if (block := _joined([line for _, line in run]))))


def _words(run: re.Match[str]) -> list[str]:
    return re.split(r"[][,;\s]+", run[0])


def _follows_a_label(run: re.Match[str]) -> bool:
    return bool(re.search(r"([:>]\s+|=\s*)$", run.string[max(run.start() - 8, 0) : run.start()]))


def _joined(lines: list[tuple[int, str, list[str]]]) -> Block | None:
    (first, label, _), last = lines[0], lines[-1][0]
    words = [word for _, _, each in lines for word in each]
    if all(re.fullmatch(_BYTE, word, re.I) for word in words) and not all(map(str.isdigit, words)):
        words = [f"0x{word}" for word in words]
    try:
        whole = _block(label, f"lines {first} to {last}" if last > first else f"line {first}", words)
    except ValueError:  # a word that only looks like a byte
        return None
    parts, start = [], 0
    for number, own_label, each in lines:
        if last > first and len(each) > 1 and re.search(r"[^\W\d]", own_label):
            parts.append(Block(own_label, f"line {number}", whole.values[start : start + len(each)], whole.form))
        start += len(each)
    return replace(whole, parts=tuple(parts)) if len(parts) == len(lines) else whole


def _block(label: str, where: str, words: list[str]) -> Block:
    is_hex, is_number = re.compile(_HEX, re.I).fullmatch, re.compile(rf"-?{_HEX}|{_DECIMAL}", re.I | re.A).fullmatch
    if wrong := next((word for word in words if not is_number(word)), None):
        raise ValueError(f"{where}: {wrong[:40]!r} is not a number")
    if any(map(is_hex, words)) and all(is_hex(word) or word == "0" for word in words):  # "%#x" prints a bare 0
        return Block(label, where, np.array([int(word, 16) for word in words], np.uint64), "hex")
    words = [str(int(word, 16)) if "x" in word.lower() else word for word in words]
    is_whole = all(re.fullmatch(r"[-+]?\d{1,18}", word) for word in words)
    return Block(label, where, np.array(words, str).astype(np.int64 if is_whole else np.float64))
