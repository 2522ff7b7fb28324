"""A table of numbers from CSV, as spreadsheets and scripts save it."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...jit import Array
from .dumps import decimals_of, numbers_of

Rows = dict[int, list[str]]  # the cells of each line that has any

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN = _FULL_WIDTH | {0x2212: ord("-"), 0x2019: ord("'"), 0xA0: ord(" "), 0x202F: ord(" "), 0x2009: ord(" ")}
_WHOLE = re.compile(r"[-+]?\d{1,18}")
_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")  # as accountants write it
_MAYBE_ONE = re.compile(r"-?\d+,\d+")
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(\D*)")
_COUNTS_BACK = re.compile(r"\blag|-$|ago|minus|prev")  # "t-2, t-1" is in order
_UNNAMED, _INDEX = ("", "unnamed: 0"), ("#", "index", "idx")
_MOST_NAMED = 8


@dataclass(frozen=True)
class Table:
    values: Array  # rows by columns
    names: list[str]  # of the columns, if it has a header
    decimals: int  # that were printed
    assumption: str = ""  # about the order of the columns, if neither the file nor the user settles it


def _number_pattern(point: str, separator: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{separator}' ]\d{{3}})+|\d+"
    return re.compile(rf"[-+]?((({whole})([{point}]\d*)?|[{point}]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


def read_text(path: Path) -> str:
    """Only the numbers matter, so other text may be in any 8-bit encoding."""
    text = path.read_text("utf-8-sig", errors="replace")
    if text.count("\0") > len(text) / 4:
        raise ValueError("it is UTF-16 or not text; save it in UTF-8, or name it .bin if it holds raw bytes")
    return text.translate(_PLAIN)


def read_table(text: str, notes: list[str], chosen: Sequence[str] = ()) -> Table:
    """Rows of text above the numbers are a title or a header. `chosen` names the columns to take, in order."""
    rows, delimiter = _rows(text.split("\n"))
    headers, body = _divided(rows, chosen)
    if headers:
        notes.append(f"skipped the text above line {min(body)} as a header")
    elif len(body) > 1 and _counts_from_zero(body[min(body)]):
        notes.append(f"line {min(body)} is taken as data; delete it if it only numbers the columns")
    widest = max(map(len, body.values()))
    wide = [cells for cells in headers if len(cells) >= widest]
    names = min(wide, key=lambda cells: (-_held(chosen, cells), not _may_be_names(cells)), default=[])
    columns, assumption = list(range(widest)), ""
    body = {line: cells + [""] * (len(names) - len(cells)) for line, cells in body.items()}
    if chosen:
        columns = [_position(name, names) for name in chosen]
        notes.append(f"took the columns {_listed(chosen)}")
    elif not (names and _may_be_names(names)) or (delimiter == " " and len(names) > widest):  # a title's words
        names, body = [], {line: rows[line] for line in body}
        if delimiter == "," and widest == 2 and all(_MAYBE_ONE.fullmatch(",".join(row)) for row in body.values()):
            notes.append("each comma is taken to separate two numbers; if it marks decimals, use a point")
    else:
        kept = _with_data(names, body, notes) if delimiter != " " else columns  # text there is a log's label
        columns, assumption = _ordered(names, kept)
    _check(body, columns)
    cells = _plain_numbers([(line, row[at]) for line, row in body.items() for at in columns])
    values = numbers_of(cells).reshape(len(body), -1)
    return Table(values, [names[at] for at in columns if names], decimals_of(cells), assumption)


def _held(chosen: Sequence[str], cells: list[str]) -> int:
    return len({name.casefold() for name in chosen} & {cell.casefold() for cell in cells})


def _may_be_names(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(cells[1:])


def _position(name: str, names: list[str]) -> int:
    found = [at for at, each in enumerate(names) if each == name]
    found = found or [at for at, each in enumerate(names) if each.casefold() == name.casefold()]
    if len(found) != 1:
        held = f"its columns are {_listed(names)}" if names else "it has no header"
        raise ValueError(f"it has {'more than one' if found else 'no'} column {name!r}, which --columns names; {held}")
    return found[0]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name[:20] for name in names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)


def _is_number(cell: str) -> bool:
    return bool(_WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell))


def _rows(lines: list[str]) -> tuple[Rows, str]:
    """With the delimiter, which the last line shows, as it holds numbers."""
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
    return rows, delimiter


def _signed(cell: str) -> str:
    return f"-{found[1] or found[2]}" if (found := _NEGATIVE.fullmatch(cell)) else cell


def _divided(rows: Rows, chosen: Sequence[str]) -> tuple[list[list[str]], Rows]:
    """The header ends with the last row of text that no row of data comes before."""
    numeric = [line for line, cells in rows.items() if any(map(_is_number, cells))]
    if not numeric:
        example = next((cell for cells in reversed(rows.values()) for cell in cells if re.search(r"\d", cell)), "")
        raise ValueError("it holds no numbers" + f", only text such as {example[:40]!r}" * bool(example))
    # Where the first column is text, only its width tells a row of data from a detail such as "Rate,100".
    sure = next((line for line in numeric if _is_number(rows[line][0])), None)
    sure = sure or next(line for line in numeric if len(rows[line]) == len(rows[numeric[-1]]))
    end = max((line for line in rows.keys() - numeric if line < sure), default=0)
    first, *others = (line for line in rows if line > end)
    if others:
        # pandas heads unnamed columns with 0, 1, 2..., which its index or the fractions below give away.
        top, below = rows[first], rows[others[0]]
        has_index = not top[0] and below[0].isdigit() and _counts_from_zero(top[1:])
        is_named = chosen and _held(chosen, top) == len(set(chosen))
        if has_index or is_named or (_counts_from_zero(top) and not any(map(_WHOLE.fullmatch, below))):
            end = first
    return [rows[line] for line in rows if line <= end], {line: rows[line] for line in rows if line > end}


def _counts_from_zero(cells: list[str]) -> bool:
    return len(cells) > 1 and cells == [str(at) for at in range(len(cells))]


def _with_data(names: list[str], body: Rows, notes: list[str]) -> list[int]:
    kept = []
    for at, cells in enumerate(zip(*body.values())):
        if not any(map(_is_number, cells)):
            held = f"text such as {cells[0][:20]!r}" if cells[0] else "no numbers"
            notes.append(f"skipped column {at + 1}, {names[at][:40]!r}, which holds {held}")
        elif not at and len(names) > 1 and _is_index(names[0].lower(), cells):
            notes.append("skipped column 1, which numbers the rows")
        else:
            kept.append(at)
    return kept


def _is_index(name: str, cells: tuple[str, ...]) -> bool:
    """pandas and R give theirs no name, and it keeps its numbers when rows are left out."""
    if name in _UNNAMED:
        return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
    return name in _INDEX and any(cells == tuple(map(str, range(first, first + len(cells)))) for first in (0, 1))


def _ordered(names: list[str], kept: list[int]) -> tuple[list[int], str]:
    """The columns and what was assumed. A model has no names for them, so only a numbered series has a known order."""
    if len(kept) < 2:
        return kept, ""
    numbered = {at: found for at in kept if (found := _NUMBERED.fullmatch(names[at].lower()))}
    stems = {f"{found[3]} {found[1]}" for found in numbered.values()}
    numbers = sorted(int(found[2]) for found in numbered.values())
    ordered, how = kept, "the file's order"
    if len(stems) == 1 and numbers in ([*range(len(kept))], [*range(1, len(kept) + 1)]):
        rising = sorted(kept, key=lambda at: int(numbered[at][2]))
        if rising == kept:
            return kept, ""
        if not _COUNTS_BACK.search(stems.pop()):
            ordered, how = rising, "the order of their numbers"
    return ordered, f"the columns were taken in {how} ({_listed([names[at] for at in ordered])})"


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
