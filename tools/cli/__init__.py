"""The command line. Each module here parses one command, calls the function behind it and prints the result."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated

import typer

from ...jit.system import OUTPUT_ENCODING
from ..units import printable
from . import bench, cache, compare, compile, demo, generate, inspect, profile, run, sample, validate

_FAILED = 2  # 1 and 3 are verdicts of `validate`

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for _command in (
    demo.demo,
    run.run,
    sample.sample,
    generate.generate,
    validate.validate,
    compare.compare,
    inspect.inspect,
    profile.profile,
    bench.bench,
    compile.compile,
    cache.cache,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _litejit(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Run, validate and look into .tflite models.

    Example: litejit run model.tflite photo.jpg
    """
    if version or context.invoked_subcommand is None:
        print(f"litejit {metadata.version('litejit')}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Any failure is one line, unless LITEJIT_TRACEBACK is set."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=OUTPUT_ENCODING, errors="backslashreplace")
    try:
        code = typer.main.get_command(app).main(arguments, "litejit", standalone_mode=False)
    except Exception as error:
        if os.environ.get("LITEJIT_TRACEBACK"):
            raise
        print(f"litejit: error: {printable(' '.join(_message(error).split()))}", file=sys.stderr)
        return _FAILED
    return int(code or 0)


def _message(error: Exception) -> str:
    if hasattr(error, "format_message"):  # a mistake in the arguments
        return f"{error.format_message()} (see --help)"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    kind = "" if isinstance(error, ValueError | RuntimeError | OSError) else f"{type(error).__name__}: "
    text = str(error)
    if text.startswith("Encountered unresolved"):
        return f"{text.splitlines()[0]} Supply it with --ops FILE; `litejit inspect` prints a start for that file."
    return " ".join([kind + text, *getattr(error, "__notes__", ())])
