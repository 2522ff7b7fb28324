"""The lists of numbers in a serial log."""

import itertools
import re
from dataclasses import replace
from typing import NamedTuple

from .dumps import DECIMAL, HEX, Block, Dump, block_of

_BYTE = r"[\da-f]{2}"
_WORD = rf"(?:-?{HEX}|{DECIMAL}|{_BYTE})(?!\w|\.\d)"
_RUN = re.compile(rf"(?<![\w.+-]){_WORD}(?:(?:\],\s*\[| \| |[,;\s])+{_WORD})*", re.I | re.A)
_NUMERIC = re.compile(r"\d|nan|inf|[\s,]", re.I)  # unlike a lone "be"
_AFTER_LABEL = re.compile(r"(?:[:>]\s|=)[\s[({]*$")
_COUNTER = re.compile(r"\b(0x[\da-f]+|\d\w*)", re.I)  # a time, an address or an index
_NAME = re.compile(r"[^\W\d]\w*")
_LAST_WHOLE = re.compile(r"(?<!\d)(\d{1,9})\D*$")
_is_byte = re.compile(_BYTE, re.I).fullmatch

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{3,9}\b)?(?:,\d{3}(?=\]))?|\d{4}-\d\d-\d\d"
_ADDRESS = rf"(?:0x[\da-f]{{8}}|0[\da-f]{{3,7}})(?= {{2,}}{_BYTE}\b)"  # before the bytes of a hex dump
_NO_DATA = re.compile(rf"\b(?:{_CLOCK}|{_ADDRESS})", re.I)
_POWER_OF_TWO = re.compile(r"\b(\d\.\d{1,9})\*2\^(-?[01]?\d?\d)\b")  # as TensorFlow Lite Micro prints a float
_FEWEST_BYTES, _LONGEST_HEADING = 4, 200


class _Run(NamedTuple):
    line: int
    place: int  # among those of its line
    label: str
    start: str  # the label's words, without its numbers
    words: list[str]


def read_log(text: str, doubt: str = "") -> Dump:
    """Runs of numbers join from line to line if they are labelled alike, or go on with no label."""
    text = _NO_DATA.sub("@", _COLOUR.sub("", text))
    text = _POWER_OF_TWO.sub(lambda found: f"{float(found[1]) * 2.0 ** int(found[2]):e}", text)
    groups: list[list[_Run]] = []
    rows: list[list[_Run]] = []  # the lines of several lone values
    heading, growing = "", list[list[_Run]]()
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        above, growing, runs = growing, [], _runs(number, line)
        for run in runs:
            if run.place < len(above) and _follows(run, above[run.place][-1]):
                (group := above[run.place]).append(run)
            else:
                groups.append(group := [run if run.start else run._replace(label=f"{heading} {run.label}")])
            growing.append(group)
        if len(runs) > 1 and all(len(run.words) == 1 for run in runs):
            rows.append(runs)
        heading = line[:_LONGEST_HEADING] if not runs or runs[0].start else ""
    crowded = {row[0].line for row in rows}
    blocks = [_joined(_in_order(group)) for group in groups if not (group[0].line in crowded and _counts(group))]
    if not any(blocks):
        raise ValueError("it holds no list of numbers, such as `1, -2`, `0x01 0xfe` or `01 fe`")
    return Dump([*filter(None, blocks)], doubt, tuple(filter(None, map(_joined, _lists(groups, rows)))))


def _runs(number: int, line: str) -> list[_Run]:
    """Those that follow a label, and the longest. A lone number in brackets is likely a time or an index."""
    found = []
    for match in _RUN.finditer(line):
        if _NUMERIC.search(match[0]):
            words, before = re.split(r"[][,;|\s]+", match[0]), line[max(match.start() - 12, 0) : match.start()]
            is_bare = len(words) > 1 or not before.rstrip().endswith(("[", "(", "<"))
            found.append((match, words, (len(words), is_bare, bool(_AFTER_LABEL.search(before)))))
    runs: list[_Run] = []
    end, best = 0, max((rank for _, _, rank in found), default=None)
    for match, words, rank in found:
        if rank == best or all(rank[1:]):
            label, end = line[end : match.start()], match.end()
            runs.append(_Run(number, len(runs), label, " ".join(_NAME.findall(_COUNTER.sub("", label))), words))
    return runs


def _follows(run: _Run, above: _Run) -> bool:
    return run.start == above.start or (not run.start and len(above.words) > 1)


def _counts(group: list[_Run]) -> bool:
    """Whether it only numbers the lines."""
    return len(group) > 1 and any(
        all(run.words == [str(at)] for at, run in enumerate(group, first)) for first in (0, 1)
    )


def _in_order(group: list[_Run]) -> list[_Run]:
    """Scores are often printed from the best down, each after its index."""
    indexed = {int(found[1]): run for run in group if len(run.words) == 1 and (found := _LAST_WHOLE.search(run.label))}
    is_series = len(indexed) == len(group) and min(indexed) < 2 and max(indexed) - min(indexed) < len(group)
    return [indexed[at] for at in sorted(indexed)] if is_series else group


def _lists(groups: list[list[_Run]], rows: list[list[_Run]]) -> list[list[_Run]]:
    """Values with a label each: down neighbouring lines, and along lines that have the same labels."""
    lone = sorted((group[0] for group in groups if len(group) == len(group[0].words) == 1), key=lambda run: run.place)
    down = itertools.groupby(enumerate(lone), lambda each: (each[1].place, each[1].line - each[0]))
    along = itertools.groupby(rows, lambda row: [run.start for run in row])
    return [[run for _, run in each] for _, each in down] + [[*itertools.chain(*each)] for _, each in along]


def _joined(runs: list[_Run]) -> Block | None:
    first, last = min(run.line for run in runs), max(run.line for run in runs)
    words = [word for run in runs for word in run.words]
    may_be_hex = all(map(_is_byte, words))
    if may_be_hex and any(not word.isdigit() or (word[0] == "0" and len(words) > 1) for word in words):
        words, may_be_hex = [f"0x{word}" for word in words], False
    try:
        whole = block_of(runs[0].label, f"lines {first} to {last}" if last > first else f"line {first}", words)
    except ValueError:  # a word that only looks like a byte
        return None
    whole = replace(whole, may_be_hex=may_be_hex and len(words) >= _FEWEST_BYTES)
    if first == last or not all(len(run.words) > 1 and _NAME.search(run.label) for run in runs):
        return whole
    ends = itertools.accumulate(len(run.words) for run in runs)
    parts = (
        replace(whole, label=run.label, where=f"line {run.line}", values=whole.values[end - len(run.words) : end])
        for run, end in zip(runs, ends)
    )
    return replace(whole, parts=tuple(parts))
