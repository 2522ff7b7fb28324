"""Code points and normal forms. The Unicode tables are Python's."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

from ...opkit import Node, define
from ..attributes import choice, flag, integer, text
from ..tensorflow.ragged_values import INDEX, dynamic_results, operands, rows_of
from .common import CHARACTER, STRING, items, map_items, token_columns

_FORMS = "NFC", "NFD", "NFKC", "NFKD"
# The code points with the property Default_Ignorable_Code_Point, which `unicodedata` lacks.
_IGNORABLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


def _mended(node: Node) -> list[int] | None:
    """What stands for a bad character: nothing, or one code point. None if that is an error."""
    policy = choice(node.options, "errors", "replace", "ignore", "strict")
    replacement = integer(node.options, "replacement_char", 0, 0x10FFFF, 0xFFFD)
    return None if policy == "strict" else [replacement] * (policy == "replace")


def _decode(has_offsets: bool, node: Node) -> None:
    (x,) = operands(node, [STRING], [INDEX, "INT32", "INT64"][: 2 + has_offsets])
    if (encoding := text(node.options, "input_encoding")).lower() not in (b"utf-8", b"utf8"):
        raise ValueError(f"the option 'input_encoding' is {encoding!r}; it must be UTF-8")
    mended, lowest = _mended(node), 0x20 * flag(node.options, "replace_control_characters")

    def codes_of(character: bytes) -> list[int]:
        decoded = character.decode(errors="ignore")
        if decoded and ord(decoded) >= lowest:
            return [ord(decoded)]
        if mended is None and not decoded:
            raise ValueError(f"{x!r} holds a string that is not UTF-8")
        return [integer(node.options, "replacement_char", default=0xFFFD)] if mended is None else mended

    def decode() -> list[Any]:
        rows = [
            [(code, at.start()) for at in CHARACTER.finditer(line) for code in codes_of(at[0])] for line in items(x)
        ]
        columns, splits = token_columns(rows, 2)
        return [splits, *columns[: 1 + has_offsets]]

    dynamic_results(node, decode)


def _encode(node: Node) -> None:
    codes, splits = operands(node, ["INT32", INDEX], [STRING])
    encoding, mended = choice(node.options, "output_encoding", "UTF-8", "UTF-16-BE", "UTF-32-BE"), _mended(node)

    def character(code: int) -> str:
        if 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF:
            return chr(code)
        if mended is None:
            raise ValueError(f"{codes!r} holds {code}, which is no Unicode character")
        return "".join(map(chr, mended))

    dynamic_results(node, lambda: [["".join(map(character, row)).encode(encoding) for row in rows_of(codes, splits)]])


def _rewrite(change: Callable[[str], str], node: Node) -> None:
    """Bytes that are not UTF-8 stay as they are."""
    (x,) = operands(node, [STRING], [STRING])
    map_items(node, x, lambda line: change(line.decode(errors="surrogateescape")).encode(errors="surrogateescape"))


def _normalize(node: Node) -> None:
    form: Any = text(node.options, "normalization_form").decode(errors="replace").upper()
    if form not in _FORMS:
        raise ValueError(f"the option 'normalization_form' is {form!r}; it must be {' or '.join(_FORMS)}")
    _rewrite(partial(unicodedata.normalize, form), node)


def _case_folded(line: str) -> str:
    """Unicode's NFKC_Casefold, which folds each character before it puts marks in order."""
    folded = "".join([unicodedata.normalize("NFKC", character) for character in line]).casefold()
    return unicodedata.normalize("NFKC", _IGNORABLE.sub("", folded))


OPS = [
    define("CaseFoldUTF8", partial(_rewrite, _case_folded), types="string", native=False),
    define("NormalizeUTF8", _normalize, types="string", native=False),
    define("UnicodeDecode", partial(_decode, False), types="string in UTF-8", native=False),
    define("UnicodeDecodeWithOffsets", partial(_decode, True), types="string in UTF-8", native=False),
    define("UnicodeEncode", _encode, types="int32", native=False),
]
