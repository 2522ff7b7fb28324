"""A table of numbers from CSV, as spreadsheets and scripts save it."""

import csv
import re
from pathlib import Path

import numpy as np

from ...jit import Array

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_WHOLE = re.compile(r"[-+]?\d{1,18}")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path, notes: list[str]) -> Array:
    """Rows by columns. Rows of text above the numbers are a title or a header."""
    # Only the numbers matter, so a header may be in any 8-bit encoding.
    text = path.read_text("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise ValueError("it is UTF-16 or not text; save it as CSV in UTF-8")
    rows = _rows(text.split("\n"))
    headers = [line for line, cells in rows.items() if not any(map(_NUMBER.fullmatch, cells))]
    first = next((line for line in rows if line not in headers), None)
    if first is None:
        raise ValueError("it holds no numbers")
    body = {line: cells for line, cells in rows.items() if line >= first}
    if _numbers_its_columns(list(body.values())):
        del body[first]
    if len(body) < len(rows):
        notes.append(f"skipped the text above line {min(body)} as a header; columns go in the file's order")
    _check(body)
    cells = np.array([[cell.replace(",", ".") for cell in row] for row in body.values()])
    return cells.astype(np.int64 if all(map(_WHOLE.fullmatch, cells.flat)) else np.float64)


def _rows(lines: list[str]) -> dict[int, list[str]]:
    """The cells of each line that has any. The last line holds numbers, so it shows the delimiter."""
    last = next((line for line in reversed(lines) if re.search(r"\d", line)), "").strip()
    unquoted = re.sub(r'"[^"]*"', "x", last)
    delimiter = next((mark for mark in "\t;|, " if mark in unquoted), ",")
    reader = csv.reader(map(str.rstrip, lines), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None
    return rows


def _numbers_its_columns(rows: list[list[str]]) -> bool:
    """pandas heads a table of unnamed columns with 0, 1, 2..., which the fractions below give away."""
    counts = len(rows[0]) > 1 and rows[0] == [str(column) for column in range(len(rows[0]))]
    return counts and len(rows) > 1 and not any(map(_WHOLE.fullmatch, rows[1]))


def _check(rows: dict[int, list[str]]) -> None:
    first = min(rows)
    commas = []
    for line, cells in rows.items():
        for column, cell in enumerate(cells, 1):
            if not _NUMBER.fullmatch(cell):
                problem = f"{cell[:40]!r} is not a plain number" if cell else "the cell is empty"
                raise ValueError(f"line {line}, column {column}: {problem}")
            if "," in cell:
                commas.append((line, cell))
        if len(cells) != len(rows[first]):
            raise ValueError(f"line {line} has {len(cells)} values, but line {first} has {len(rows[first])}")
    has_points = any("." in cell for cells in rows.values() for cell in cells)
    if commas and (has_points or all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        line, cell = commas[0]
        raise ValueError(
            f"line {line}: the comma in {cell!r} could mark decimals or thousands; "
            "save the numbers with a decimal point and no separators"
        )
