"""BERT's steps from text to ids: normalization, splitting at white space, and WordPiece in its two forms."""

import functools
import itertools
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...builtin_ops.lookup import tables
from ...opkit import Node, Trait, define
from ..attributes import choice, flag, integer, text
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, dynamic_results, flattened, operands, rows_of, splits_of
from .common import CHARACTER, STRING, Token, items, single, token_columns
from .configs import Config, Trie, configured

_IDEOGRAPHS = [(0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2A6DF), (0x2A700, 0x2CEAF)]
_IDEOGRAPHS += [(0x2F800, 0x2FA1F)]
_NO_NODE = (1 << 32) - 1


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


def _is_space(character: bytes) -> bool:
    return character.decode(errors="ignore").isspace() and character not in b"\x1c\x1d\x1e\x1f"


def _stands_alone(character: bytes) -> bool:
    """Punctuation and ideographs are words of their own."""
    if len(character) == 1:
        return b" " < character < b"\x7f" and not character.isalnum()
    letter = character.decode(errors="ignore") or "a"
    return unicodedata.category(letter)[0] == "P" or any(low <= ord(letter) <= high for low, high in _IDEOGRAPHS)


class _FastWordpiece:
    """LinMaxMatch (Song and others, 2021): where the trie has no way on, a node's link says which pieces to emit.

    A piece's code has its length less one in the low 8 bits, its id in the next 22, and then a bit for a suffix.
    """

    def __init__(self, config: Config) -> None:
        self.trie, self.links, self.pool = (
            Trie(config.numbers(0, "I")),
            config.numbers(1, "I", 2),
            config.numbers(2, "I"),
        )
        self.suffix_root, self.most_bytes = config.number(3, "I"), config.number(4, "i")
        self.suffix, self.unknown, self.unknown_id = config.bytes(5), config.bytes(6), config.number(7, "i")
        self.suffix_codes, self.punctuation_node = config.numbers(8, "I"), config.number(9, "I")
        self.splits_text = config.number(10, "?")

    def _fall_back(self, node: int, codes: list[int], most: int) -> int | None:
        link, pops = self.links[2 * node], self.links[2 * node + 1]
        if (code := self.trie.value(node)) is not None:
            codes.append(code)
        elif link == _NO_NODE:
            return None
        else:
            codes += [self.pool[(pops >> 8) + at] for at in range((pops & 0xFF) + 1)]
        if len(codes) > most:  # a cycle of links would never end
            raise ValueError("the tokenizer's model is not sound: it gives more pieces than there are bytes")
        return int(link)

    def _match(self, steps: list[bytes], first: int) -> tuple[int, int, int, list[int]]:
        """Go as far as one word can. Returns the next step, the bytes taken, the node and the codes so far."""
        node, size, codes = 0, 0, list[int]()
        for at in range(first, len(steps)):
            if size + len(steps[at]) > self.most_bytes:
                return at, size, node, codes
            while (child := self.trie.walk(node, steps[at])) is None:
                if (link := self._fall_back(node, codes, size)) is None:
                    return at, size, node, codes
                node = link
            node, size = child, size + len(steps[at])
        return len(steps), size, node, codes

    def _unknown(self, start: int, end: int) -> list[Token]:
        return [(self.unknown, self.unknown_id, start, end)]

    def _finish(self, line: bytes, start: int, end: int, node: int | None, codes: list[int]) -> list[Token]:
        if node == 0:
            return []
        if node == self.suffix_root and not codes:  # the word is the suffix's mark itself
            codes = list(self.suffix_codes)
            if len(codes) == 1 and codes[0] >> 8 & 0x3FFFFF == self.unknown_id:
                return self._unknown(start, end)
        while node not in (self.suffix_root, self.punctuation_node):
            if node is None:
                return self._unknown(start, end)
            node = self._fall_back(node, codes, end - start)
        tokens, at = [], start
        for code in codes:
            number, after = (
                code >> 8 & 0x3FFFFF,
                at + (code & 0xFF) + 1 + len(self.suffix) * (code >> 30 and at == start),
            )
            piece = self.unknown if number == self.unknown_id else line[at:after]
            tokens.append((self.suffix * (at > start) + piece, number, at, after))
            at = after
        return tokens

    def _of_word(self, word: bytes) -> list[Token]:
        _, size, node, codes = self._match([word[at : at + 1] for at in range(len(word))], 0)
        return self._finish(word, 0, size, node, codes) if size == len(word) else self._unknown(0, len(word))

    def _of_text(self, line: bytes) -> Iterator[Token]:
        steps, at = CHARACTER.findall(line), 0
        edges = list(itertools.accumulate(map(len, steps), initial=0))

        def ends_word(at: int) -> bool:
            return at == len(steps) or _is_space(steps[at]) or _stands_alone(steps[at])

        while at < len(steps):
            first, (at, size, node, codes) = at, self._match(steps, at)
            if size and (ends_word(at) or _stands_alone(steps[at - 1])):
                yield from self._finish(line, edges[first], edges[at], node, codes)
            elif _is_space(steps[at]):
                at += 1
            else:
                at = at + 1 if _stands_alone(steps[at]) else next(filter(ends_word, itertools.count(at + 1)))
                yield from self._unknown(edges[first], edges[at])

    def tokens(self, line: bytes) -> list[Token]:
        return list(self._of_text(line)) if self.splits_text else self._of_word(line)


