"""A model's regular expressions. They run on RE2, as in TensorFlow, so one search takes linear time."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...opkit import Node, Tensor, define
from ..attributes import flag, text
from ..budget import Budget
from ..tensorflow.ragged_values import dynamic_results, operands
from .common import STRING, Token, items, library, map_items, token_columns

# A character of several bytes. To RE2 a surrogate is one too.
_RUNE = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|[\xe1-\xef][\x80-\xbf])[\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}"
)


def _compiled(pattern: bytes) -> Any:
    re2 = library("re2")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"the pattern {pattern!r} is not valid: {error.args[0].decode(errors='replace')}") from None


def _operands(node: Node, is_static: bool, names: list[str], result: str) -> tuple[Tensor, list[bytes]]:
    """The strings to search, and those that are options of a static op and inputs of its twin."""
    x, *given = operands(node, [STRING] * (1 if is_static else 1 + len(names)), [result])
    return x, [text(node.options, name) for name in names] if is_static else list(map(_string, given))


def _string(tensor: Tensor) -> bytes:
    if tensor.size != 1:
        raise ValueError(f"{tensor!r} must hold one string")
    value: bytes = tensor.value.item()
    return value


def _matches(pattern: Any, line: bytes) -> Iterator[Any]:
    """By RE2's rule, an empty match cannot follow another match at once. Its Python module follows Python's rule."""
    at, last_end = 0, -1
    while at <= len(line) and (match := pattern.search(line, at)):
        start, end = match.span()
        if start == end == last_end:
            character = _RUNE.match(line, at)
            at = character.end() if character else at + 1
        else:
            yield match
            at = last_end = end


def _template(rewrite: bytes, groups: int) -> Callable[[Any], list[bytes]]:
    parts: list[bytes | int] = []
    for at, part in enumerate(re.split(rb"\\(.?)", rewrite, flags=re.DOTALL)):
        is_group = at % 2 and part != b"\\"
        if is_group and not (part.isdigit() and int(part) <= groups):
            raise ValueError(f"in the rewrite {rewrite!r}, a backslash must precede another or a group's number")
        parts += [int(part)] if is_group else [part] if part else []
    return lambda match: [(match[part] or b"") if isinstance(part, int) else part for part in parts]


def _replace(is_static: bool, node: Node) -> None:
    x, (source, rewrite) = _operands(node, is_static, ["pattern", "rewrite"], STRING)
    pattern, is_global = _compiled(source), flag(node.options, "replace_global", True)
    expand = _template(rewrite, pattern.groups)

    def replace(line: bytes) -> bytes:
        parts, at, budget = list[bytes](), 0, Budget(node)
        for match in _matches(pattern, line):
            parts += line[at : match.start()], budget.join(expand(match))
            at = match.end()
            if not is_global:
                break
        return b"".join([*parts, line[at:]])

    map_items(node, x, replace)


def _full_match(is_static: bool, node: Node) -> None:
    x, (source,) = _operands(node, is_static, ["pattern"], "BOOL")
    pattern = _compiled(source)
    map_items(node, x, lambda line: pattern.fullmatch(line) is not None)


def _split(node: Node) -> None:
    x, *given = operands(node, [STRING] * 3, [STRING, "INT64", "INT64", "INT64"])
    delimiter, kept = map(_string, given)
    pattern, is_kept = _compiled(delimiter), _compiled(kept).fullmatch
    if not pattern.groups:
        raise ValueError(f"the pattern {delimiter!r} must have the delimiter as its first group")

    def tokens(line: bytes) -> list[Token]:
        spans, at, view = [], 0, memoryview(line)
        while match := pattern.search(view[at:]):  # as in TensorFlow, `^` matches after each delimiter
            if not match.end() or match.start(1) < 0:
                raise ValueError(f"the delimiter {delimiter!r} matches an empty string")
            start, end = (at + each for each in match.span(1))
            spans += [(at, start)] * (at < start) + [(start, end)] * bool(kept and is_kept(line[start:end]))
            at += match.end()
        return [(line[start:end], start, end) for start, end in spans + [(at, len(line))] * (at < len(line))]

    def split() -> list[Any]:
        columns, splits = token_columns(list(map(tokens, items(x))), 3)
        return [*columns, splits]

    dynamic_results(node, split)


_TYPES = "string; needs the extra `text`"
OPS = [
    define("RegexFullMatch", partial(_full_match, False), types=_TYPES, native=False),
    define("RegexReplace", partial(_replace, False), types=_TYPES, native=False),
    define("RegexSplitWithOffsets", _split, types=_TYPES, native=False),
    define("StaticRegexFullMatch", partial(_full_match, True), types=_TYPES, native=False),
    define("StaticRegexReplace", partial(_replace, True), types=_TYPES, native=False),
]
