"""TensorFlow Text's own unigram tokenizer. SentencePiece cannot read its model, and splits some text otherwise."""

import itertools
import re
from typing import Any

import numpy as np

from ...jit import Array, padded_zeros
from ...kernels.lookup import tries
from ...opkit import Node, define
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, dynamic_results, flattened, operands, rows_of, splits_of
from .common import STRING, items, single
from .configs import Config, Rules, configured, joined

_SPACE, _SPACES = re.compile(rb"[ \t\r\n]"), re.compile(rb"[ \t\r\n]{2,}")


def _require_known_version(config: Config) -> None:
    if version := config.number(0, "b"):
        raise ValueError(f"the tokenizer's model has the unknown version {version}")


def _trie(table: Config | None) -> Array:
    return table.numbers(0, "I") if table else padded_zeros(0, np.uint32)


class _Encoder:
    def __init__(self, config: Config) -> None:
        _require_known_version(config)
        self.start, self.end, self.offset = (config.number(field, "i") for field in (1, 2, 5))
        unknown, penalty = config.number(3, "i", -1), np.float32(config.number(4, "f"))
        self.model = tries.Unigram(_trie(config.table(6)), config.numbers(7, "f"), unknown, penalty)
        self.squeezes, self.adds_space, self.marks_spaces = (config.number(field, "?") for field in (8, 9, 10))
        trie, pool = _trie(config.table(11)), config.bytes(12)
        zeros = np.flatnonzero(np.frombuffer(pool, np.uint8) == 0)  # each replacement ends at one
        self.rules = Rules(trie, pool, lambda at: (at, zeros[zeros.searchsorted(at)] - at)) if trie.size else None

    def _normalized(self, lines: list[bytes], budget: Budget) -> list[bytes]:
        if self.adds_space:
            lines = [line and b" " + line for line in lines]
        if self.rules:
            lines, _ = self.rules.apply(lines, budget)
        if self.squeezes:
            lines = [_SPACES.sub(b" ", line).rstrip(b" \t\r\n") for line in lines]
        return [_SPACE.sub("▁".encode(), line) for line in lines] if self.marks_spaces else lines

    def ids(self, lines: list[bytes], budget: Budget) -> list[list[int]]:
        text, edges = joined(self._normalized(lines, budget))
        totals, paths = padded_zeros(text.size + 1, np.float32), padded_zeros((text.size + 1, 2), np.int64)
        tries.split_unigrams(self.model, text, edges, totals, paths, ids := padded_zeros(text.size, np.int64))
        ends = np.flatnonzero(ids >= 0)
        found = (ids + self.offset * (ids != self.model.unknown))[ends].tolist()
        return [found[first:stop] for first, stop in itertools.pairwise(ends.searchsorted(edges).tolist())]


def _tokenize(node: Node) -> None:
    """As in TensorFlow Text, the inputs that would ask for a random split are ignored."""
    model, x, _, _, *flags = operands(node, ["UINT8", STRING, "INT32", "FLOAT32"] + ["BOOL"] * 3, ["INT32", INDEX])

    def tokenize(encoder: _Encoder) -> list[Any]:
        (add_start, add_end, reverse), budget = map(single, flags), Budget(node)
        rows = [[encoder.start] * add_start + ids + [encoder.end] * add_end for ids in encoder.ids(items(x), budget)]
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
