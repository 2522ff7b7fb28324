"""TensorFlow Text's own unigram tokenizer. SentencePiece cannot read its model, and splits some text otherwise."""

import array
import re
from typing import Any

from ...opkit import Node, define
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, dynamic_results, flattened, operands, rows_of, splits_of
from .common import STRING, items, single
from .configs import Config, Trie, configured

_SPACE, _SPACES = re.compile(rb"[ \t\r\n]"), re.compile(rb"[ \t\r\n]{2,}")


def _require_known_version(config: Config) -> None:
    if version := config.number(0, "b"):
        raise ValueError(f"the tokenizer's model has the unknown version {version}")


def _trie(table: Config | None) -> Trie:
    return Trie(table.numbers(0, "I") if table else [])


class _Encoder:
    def __init__(self, config: Config) -> None:
        _require_known_version(config)
        self.start, self.end, self.unknown = config.number(1, "i"), config.number(2, "i"), config.number(3, "i", -1)
        self.penalty, self.offset = config.number(4, "f"), config.number(5, "i")
        self.pieces, self.scores = _trie(config.table(6)), config.numbers(7, "f")
        self.squeezes, self.adds_space, self.marks_spaces = (config.number(field, "?") for field in (8, 9, 10))
        self.rules, self.replacements = _trie(config.table(11)), config.bytes(12)

    def _replaced(self, line: bytes, budget: Budget) -> bytes:
        parts, at = [], 0
        while at < len(line):
            end, start = max(self.rules.prefixes(line, at), default=(at + 1, -1))
            new = line[at:end] if start < 0 else self.replacements[start : self.replacements.find(0, start)]
            budget.spend(len(new))
            parts.append(new)
            at = end
        return b"".join(parts)

    def _normalized(self, line: bytes, budget: Budget) -> bytes:
        if line and self.adds_space:
            line = b" " + line
        if self.rules:
            line = self._replaced(line, budget)
        if self.squeezes:
            line = _SPACES.sub(b" ", line).rstrip(b" \t\r\n")
        return _SPACE.sub("▁".encode(), line) if self.marks_spaces else line

    def ids(self, line: bytes, budget: Budget) -> list[int]:
        """Viterbi's search over bytes. A run of unknown bytes is one piece."""
        line = self._normalized(line, budget)
        totals = array.array("f", bytes(4 * len(line) + 8))  # the last is for rounding, which decides close calls
        lasts: list[Any] = [(0, -1)] + [None] * len(line)  # the start and the id of the best path's last piece
        for at in range(len(line)):
            if lasts[at] is None:
                continue
            offers = [(end, self.scores[number], (at, number)) for end, number in self.pieces.prefixes(line, at)]
            if self.unknown >= 0:
                offers.insert(
                    0, (at + 1, self.penalty, lasts[at] if lasts[at][1] == self.unknown else (at, self.unknown))
                )
            for end, score, last in offers:
                totals[-1] = totals[at] + score
                if lasts[end] is None or totals[end] < totals[-1]:
                    totals[end], lasts[end] = totals[-1], last
        found, at = [], len(line)
        while at and lasts[at]:
            at, number = lasts[at]
            found.append(number if number == self.unknown else number + self.offset)
        return found[::-1]


def _tokenize(node: Node) -> None:
    """As in TensorFlow Text, the inputs that would ask for a random split are ignored."""
    model, x, _, _, *flags = operands(node, ["UINT8", STRING, "INT32", "FLOAT32"] + ["BOOL"] * 3, ["INT32", INDEX])

    def tokenize(encoder: _Encoder) -> list[Any]:
        (add_start, add_end, reverse), budget = map(single, flags), Budget(node)
        rows = [[encoder.start] * add_start + encoder.ids(line, budget) + [encoder.end] * add_end for line in items(x)]
        return [flattened(map(reversed, rows) if reverse else rows), splits_of(rows)]

    dynamic_results(node, configured(node, model, _Encoder, tokenize))


def _detokenize(node: Node) -> None:
    model, ids, splits = operands(node, ["UINT8", "INT32", INDEX], [STRING])

    def detokenize(config: Config) -> list[list[bytes]]:
        _require_known_version(config)
        offset, prefix, budget, lines = config.number(1, "i"), b" " * config.number(5, "?"), Budget(node), []
        for row in rows_of(ids, splits):
            pieces = [budget.join([config.string(2, number - offset)]) for number in row]
            lines.append(b"".join([first.removeprefix(prefix) for first in pieces[:1]] + pieces[1:]))
        return [lines]

    dynamic_results(node, configured(node, model, lambda config: config, detokenize))


OPS = [
    define("TFText>FastSentencepieceDetokenize", _detokenize, types="int32", native=False),
    define("TFText>FastSentencepieceTokenize", _tokenize, types="string", native=False),
]
