"""Finds a tensor's values in a dump, which may hold other things too."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ... import schema
from ...jit import Array
from ..files.dumps import Block, Dump
from ..model_file.tensors import is_float, scale_of
from .fitting import Values


@dataclass(frozen=True)
class Wanted:
    side: str  # "input" or "output"
    name: str
    tensor: schema.Tensor
    count: int
    values: Values | None
    position: int

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """Of the bits in a dump."""
        return np.dtype(np.float32) if self.values == "real" and scale_of(self.tensor) else self.tensor.dtype


def candidates(dump: Dump, wanted: Wanted) -> list[Block]:
    """Those of the right size. Their labels decide among several."""
    other_side = "output" if wanted.side == "input" else "input"
    blocks = [each for block in dump.blocks for each in ([block] if _fits(block, wanted) else block.parts)]
    found = [block for block in blocks if _fits(block, wanted)]
    if len(dump.blocks) > 1:
        found = [block for block in found if _mentions(block, wanted.side) or not _mentions(block, other_side)]
    if not found and wanted.count > 1:
        found = [block for block in dump.lists if _fits(block, wanted)]
    best = max((likeness(block, wanted) for block in found), default=None)
    return [block for block in found if likeness(block, wanted) == best]


def likeness(block: Block, wanted: Wanted) -> tuple[bool, ...]:
    """How well its label names the tensor. "Identity_1" holds the name "Identity", but does not end with it."""
    names = wanted.name, f"{wanted.side} {wanted.position}", wanted.side
    ends = _mentions(block, wanted.name) and _words(block.label).endswith(_words(wanted.name))
    return ends, *(_mentions(block, name) for name in names)


def pick(dump: Dump, wanted: Wanted, notes: list[str]) -> Block:
    """Its values are numbers."""
    found = candidates(dump, wanted)
    if any(block.values.tobytes() != found[0].values.tobytes() for block in found):
        places = ", ".join(map(_place, found[:4])) + ", ..." * (len(found) > 4)
        raise ValueError(f"{len(found)} parts of it could be the {wanted.side} {wanted.name!r} ({places}); keep one")
    if not found and (dump.doubt or len(dump.blocks) > 1):
        nearest = min([*dump.blocks, *dump.lists], key=lambda block: abs(_count(block, wanted) - wanted.count))
        raise ValueError(
            f"the {wanted.side} has {wanted.count} values, and the nearest part of the file, {nearest.where}, has "
            f"{_count(nearest, wanted):g}{f'; {dump.doubt}' * bool(dump.doubt)}"
        )
    block = (found or dump.blocks)[0]
    if block.where:
        notes.append(f"read {block.where}")
    if block.may_be_hex and wanted.dtype.itemsize == 1:
        notes.append("the numbers are taken as decimal, though each has two digits; if they are hexadecimal, add 0x")
    return block if block.form == "numbers" else replace(block, values=_decoded(block, wanted, notes), form="numbers")


def _place(block: Block) -> str:
    label = block.label.strip()[-30:]
    return block.where + f" after {label!r}" * (label not in block.where)


def _mentions(block: Block, name: str) -> bool:
    return not _words(name).isspace() and _words(name) in _words(block.label)


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"[a-z]+|\d+", text.lower())) + " "


def _is_bytes(block: Block, wanted: Wanted) -> bool:
    if block.form != "hex":
        return block.form == "bytes"
    return bool(block.values.max(initial=0) < 256) and (is_float(wanted.dtype) or block.values.size != wanted.count)


def _count(block: Block, wanted: Wanted) -> float:
    return block.values.size / (wanted.dtype.itemsize if _is_bytes(block, wanted) else 1)


def _fits(block: Block, wanted: Wanted) -> bool:
    return _count(block, wanted) == wanted.count


def _decoded(block: Block, wanted: Wanted, notes: list[str]) -> Array:
    dtype, words = wanted.dtype, block.values
    if dtype.hasobject or (dtype.itemsize > 8 and not _is_bytes(block, wanted)):
        raise ValueError(f"it holds raw bits, and the {wanted.side} is {wanted.tensor.type.lower()}")
    if _is_bytes(block, wanted):
        if words.size % dtype.itemsize:
            raise ValueError(
                f"it holds {words.size} bytes, and {wanted.count} values of {dtype} take "
                f"{wanted.count * dtype.itemsize}"
            )
        if (
            wanted.values is None
            and scale_of(wanted.tensor)
            and words.size == 4 * wanted.count != dtype.itemsize * wanted.count
        ):
            raise ValueError(
                f"it holds {words.size // dtype.itemsize} values of {dtype}, and the {wanted.side} has {wanted.count}; "
                "if they are real values in float32, give --values real"
            )
        notes.append(f"read {words.size} bytes as {'little-endian ' * (dtype.itemsize > 1)}{dtype}")
        return words.astype(np.uint8) != 0 if dtype.kind == "b" else words.astype(np.uint8).view(dtype)
    array = words.astype(f"u{dtype.itemsize}").view(dtype)
    # C widens a negative number to an int before it prints it.
    if (wide := (words != words.astype(f"u{dtype.itemsize}")) & (words != _widened(array))).any():
        raise ValueError(f"it holds {int(words[wide][0]):#x}, which does not fit in {dtype}")
    notes.append(f"read the hexadecimal numbers as the bits of {dtype}")
    return array


def _widened(array: Array) -> Array | int:
    return array.astype(np.uint32) if array.dtype.kind == "i" else 0
