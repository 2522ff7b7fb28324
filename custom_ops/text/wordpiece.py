"""BERT's steps from text to ids: normalization, splitting at white space, and WordPiece in its two forms."""

import functools
import itertools
import re
import string
import unicodedata
from typing import Any

import numpy as np

from ...builtin_ops.lookup import tables
from ...jit import padded_zeros
from ...kernels.lookup import tries
from ...opkit import Node, Trait, define
from ..attributes import choice, flag, integer, text
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, dynamic_results, operands, rows_of, splits_of
from .common import CHARACTER, STRING, Token, items, single, token_columns
from .configs import Config, Rules, configured, joined

_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


def _split_at_spaces(node: Node) -> None:
    """The second input has a bit for each code point, which is set for white space."""
    x, bitmap = operands(node, [STRING] * 2, [STRING, "INT64", "INT32", "INT32"])

    def list_spaces() -> set[bytes]:
        bits = np.unpackbits(np.frombuffer(single(bitmap)[: 0x110000 // 8], np.uint8), bitorder="little")
        return {chr(code).encode(errors="ignore") for code in np.flatnonzero(bits).tolist()}

    def words(line: bytes, spaces: set[bytes]) -> list[Token]:
        found, start, at = [], 0, 0
        for character in CHARACTER.findall(line):
            after = at + len(character)
            if character in spaces:
                # TensorFlow Text leaves all but the last byte of a wide space on the word before it.
                found += [(line[start : after - 1], start, after - 1)] * (start < at)
                start = after
            at = after
        return found + [(line[start:], start, at)] * (start < at)

    def split() -> list[Any]:
        spaces = node.memo("spaces", [bitmap], list_spaces) if bitmap.is_constant else list_spaces()
        (tokens, *offsets), splits = token_columns([words(line, spaces) for line in items(x)], 3)
        return [tokens, splits, *offsets]

    dynamic_results(node, split)


class _Wordpiece(tables.Find):
    """Takes the longest piece that a lookup table has, again and again."""

    def prepare(self, node: Node) -> None:
        words, handle = operands(node, [STRING, "RESOURCE"], [STRING, "INT64", "INT64", "INT64"])
        table, options = tables.table_of(handle), node.options
        if table.key_dtype.kind != "O" or table.value_dtype != np.int64:
            raise ValueError(f"{handle!r} must be a table from string to int64")
        self.suffix, self.unknown = text(options, "suffix_indicator"), text(options, "unknown_token")
        self.most_bytes = integer(options, "max_bytes_per_word")
        self.most_characters = integer(options, "max_chars_per_token", default=0)
        self.uses_unknown, self.splits_unknown = (
            flag(options, "use_unknown_token"),
            flag(options, "split_unknown_characters"),
        )
        gives_lengths = choice(options, "output_row_partition_type", "row_lengths", "row_splits") == "row_lengths"

        def tokenize() -> list[Any]:
            vocabulary, budget = table.loaded(), Budget(node)
            (pieces, *offsets), splits = token_columns([self._pieces(w, vocabulary, budget) for w in items(words)], 3)
            return [pieces, np.diff(splits) if gives_lengths else splits, *offsets]

        dynamic_results(node, tokenize)

    def _pieces(self, word: bytes, vocabulary: dict[bytes, int], budget: Budget) -> list[Token]:
        whole = self.unknown if self.uses_unknown else word
        if len(word) > self.most_bytes:
            return [(whole, 0, len(whole))]
        edges = list(itertools.accumulate(map(len, CHARACTER.findall(word)), initial=0))
        pieces, first, reach = [], 0, self.most_characters if self.most_characters > 0 else len(edges)
        while first < len(edges) - 1:
            start, mark = edges[first], self.suffix if first else b""
            for last in range(min(first + reach, len(edges) - 1), first, -1):
                if vocabulary.get(piece := mark + word[start : edges[last]], -1) != -1:
                    break
            else:
                if not self.splits_unknown:
                    return [(whole, 0, len(word))]
                piece = mark + self.unknown if self.uses_unknown else piece
            budget.spend(len(piece))
            pieces.append((piece, start, edges[last]))
            first = last
        return pieces


@functools.lru_cache(1 << 14)
def _kinds(character: bytes) -> bytes:
    """Of each of its bytes. Punctuation and ideographs stand alone."""
    letter, kind = character.decode(errors="ignore") or "a", tries.LETTER
    if letter.isspace() and letter not in "\x1c\x1d\x1e\x1f":
        kind = tries.SPACE
    elif letter in string.punctuation or unicodedata.category(letter)[0] == "P" or _IDEOGRAPH.match(letter):
        kind = tries.ALONE
    return bytes([kind] + [tries.CONTINUATION] * (len(character) - 1))


_BYTE_KINDS = b"".join(_kinds(bytes([byte])) for byte in range(256))


def _kinds_of_line(line: bytes) -> bytes:
    return line.translate(_BYTE_KINDS) if line.isascii() else b"".join(map(_kinds, CHARACTER.findall(line)))


class _FastWordpiece:
    def __init__(self, config: Config) -> None:
        self.suffix, self.unknown, self.splits_text = config.bytes(5), config.bytes(6), config.number(10, "?")
        self.model = tries.Wordpiece(
            trie=config.numbers(0, "I"),
            links=config.numbers(1, "I", 2),
            pool=config.numbers(2, "I"),
            suffix_codes=config.numbers(8, "I"),
            suffix_root=config.number(3, "I"),
            punctuation_node=config.number(9, "I"),
            most_bytes=config.number(4, "i"),
            suffix_length=len(self.suffix),
            unknown=config.number(7, "i"),
        )

    def tokenize(self, lines: list[bytes], budget: Budget) -> list[Any]:
        text, edges = joined(lines)
        kinds = joined(list(map(_kinds_of_line, lines)))[0] if self.splits_text else padded_zeros(text.size, np.uint8)
        tokens, splits = padded_zeros((text.size, 4), np.int64), padded_zeros(edges.size, np.int64)
        tries.split_wordpieces(self.model, text, kinds, edges, tokens, splits)
        ids, starts, ends, is_suffix = columns = tokens[: splits[-1]].T
        budget.spend(int(is_suffix.sum()) * len(self.suffix + self.unknown))
        whole, unknown, firsts = text.tobytes(), self.model.unknown, edges[:-1].repeat(np.diff(splits))
        pieces = [
            self.suffix * marks + (self.unknown if number == unknown else whole[start:end])
            for number, start, end, marks in zip(*columns.tolist())
        ]
        return [pieces, ids, splits, starts - firsts, ends - firsts]


def _tokenize_fast(node: Node) -> None:
    x, model = operands(node, [STRING, "UINT8"], [STRING] + ["INT64"] * 4)
    dynamic_results(node, configured(node, model, _FastWordpiece, lambda fast: fast.tokenize(items(x), Budget(node))))


def _detokenize_fast(node: Node) -> None:
    ids, splits, model = operands(node, ["INT32", INDEX, "UINT8"], [STRING])

    def detokenize(config: Config) -> list[list[bytes]]:
        if not config.number(11, "?"):
            raise ValueError("the tokenizer was built without support_detokenization")
        suffix, is_suffix, budget, lines = config.bytes(5), config.bytes(13), Budget(node), []
        for row in rows_of(ids, splits):
            parts: list[bytes] = []
            for at, number in enumerate(row):
                piece = budget.join([config.string(12, number)])
                parts += (b"" if at else suffix) if is_suffix[number] else b" " * (at > 0), piece
            lines.append(b"".join(parts))
        return [lines]

    dynamic_results(node, configured(node, model, lambda config: config, detokenize))


def _normalizer(config: Config) -> tuple[Rules, int]:
    """A character's value has a bit to say that it changes, and then the place and length of what it becomes."""
    rules = Rules(config.numbers(1, "I"), config.bytes(3), lambda value: (value >> 6 & 0xFFFFFF, value & 0x3F), 1 << 30)
    return rules, config.number(2, "I")


def _normalize_fast(node: Node) -> None:
    x, model = operands(node, [STRING, "UINT8"], [STRING, "INT64", "INT64"])
    has_offsets = flag(node.options, "get_offsets")

    def normalize(normalizer: tuple[Rules, int]) -> list[Any]:
        (rules, value_of_zero), old = normalizer, items(x)
        lines, origins = rules.apply(old, Budget(node), value_of_zero)
        strings, splits = np.array(lines, object).reshape(x.shape), np.array(splits_of(lines))
        if not has_offsets:
            return [strings, [], np.zeros_like(splits)]
        return [strings, np.insert(origins, splits[1:], list(map(len, old))), splits + np.arange(splits.size)]

    dynamic_results(node, configured(node, model, _normalizer, normalize))


OPS = [
    define("FastBertNormalize", _normalize_fast, types="string", native=False),
    define("FastWordpieceTokenizeWithOffsets", _tokenize_fast, types="string", native=False),
    define("TFText>FastWordpieceDetokenize", _detokenize_fast, types="int32", native=False),
    define("TFText>WhitespaceTokenizeWithOffsetsV2", _split_at_spaces, types="string", native=False),
    define("WordpieceTokenizeWithOffsets", _Wordpiece, types="string", native=False, traits=Trait.STATEFUL),
]
