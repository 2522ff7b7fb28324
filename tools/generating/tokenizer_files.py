"""A tokenizer that the user names, and the settings that a Hugging Face repository keeps beside it."""

import json
from pathlib import Path
from typing import Any

from ..model_file.conventions import Conventions
from ..model_file.model import naming
from .tokenizer import HuggingFaceTokenizer, SentencePieceTokenizer, Tokenizer

_NAMES = "tokenizer.json", "tokenizer.model"


def tokenizer_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    for name in _NAMES:
        if (path / name).exists():
            return path / name
    raise ValueError(f"{path} has no {' or '.join(_NAMES)}")


def read_tokenizer(path: Path, maps_bytes: bool) -> Tokenizer:
    content = path.read_bytes()
    with naming(path):
        if not content:
            raise ValueError("the tokenizer is empty")
        if path.suffix.lower() == ".json" or content.startswith(b"{"):
            return HuggingFaceTokenizer(content)
        return SentencePieceTokenizer(content, maps_bytes)


def read_text(path: Path) -> str:
    with naming(path):
        return path.read_text(encoding="utf-8-sig")


def conventions_beside(tokenizer: Path) -> Conventions:
    config, generation = (_settings(tokenizer.with_name(f"{name}_config.json")) for name in ("tokenizer", "generation"))
    jinja, template = tokenizer.with_name("chat_template.jinja"), config.get("chat_template")
    if isinstance(template, list):  # several, by name
        template = next((each.get("template") for each in template if _field(each, "name") == "default"), None)
    contents = {key: _field(value, "content") or value for key, value in config.items() if key.endswith("_token")}
    names = {key: value for key, value in contents.items() if isinstance(value, str)}
    found = Conventions(template_variables=names)
    found.template = read_text(jinja) if jinja.exists() else template if isinstance(template, str) else ""
    if found.template:  # it writes its own
        found.start = ()
    ends = generation.get("eos_token_id")
    found.stops += [(each,) for each in (ends if isinstance(ends, list) else [ends]) if isinstance(each, int)]
    found.stops += filter(None, [names.get("eos_token")])
    return found


def _field(value: object, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _settings(path: Path) -> dict[str, Any]:
    text = read_text(path) if path.exists() else "{}"
    with naming(path):
        try:
            settings = json.loads(text)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        if not isinstance(settings, dict):
            raise ValueError("it is not a JSON object")
    return settings
