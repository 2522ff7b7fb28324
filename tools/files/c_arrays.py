"""The arrays of numbers in a C or C++ file."""

import re
from dataclasses import replace

import numpy as np

from .dumps import Block, Dump, block_of

_NOT_CODE = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#[^\n]*', re.S | re.M)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\{[^\n]*)", re.M)
_WITHOUT_EQUALS = re.compile(r"(?<=[\w\]])\s*\{(?=[\s{]*[-+.\d])")
_CAST = re.compile(r"\([A-Za-z_][\w ]*\)")
_SUFFIX = re.compile(r"(?<=[\d.])f$|[ul]{1,3}$", re.I)
_TYPES = {
    "i1": ("int8_t", "signed char", "q7_t"),
    "u1": ("uint8_t", "unsigned char"),
    "i2": ("int16_t", "short", "q15_t"),
    "f8": ("float", "double", "float32_t"),
}


def read_c_arrays(text: str) -> Dump:
    """Every array of numbers with an initializer. Labels, pointers and structures may stand beside them."""
    blocks, failures = [], []
    text = _DEFINE.sub(r"\1 = \2\n;", text.replace("\\\n", " "))
    text = _NOT_CODE.sub(lambda found: '""' if found[0].startswith('"') else " ", text)
    if re.match(r"\s*[-+.\d]", text):  # the numbers alone, to be included between braces
        text = f"values = {{{text}}}"
    for statement in _WITHOUT_EQUALS.sub("= {", text).split(";"):
        head, _, body = statement.partition("=")
        names = re.findall(r"\w+", head.partition("[")[0])
        if names and body.lstrip().startswith("{") and not body.lstrip("{ \t\n").startswith('"'):
            try:
                blocks.append(_array(names, body))
            except ValueError as error:
                failures.append((len(body), str(error)))
    _, failure = max(failures, default=(0, ""))  # the longest is likeliest to be the data
    if not blocks:
        raise ValueError(failure or "it holds no C array of numbers, such as `int8_t x[] = {1, 2};`")
    return Dump(blocks, failure)


def _array(names: list[str], body: str) -> Block:
    words = [_literal(word) for word in re.split(r"[\s,{}()]+", _CAST.sub(" ", body)) if word]
    block, declaration = block_of(names[-1], f"the array {names[-1]}", words), f" {' '.join(names)} "
    declared = next((dtype for dtype, known in _TYPES.items() if any(f" {c} " in declaration for c in known)), None)
    if declared == "f8":  # `float x[] = {0xff}` holds 255.0, and not those bits
        return replace(block, values=block.values.astype(declared), form="numbers")
    if declared and block.values.dtype == np.int64 and (block.values == block.values.astype(declared)).all():
        return replace(block, values=block.values.astype(declared))
    return block


def _literal(word: str) -> str:
    word = {"true": "1", "false": "0"}.get(word, word)
    if "0x" in word.lower():
        return word.rstrip("uUlL")
    word = _SUFFIX.sub("", word)
    return str(int(word, 8)) if re.fullmatch(r"-?0[0-7]+", word) else word
