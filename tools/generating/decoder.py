"""Runs a language model's prefill and decode signatures over one key and value cache."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...compiled_model import CompiledModel, TensorBuffer
from ...jit import Array
from ...jit.lazy import cached_property

Details: TypeAlias = Mapping[str, Mapping[str, Any]]
Lookup: TypeAlias = Callable[[Sequence[int]], Array]

# The inputs that we fill, by the names that converters give them.
_TOKENS, _POSITIONS, _MASKS = {"tokens", "token_ids"}, {"input_pos", "positions"}, {"mask", "attn_mask"}
_INTEGERS, _FLOATS = ("int32", "int64"), ("float32", "float16")
_KEYS_OR_VALUES = re.compile(r"(kv_cache_[kv]|[kv]_cache)_\d+")
_DECODES_IN_A_PREFILL = 1 / 16  # for each of its tokens. Fewer tokens than that are quicker one by one.


def _not_a_language_model(cause: str) -> ValueError:
    return ValueError(f"this is not a language model that litejit can drive: {cause}")


class Embedder:
    """A model from a token to its embedding, which a bundle may keep apart from the main one."""

    def __init__(self, model: CompiledModel) -> None:
        for index, key in enumerate(model.get_signature_list()):
            inputs = [*model.get_input_tensor_details(key).values()]
            if len(inputs) == 1 and math.prod(inputs[0]["shape"]) == 1:
                self._run = functools.partial(model.run_by_index, index)
                self._inputs, self._outputs = model.create_input_buffers(index), model.create_output_buffers(index)
                return
        raise _not_a_language_model("its embedder has no signature for one token")

    def __call__(self, tokens: Sequence[int]) -> Array:
        token, row = self._inputs[0].get_tensor_details(), self._outputs[0].get_tensor_details()
        rows = []
        for each in tokens:
            self._inputs[0].write(np.array([each], token["dtype"]))
            self._run(self._inputs, self._outputs)
            rows.append(self._outputs[0].read(math.prod(row["shape"]), row["dtype"]))
        return np.array(rows)


class _Signature:
    """Its buffers are made when it first runs, since that prepares it."""

    def __init__(self, model: CompiledModel, key: str, cache: Mapping[str, TensorBuffer]) -> None:
        self._model, self._key, self._cache = model, key, cache
        self.details: Details = model.get_input_tensor_details(key)
        self.fed = {name: each for name, each in self.details.items() if name not in cache}
        self.length = next((math.prod(self.fed[name]["shape"]) for name in _POSITIONS & self.fed.keys()), 0)

    @cached_property
    def inputs(self) -> dict[str, TensorBuffer]:
        return {name: self._model.create_input_buffer_by_name(self._key, name) for name in self.fed} | {**self._cache}

    @cached_property
    def outputs(self) -> dict[str, TensorBuffer]:
        names = [name for name in self._model.get_signature_list()[self._key]["outputs"] if name not in self._cache]
        return {name: self._model.create_output_buffer_by_name(self._key, name) for name in names} | {**self._cache}

    def problem(self, lookups: Mapping[str, Lookup], context: int) -> str | None:
        """Why it cannot be fed."""
        if not self.length:
            return f"{self._key!r} has no input for positions"
        if not self.fed.keys() & {*_TOKENS, *lookups}:
            return f"{self._key!r} has no input for tokens, and no embedder comes with it"
        if self.length > context:
            return f"{self._key!r} is longer than the cache"
        for name, each in self.details.items():
            dtype, shape = each["dtype"], each["shape"]
            if name in self._cache:
                fits = {"dtype": dtype, "shape": shape} == self._cache[name].get_tensor_details() and dtype != "unknown"
            elif name in _MASKS:
                fits = dtype in (*_FLOATS, "bool") and (shape[-1:], math.prod(shape[:-1])) == ([context], self.length)
            elif name in _TOKENS | _POSITIONS:
                fits = dtype in _INTEGERS and math.prod(shape) == self.length
            elif name in lookups:
                fits = dtype in _FLOATS
            else:
                return f"{self._key!r} has the unknown input {name!r}"
            if not fits:
                return f"the input {name!r} of {self._key!r} is {dtype} {shape}"
        return None

    def run(self, tokens: Sequence[int], first: int, lookups: Mapping[str, Lookup]) -> None:
        """Padding follows the tokens, in slots that stay masked until later tokens take them."""
        padding, positions = self.length - len(tokens), np.arange(first, first + self.length)
        for name, each in self.fed.items():
            values: Any
            if name in _MASKS:
                is_open = np.arange(each["shape"][-1]) <= positions[:, None]
                values = is_open if each["dtype"] == "bool" else np.where(is_open, np.float32(0), np.float32(-np.inf))
            elif name in lookups:
                values = np.pad(lookups[name](tokens), [(0, padding), (0, 0)])
                if values.size != math.prod(each["shape"]):
                    raise _not_a_language_model(f"its embedder's rows do not fit {name!r}, which is {each['shape']}")
            else:
                values = positions if name in _POSITIONS else [*tokens, *[0] * padding]
            self.inputs[name].write(np.asarray(values, each["dtype"]))
        self._model.run_by_name(self._key, self.inputs, self.outputs)


class Decoder:
    """`logits` holds the scores of the token that follows those in the cache."""

    def __init__(self, model: CompiledModel, lookups: Mapping[str, Lookup]) -> None:
        self._lookups, signatures = lookups, model.get_signature_list()
        if "logits" not in signatures.get("decode", {}).get("outputs", ()):
            raise _not_a_language_model("it has no signature 'decode' with the output 'logits'")
        details = model.get_input_tensor_details("decode")
        names = [name for name in details if name in signatures["decode"]["outputs"]]
        self._cache = {name: model.create_input_buffer_by_name("decode", name) for name in names}
        self.context = _context(details, names)
        # Any other state, such as a convolution's, can neither skip padding nor go back.
        self._has_slots = all(_KEYS_OR_VALUES.fullmatch(n) and self.context in details[n]["shape"] for n in names)
        self._decode = _Signature(model, "decode", self._cache)
        if problem := self._decode.problem(lookups, self.context):
            raise _not_a_language_model(problem)
        self.logits = self._decode.outputs["logits"]
        dtype, shape = self.logits.get_tensor_details().values()
        if self._decode.length != 1 or dtype not in _FLOATS or {*shape[:-1]} - {1} or not any(shape[-1:]):
            raise _not_a_language_model(f"'decode' must give one row of floats, and gives {dtype} {shape}")
        self.vocabulary: int = shape[-1]
        prefills = [
            _Signature(model, key, self._cache)
            for key, sides in signatures.items()
            if key.startswith("prefill") and {*names} <= {*sides["inputs"]} & {*sides["outputs"]}
        ]
        usable = [each for each in prefills if not each.problem(lookups, self.context)]
        self._prefills = sorted(usable, key=lambda each: each.length)
        self._tokens: list[int] = []  # in the cache
        self._is_whole = True  # no run was interrupted

    @property
    def is_full(self) -> bool:
        return len(self._tokens) >= self.context

    def start_from(self, tokens: Sequence[int]) -> int:
        """Make these the cache's tokens, and return how many of them it lacked."""
        known = next((at for at, (a, b) in enumerate(zip(self._tokens, tokens[:-1])) if a != b), None)
        known = min(len(self._tokens), len(tokens) - 1) if known is None else known
        if not self._has_slots and (known < len(self._tokens) or not self._is_whole):
            known, self._is_whole = 0, False
            for buffer in self._cache.values():
                dtype, shape = buffer.get_tensor_details().values()
                buffer.write(np.zeros(shape, dtype))
        del self._tokens[known:]
        while (left := len(tokens) - 1 - len(self._tokens)) > 0:
            signature = self._signature_for(left)
            # A piece that would pass the end of the cache starts earlier, and repeats some tokens.
            first = min(len(self._tokens), self.context - signature.length)
            self._run(signature, tokens[first : min(first + signature.length, len(tokens) - 1)], first)
        self.append(tokens[-1])
        return len(tokens) - known

    def append(self, token: int) -> None:
        self._run(self._decode, [token], len(self._tokens))

    def _signature_for(self, count: int) -> _Signature:
        filled = [each for each in self._prefills if each.length <= count]
        padded = next((each for each in self._prefills if each.length >= count and self._has_slots), None)
        if padded and count > padded.length * (0.5 if filled else _DECODES_IN_A_PREFILL):
            return padded
        return filled[-1] if filled else self._decode

    def _run(self, signature: _Signature, tokens: Sequence[int], first: int) -> None:
        self._is_whole = False
        signature.run(tokens, first, self._lookups)
        self._tokens[first:] = tokens
        self._is_whole = True


def _context(details: Details, cache: Sequence[str]) -> int:
    """The slots in the cache. Without a mask, keys are [batch, slots, heads, depth] or [batch, heads, slots, depth]."""
    keys = [details[name]["shape"] for name in cache if name.startswith(("kv_cache_k", "k_cache"))]
    masks = [details[name]["shape"] for name in _MASKS & details.keys()]
    sizes = [shape[-1] for shape in masks if shape] or [max(shape[1:3]) for shape in keys if len(shape) == 4]
    if not (cache and sizes):
        raise _not_a_language_model("'decode' has no key and value cache among its inputs and outputs")
    return int(min(sizes))
