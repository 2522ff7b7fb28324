"""How to talk to a language model, as its bundle's metadata says."""

import struct
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...schema import protobuf

Tokens: TypeAlias = str | tuple[int, ...]

_ROLES = {1: "user", 2: "assistant", 3: "system"}
_GREEDY = 3
_BYTES_TO_UNICODE = 1


@dataclass
class Conventions:
    start: Tokens | None = None
    stops: list[Tokens] = field(default_factory=list)
    suppressed: list[int] = field(default_factory=list)
    template: str = ""  # Jinja, which comes before the preamble and the affixes
    preamble: str = ""
    affixes: dict[str, tuple[str, str]] = field(default_factory=dict)  # what goes around each role's text
    template_variables: dict[str, str] = field(default_factory=dict)
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    maps_bytes: bool = False  # the tokenizer spells each byte as a letter, as GPT-2's does

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}


def litertlm_conventions(metadata: bytes) -> Conventions:
    """From LiteRT-LM's `LlmMetadata`."""
    root = protobuf.parse(metadata)
    found = Conventions(
        start=_tokens(_child(root, 1)) or None,
        stops=[tokens for each in root.get(2, ()) if (tokens := _tokens(protobuf.parse(each)))],
        suppressed=_ids(_child(root, 9)),
        template=_text(root, 7),
        affixes=_affixes(_child(root, 3), 1),
    )
    sampler = _child(root, 4)
    kind, top_k = (protobuf.integer(protobuf.last(sampler, number)) for number in (1, 2))
    if sampler and kind != _GREEDY and top_k != 1:
        found.top_k, found.top_p, found.temperature = top_k or None, _float(sampler, 3), _float(sampler, 4)
    return found


def task_conventions(metadata: bytes) -> Conventions:
    """From MediaPipe's `LlmParameters`."""
    root = protobuf.parse(metadata)
    stops, older = [each.decode() for each in root.get(5, ()) if each], _child(root, 8)
    affixes = _affixes(_child(root, 17), 2)
    if not affixes and any(around := (_text(older, 2), _text(older, 3))):  # the suffix opens the model's turn too
        affixes = {"user": around, "assistant": ("", "".join(stops[:1]))}
    return Conventions(
        start=(protobuf.integer(protobuf.last(root, 4)),) if 4 in root else _text(root, 6) or None,
        stops=[*stops],
        preamble=_text(older, 1),
        affixes=affixes,
        maps_bytes=_BYTES_TO_UNICODE in protobuf.integers(protobuf.joined(root, 7)),
    )


def _child(message: protobuf.Message, number: int) -> protobuf.Message:
    return protobuf.parse(protobuf.joined(message, number))


def _text(message: protobuf.Message, number: int) -> str:
    return protobuf.last(message, number).decode()


def _float(message: protobuf.Message, number: int) -> float | None:
    if len(payload := protobuf.last(message, number) or bytes(4)) != 4:
        raise ValueError("a sampling setting is not a float")
    return float(f"{struct.unpack('<f', payload)[0]:.7g}") or None


def _ids(message: protobuf.Message) -> list[int]:
    return protobuf.integers(protobuf.joined(message, 1))


def _tokens(union: protobuf.Message) -> Tokens:
    return tuple(_ids(_child(union, 1))) or _text(union, 2)


def _affixes(templates: protobuf.Message, prefix: int) -> dict[str, tuple[str, str]]:
    roles = {role: _child(templates, number) for number, role in _ROLES.items()}
    return {role: (_text(each, prefix), _text(each, prefix + 1)) for role, each in roles.items() if each}
