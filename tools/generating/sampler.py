"""Chooses the next token, with a small model of its own that ends in a Multinomial."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...compiled_model import CompiledModel, TensorBuffer
from ...models import ModelBuilder, Spec

_CLOSED = np.float32(-np.inf)
_MOST_SHARPNESS, _LEAST_TOP_P = 1e30, 1e-30
_TOKEN = Spec([1, 1], np.int32)


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0
    top_k: int = 0  # 0 keeps all
    top_p: float = 1

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"the temperature must be 0 or a positive number, not {self.temperature!r}")
        if not isinstance(self.top_k, numbers.Integral) or self.top_k < 0:
            raise ValueError(f"top-k must be a whole number that is not negative, not {self.top_k!r}")
        if not 0 <= self.top_p <= 1:
            raise ValueError(f"top-p must be from 0 to 1, not {self.top_p!r}")

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1 or self.top_p == 0


class Sampler:
    def __init__(self, logits: TensorBuffer, sampling: Sampling, suppressed: Sequence[int], seed: int | None) -> None:
        details = logits.get_tensor_details()
        content = _build(details["shape"], details["dtype"], sampling, suppressed)
        self._model = CompiledModel.from_buffer(content, seed=seed)
        self._inputs, self._outputs = [logits], self._model.create_output_buffers(0)

    def choose(self) -> int:
        """From what the buffer of logits holds now."""
        self._model.run_by_index(0, self._inputs, self._outputs)
        token, *logits = self._outputs
        if not all(math.isfinite(each.read(1, np.float32)[0]) for each in logits):
            raise RuntimeError("the model's logits are NaN or infinite")
        return int(token.read(1, np.int32)[0])

    def close(self) -> None:
        self._model.close()


def _build(shape: Sequence[int], dtype: str, sampling: Sampling, suppressed: Sequence[int]) -> bytes:
    """From logits to a token, and the logits that must be finite: its own, and for a draw the largest."""
    model, size = ModelBuilder(), shape[-1]
    logits = model.op("RESHAPE", [Spec(shape, dtype), [1, size]], Spec([1, size], dtype))
    if dtype != "float32":
        logits = model.op("CAST", [logits], Spec([1, size]))
    if suppressed:
        closed = np.where(np.isin(np.arange(size), suppressed), _CLOSED, np.float32(0))
        logits = model.op("ADD", [logits, closed], Spec([1, size]))
    if sampling.is_greedy:
        token, checked = model.op("ARG_MAX", [logits, np.int32(1)], Spec([1], np.int32)), []
    else:
        largest = model.op("REDUCE_MAX", [logits, [1]], Spec([1]))
        token, checked = _draw(model, logits, largest, size, sampling), [largest]
    model.output(token, _pick(model, logits, token, Spec([1, 1])), *checked)
    return model.build()


def _draw(model: ModelBuilder, logits: int, largest: int, size: int, sampling: Sampling) -> int:
    """The temperature applies first, then top-k, then top-p."""
    count, ranked = min(sampling.top_k or size, size), None
    row = Spec([1, count])
    if count < size:
        logits, ranked = model.op("TOPK_V2", [logits, np.int32(count)], [row, Spec([1, count], np.int32)])
    # With the largest at 0, no temperature makes it overflow.
    sharpness = np.float32(min(max(1 / sampling.temperature, 1 / _MOST_SHARPNESS), _MOST_SHARPNESS))
    logits = model.op("MUL", [model.op("SUB", [logits, largest], row), sharpness], row)
    drawn = _nucleus(model, logits, count, sampling.top_p) if sampling.top_p < 1 else _multinomial(model, logits, count)
    return drawn if ranked is None else _pick(model, ranked, drawn, _TOKEN)


def _multinomial(model: ModelBuilder, logits: int, count: int) -> int:
    """With no finite logit the op gives `count`. The caller refuses such logits, but first it picks one."""
    return model.op("MINIMUM", [model.op("MULTINOMIAL", [logits, np.int32(1)], _TOKEN), np.int32(count - 1)], _TOKEN)


def _nucleus(model: ModelBuilder, logits: int, count: int, top_p: float) -> int:
    """Top-p with no sort. While the tokens likelier than the drawn one reach `top_p`, it draws again among those."""
    row, mass = Spec([1, count]), Spec([1])
    state, test, body = [row, row, _TOKEN, mass], model.subgraph(), model.subgraph()
    *_, likelier_mass = map(test.input, state)
    test.output(test.op("GREATER_EQUAL", [likelier_mass, np.float32(max(top_p, _LEAST_TOP_P))], Spec([1], bool)))

    left, chances, _, _ = map(body.input, state)
    drawn = _multinomial(body, left, count)
    is_likelier = body.op("GREATER", [left, _pick(body, left, drawn, Spec([1, 1]))], Spec([1, count], bool))
    likelier_mass = body.op("SUM", [body.op("SELECT_V2", [is_likelier, chances, np.float32(0)], row), [1]], mass)
    body.output(body.op("SELECT_V2", [is_likelier, left, _CLOSED], row), chances, drawn, likelier_mass)

    first: list[Any] = [logits, model.op("SOFTMAX", [logits], row), [[0]], np.ones(1, np.float32)]
    return model.op("WHILE", first, state, {"cond_subgraph_index": test.index, "body_subgraph_index": body.index})[2]


def _pick(model: ModelBuilder, row: int, index: int, result: Spec) -> int:
    return model.op("GATHER", [row, index], result, {"axis": 1, "batch_dims": 1})
