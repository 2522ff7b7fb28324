"""`litejit generate`."""

import io
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..units import counted, printable
from . import options

if TYPE_CHECKING:
    from ..generating.chat import Answer, Chat

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def generate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A .litertlm or .task bundle, or a .tflite file.")],
    prompt: Annotated[
        str | None, typer.Argument(metavar="PROMPT", help="With none it is a chat; - reads it from standard input.")
    ] = None,
    tokenizer: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A tokenizer.json, a SentencePiece model, or their folder.")
    ] = None,
    template: Annotated[Path | None, typer.Option(metavar="FILE", help="A Jinja chat template to use.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Continue the prompt, with no template.")] = False,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="The system's message.")] = None,
    stop: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A text that ends an answer.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most tokens in an answer.")] = None,
    temperature: Annotated[float | None, typer.Option(min=0, metavar="T", help="0 is greedy.")] = None,
    top_k: Annotated[int | None, typer.Option(min=0, metavar="K", help="Draw from the K likeliest; 0 is all.")] = None,
    top_p: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="P", help="Draw from the likeliest that add up to P.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Gives the same text every time.")] = None,
    threads: options.Threads = 1,
    precision: options.Precision = "float32",
    ops: options.Ops = None,
) -> None:
    """Stream a language model's answer, or chat with it.

    Example: litejit generate model.litertlm "Why is the sky blue?"
    """
    from ..generating.chat import Chat

    if isinstance(sys.stdin, io.TextIOWrapper) and prompt in (None, "-"):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)
    with Chat(
        model,
        tokenizer=tokenizer,
        template=template,
        raw=raw,
        system=system,
        stop=stop or (),
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        num_threads=threads,
        precision=precision,
        custom_ops=options.custom_ops(ops),
    ) as chat:
        if prompt is None:
            _converse(chat, max_tokens)
        else:
            _show(chat.send(sys.stdin.read().removesuffix("\n") if prompt == "-" else prompt, max_tokens=max_tokens))


def _note(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _converse(chat: "Chat", max_tokens: int | None) -> None:
    """At a terminal, neither an error nor Ctrl-C in an answer ends the chat."""
    is_typed = sys.stdin.isatty()
    if is_typed:
        _note("Ctrl-C stops an answer, /clear starts again, and Ctrl-D leaves.")
    while True:
        _note("> " * is_typed, end="")
        if not (line := sys.stdin.readline()):
            return _note("\n" * is_typed, end="")
        try:
            if line.strip() == "/clear":
                chat.clear()
            elif line.strip():
                _show(chat.send(line.rstrip("\r\n"), max_tokens=max_tokens))
        except (ValueError, RuntimeError, KeyboardInterrupt) as error:
            if not is_typed:
                raise
            if isinstance(error, Exception):
                _note(f"{printable(str(error))}; /clear starts again")


def _show(answer: "Answer") -> None:
    is_terminal = sys.stdout.isatty()
    try:
        for piece in answer:
            print(_CONTROLS.sub(lambda found: printable(found[0]), piece) if is_terminal else piece, end="", flush=True)
    finally:
        if answer.tokens:
            print(flush=True)
            _note(_speeds(answer))


def _speeds(answer: "Answer") -> str:
    read, written = answer.prompt_tokens, len(answer.tokens)
    text = f"prompt: {counted(read, 'token')}, {read / answer.prefill_seconds:.1f} tokens/s"
    text += f"; answer: {counted(written, 'token')}"
    if answer.decode_seconds:
        text += f", {(written - 1) / answer.decode_seconds:.1f} tokens/s"
    return text + "; stopped by --max-tokens" * answer.reached_max_tokens