def _tokenize_fast(node: Node) -> None:
    x, model = operands(node, [STRING, "UINT8"], [STRING] + ["INT64"] * 4)

    def tokenize(tokenizer: _FastWordpiece) -> list[Any]:
        (pieces, ids, *offsets), splits = token_columns(list(map(tokenizer.tokens, items(x))), 4)
        return [pieces, ids, splits, *offsets]

    dynamic_results(node, configured(node, model, _FastWordpiece, tokenize))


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


class _Normalizer:
    """A character's value has a bit to say that it changes, and then the place and length of what it becomes."""

    def __init__(self, config: Config) -> None:
        self.trie, self.value_of_zero, self.pool = Trie(config.numbers(1, "I")), config.number(2, "i"), config.bytes(3)

    def replacement(self, character: bytes) -> bytes | None:
        if character == b"\0":
            value = self.value_of_zero
        else:
            node = self.trie.walk(0, character)
            value = (node and self.trie.value(node)) or 0
        start = value >> 6 & 0xFFFFFF
        return self.pool[start : start + (value & 0x3F)] if value & 1 << 30 else None


def _normalize_fast(node: Node) -> None:
    x, model = operands(node, [STRING, "UINT8"], [STRING, "INT64", "INT64"])
    has_offsets = flag(node.options, "get_offsets")

    def normalize(normalizer: _Normalizer) -> list[Any]:
        lines, rows, budget, replacement = [], [], Budget(node), functools.cache(normalizer.replacement)
        for line in items(x):
            parts, offsets = [], list[int]()
            for match in CHARACTER.finditer(line):
                new = replacement(match[0])
                parts.append(match[0] if new is None else new)
                if has_offsets:
                    offsets += range(*match.span()) if new is None else [match.start()] * len(new)
            lines.append(budget.join(parts))
            rows.append([*offsets, len(line)])
        strings = np.array(lines, object).reshape(x.shape)
        return [strings, flattened(rows), splits_of(rows)] if has_offsets else [strings, [], [0] * (x.size + 1)]

    dynamic_results(node, configured(node, model, _Normalizer, normalize))


OPS = [
    define("FastBertNormalize", _normalize_fast, types="string", native=False),
    define("FastWordpieceTokenizeWithOffsets", _tokenize_fast, types="string", native=False),
    define("TFText>FastWordpieceDetokenize", _detokenize_fast, types="int32", native=False),
    define("TFText>WhitespaceTokenizeWithOffsetsV2", _split_at_spaces, types="string", native=False),
    define("WordpieceTokenizeWithOffsets", _Wordpiece, types="string", native=False, traits=Trait.STATEFUL),
]
