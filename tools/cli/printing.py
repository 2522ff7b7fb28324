"""Prints reports. Whatever comes from a model is shown as plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..units import WARNING, printable


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000  # a file or a pipe takes each row on one line
    return console


def say(text: str = "", style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(note, "yellow" if note.startswith(WARNING) else "dim")


def say_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(WARNING + warning, "yellow")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" is for numbers. Empty columns and empty tables are left out."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if not cells:
        return
    used = [at for at in range(len(headings)) if any(row[at] for row in cells)]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for at in used:
        is_number = headings[at].startswith(">")
        is_short = is_number or max(len(row[at]) for row in cells) < 20
        grid.add_column(
            headings[at].removeprefix(">"), justify="right" if is_number else "left", no_wrap=is_short, overflow="fold"
        )
    for row in cells:
        grid.add_row(*(Text(row[at]) for at in used))
    say()
    _console().print(grid)


def say_json(report: Any) -> None:
    from ..files.writing import json_text

    print(json_text(report, indent=2))
