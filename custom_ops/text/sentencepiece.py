"""SentencePiece, through its own library."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...opkit import Node, Tensor, Trait, define
from ...schema import protobuf
from ..attributes import flag, text
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, dynamic_results, operands, rows_of
from .common import STRING, Token, items, library, map_items, single, token_columns

_HANDLE, _PIECE, _FLAGS = "RESOURCE", "INT32 STRING", ["BOOL"] * 3


class _Model:
    def __init__(self, proto: bytes) -> None:
        self.processor = library("sentencepiece").SentencePieceProcessor()
        try:
            self.processor.load_from_serialized_proto(proto)
        except RuntimeError as error:
            raise ValueError(f"the option 'model' is not a SentencePiece model: {error}") from None

    def piece(self, number: int) -> bytes:
        if not 0 <= number < len(self.processor):
            raise ValueError(f"the id {number} is not in the vocabulary")
        try:
            piece: str = self.processor.id_to_piece(number)
        except UnicodeDecodeError:
            raise ValueError(f"the model's piece {number} is not UTF-8") from None
        return piece.encode()

    def marker(self, number: int) -> Token:
        if number < 0:
            raise ValueError("the model has no piece for the start or the end of a sentence")
        return self.piece(number), number, 0, 0

    def tokens(self, line: bytes, best: int | None) -> list[list[Token]]:
        """The pieces, ids and offsets of the best split, or of several. Only a SentencePieceText has them all."""
        if best is None:
            splits = [self.processor.encode(line, return_type="serialized_proto")]
        else:
            listed = self.processor.nbest_encode(line, nbest_size=best, return_type="serialized_proto")
            splits = protobuf.parse(listed).get(1, [])
        return [[_token(protobuf.parse(piece)) for piece in protobuf.parse(split).get(2, ())] for split in splits]


def _token(piece: dict[int, list[bytes]]) -> Token:
    return protobuf.last(piece, 1), *(protobuf.integer(protobuf.last(piece, field)) for field in (2, 4, 5))


def _load(node: Node) -> None:
    operands(node, [], [_HANDLE])
    node.output.set_constant(np.array(node.memo("model", [], lambda: _Model(text(node.options, "model"))), object))


def _model(handle: Tensor) -> _Model:
    model = handle.value.item() if handle.size == 1 else None
    if not isinstance(model, _Model):
        raise ValueError(f"{handle!r} is not the handle of a SentencePiece model")
    return model


def _tokenize(has_offsets: bool, node: Node) -> None:
    outputs = [_PIECE, INDEX] + ["INT64"] * 2 * has_offsets
    handle, x, best, _, *flags = operands(node, [_HANDLE, STRING, "INT32", "FLOAT32", *_FLAGS], outputs)
    model, lists_best = _model(handle), flag(node.options, "return_nbest")
    gives_ids = node.output.type == "INT32"

    def split(line: bytes) -> list[list[Token]]:
        if lists_best or has_offsets or not gives_ids:
            return model.tokens(line, single(best) if lists_best else None)
        return [[(b"", number, 0, 0) for number in model.processor.encode(line)]]

    def tokenize() -> list[Any]:
        if lists_best and single(best) < 1:
            raise ValueError(f"{best!r} must be positive with return_nbest")
        if not (lists_best or set(items(best)) <= {0, 1}):
            raise ValueError(f"{best!r} asks for a random split, which is not supported; it must be 0 or 1")
        (add_start, add_end, reverse), rows = map(single, flags), []
        for line in items(x):
            before = [model.marker(model.processor.bos_id())] if add_start else []
            after = [model.marker(model.processor.eos_id())] if add_end else []
            rows += [(before + tokens + after)[:: -1 if reverse else 1] for tokens in split(line)]
        (pieces, ids, *offsets), splits = token_columns(rows, 4)
        return [ids if gives_ids else pieces, splits, *offsets[: 2 * has_offsets]]

    dynamic_results(node, tokenize)


def _detokenize(node: Node) -> None:
    handle, values, splits, _, _, reverse = operands(node, [_HANDLE, _PIECE, INDEX, *_FLAGS], [STRING])
    decode = partial(_model(handle).processor.decode, return_type=bytes)

    def detokenize() -> list[list[bytes]]:
        step, budget = -1 if single(reverse) else 1, Budget(node)
        try:
            return [[budget.join([decode(row[::step])]) for row in rows_of(values, splits)]]
        except IndexError:
            raise ValueError(f"{values!r} holds an id that is not in the vocabulary") from None

    dynamic_results(node, detokenize)


def _look_up(source: str, target: str, method: Callable[[_Model], Callable[[Any], Any]], node: Node) -> None:
    handle, x = operands(node, [_HANDLE, source], [target])
    map_items(node, x, method(_model(handle)))


def _count(node: Node) -> None:
    (handle,) = operands(node, [_HANDLE], ["INT32"])
    node.output.set_constant(len(_model(handle).processor))


_define = partial(define, types="string, int32; needs the extra `text`", native=False, traits=Trait.NONE)
OPS = [
    _define("SentencepieceDetokenizeOp", _detokenize),
    _define("SentencepieceIdToStringOp", partial(_look_up, "INT32", STRING, lambda model: model.piece)),
    _define("SentencepieceOp", _load),
    _define("SentencepieceStringToIdOp", partial(_look_up, STRING, "INT32", lambda model: model.processor.piece_to_id)),
    _define("SentencepieceTokenizeOp", partial(_tokenize, False)),
    _define("SentencepieceTokenizeWithOffsetsOp", partial(_tokenize, True)),
    _define("SentencepieceVocabSizeOp", _count),
]
