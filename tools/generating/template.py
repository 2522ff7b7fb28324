"""Turns a conversation into the text that a model was trained on."""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from ..model_file.conventions import Conventions
from .tokenizer import INSTALL_HINT

Message: TypeAlias = Mapping[str, str]

_MOST_SECONDS = 10
_RENDERER = Path(__file__).with_name("render_jinja.py")


def render(conventions: Conventions, messages: Sequence[Message]) -> str:
    """It ends where the model's next answer starts."""
    if conventions.template:
        variables = {**conventions.template_variables, "messages": messages, "add_generation_prompt": True}
        return _render_jinja(conventions.template, variables)
    affixes = {"user": ("", ""), "assistant": ("", "\n"), "system": ("", "\n")} | conventions.affixes
    turns = [each["content"].join(affixes[each["role"]]) for each in messages]
    return "".join([conventions.preamble, *turns, affixes["assistant"][0]])


def _render_jinja(template: str, variables: Mapping[str, object]) -> str:
    """The sandbox limits what a template can reach. Only a process of its own can limit its time and memory."""
    if not importlib.util.find_spec("jinja2"):
        raise RuntimeError(f"the prompt template needs the package `jinja2`; {INSTALL_HINT}")
    job = json.dumps([template, variables, _MOST_SECONDS]).encode()
    try:
        done = subprocess.run([sys.executable, _RENDERER], input=job, capture_output=True, timeout=_MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise ValueError(f"the prompt template ran for over {_MOST_SECONDS} seconds") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[:500] or f"it ended with the status {done.returncode}"
        raise ValueError(f"the prompt template failed: {cause}")
    return done.stdout.decode()
