"""A table of numbers from CSV, as spreadsheets and scripts save it."""

import csv
import re
from pathlib import Path

import numpy as np

from ...jit import Array

Rows = dict[int, list[str]]  # the cells of each line that has any

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN = _FULL_WIDTH | {0x2212: ord("-"), 0x2019: ord("'"), 0xA0: ord(" "), 0x202F: ord(" "), 0x2009: ord(" ")}
_WHOLE = re.compile(r"[-+]?\d{1,18}")
_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")  # as accountants write it
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(\D*)")
_INDEX = ("", "#", "index", "idx")
_MOST_NAMED = 8


def _number_pattern(point: str, separator: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{separator}' ]\d{{3}})+|\d++"
    return re.compile(rf"[-+]?((({whole})([{point}]\d*+)?|[{point}]\d++)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


def read_text(path: Path) -> str:
    """Only the numbers matter, so other text may be in any 8-bit encoding."""
    text = path.read_text("utf-8-sig", errors="replace")
    if text.count("\0") > len(text) / 4:
        raise ValueError("it is UTF-16 or not text; save it in UTF-8, or name it .bin if it holds raw bytes")
    return text.translate(_PLAIN)


def read_table(text: str, notes: list[str]) -> Array:
    """Rows by columns. Rows of text above the numbers are a title or a header."""
    headers, body = _divided(_rows(text.split("\n")))
    if headers:
        notes.append(f"skipped the text above line {min(body)} as a header")
    elif len(body) > 1 and _counts_from_zero(body[min(body)]):
        notes.append(f"line {min(body)} is taken as data; delete it if it only numbers the columns")
    widest = max(map(len, body.values()))
    names = next((cells for cells in headers if len(set(cells)) == len(cells) >= widest), None)
    if names:
        body = {line: cells + [""] * (len(names) - len(cells)) for line, cells in body.items()}
    columns = _columns(names, body, notes) if names else list(range(widest))
    _check(body, columns)
    cells = _plain_numbers([(line, row[at]) for line, row in body.items() for at in columns])
    return np.array(cells).astype(np.int64 if all(map(_WHOLE.fullmatch, cells)) else np.float64).reshape(len(body), -1)


def _is_number(cell: str) -> bool:
    return bool(_WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell))


def _rows(lines: list[str]) -> Rows:
    """The last line holds numbers, so it shows the delimiter."""
    lines = ["" if line.startswith(("```", "# ")) else line.rstrip() for line in lines]
    last = next((line for line in reversed(lines) if re.search(r"\d", line)), "").strip()
    unquoted = re.sub(r'"[^"]*"', "x", last)
    delimiter = next((mark for mark in "\t;|, " if mark in unquoted), ",")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            cells = [_signed(cell.strip()) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None
    return rows


def _signed(cell: str) -> str:
    return f"-{found[1] or found[2]}" if (found := _NEGATIVE.fullmatch(cell)) else cell


def _divided(rows: Rows) -> tuple[list[list[str]], Rows]:
    """The header ends with the last row of text that no row of data comes before."""
    numeric = {line for line, cells in rows.items() if any(map(_is_number, cells))}
    if not numeric:
        raise ValueError("it holds no numbers")
    sure = next((line for line, cells in rows.items() if _is_number(cells[0])), max(numeric))
    end = max((line for line in rows if line < sure and line not in numeric), default=0)
    first, *others = (line for line in rows if line > end)
    if others:
        # pandas heads unnamed columns with 0, 1, 2..., which its index or the fractions below give away.
        top, below = rows[first], rows[others[0]]
        has_index = not top[0] and below[0] == "0" and _counts_from_zero(top[1:])
        if has_index or (_counts_from_zero(top) and not any(map(_WHOLE.fullmatch, below))):
            end = first
    return [rows[line] for line in rows if line <= end], {line: rows[line] for line in rows if line > end}


def _counts_from_zero(cells: list[str]) -> bool:
    return len(cells) > 1 and cells == [str(at) for at in range(len(cells))]


def _columns(names: list[str], body: Rows, notes: list[str]) -> list[int]:
    """Those that hold data, in order. A model has no names for them, so only numbered ones can be put in order."""
    kept = []
    for at, cells in enumerate(zip(*body.values())):
        if not any(map(_is_number, cells)):
            notes.append(f"skipped column {at + 1}, {names[at][:40]!r}, which holds no numbers")
        elif not at and names[0].lower() in _INDEX and cells == tuple(map(str, range(len(cells)))) and len(names) > 1:
            notes.append("skipped column 1, which numbers the rows")
        else:
            kept.append(at)
    numbered = {at: found for at in kept if (found := _NUMBERED.fullmatch(names[at].lower()))}
    ordered = kept
    if len(numbered) == len(kept) and len({found.group(1, 3) for found in numbered.values()}) == 1:
        ordered = sorted(kept, key=lambda at: int(numbered[at][2]))
    if len(kept) > 1:
        listed = ", ".join(names[at][:20] for at in ordered[:_MOST_NAMED]) + ", ..." * (len(kept) > _MOST_NAMED)
        how = "go in the file's order" if ordered == kept else "were put in the order of their numbers"
        notes.append(f"the columns {how}, which must be the model's: {listed}")
    return ordered


def _check(rows: Rows, columns: list[int]) -> None:
    first = min(rows)
    for line, cells in rows.items():
        for at in columns:
            if at < len(cells) and not _is_number(cells[at]):
                problem = f"{cells[at][:40]!r} is not a number" if cells[at] else "the cell is empty"
                raise ValueError(f"line {line}, column {at + 1}: {problem}")
        if len(cells) != len(rows[first]):
            raise ValueError(f"line {line} has {len(cells)} values, but line {first} has {len(rows[first])}")


def _plain_numbers(cells: list[tuple[int, str]]) -> list[str]:
    """With a decimal point and no separators. The whole file must show which mark is which."""
    comma = next((each for each in cells if "," in each[1]), None)
    by_point = all(_WITH_POINT.fullmatch(cell) for _, cell in cells)
    by_comma = (comma is not None or not by_point) and all(_WITH_COMMA.fullmatch(cell) for _, cell in cells)
    if by_point == by_comma:
        line, cell = comma or next(each for each in cells if not _WITH_POINT.fullmatch(each[1]))
        raise ValueError(
            f"line {line}: the {'comma' if comma else 'point'} in {cell!r} could mark decimals or thousands; "
            "save the numbers with a decimal point and no separators"
        )
    table = str.maketrans(",", ".", ".' ") if by_comma else str.maketrans("", "", ",' ")
    return [cell.translate(table) for _, cell in cells]
