"""Maps a kernel's ELF object, for x86-64 or 64-bit Arm, so that a start with a warm cache never loads LLVM.

Loading LLVM takes more time and memory than all the rest of such a start. An object with anything that this short
loader does not know is left to LLVM's linker.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from . import system

_MAGIC = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<18xH20xQ12xHH")  # machine, section table, section count, index of their names
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, value
_RELOCATION = struct.Struct("<QIIq")  # offset, kind, symbol, addend
_PROGRAM_BITS, _SYMBOLS, _RELOCATIONS, _UNWINDING = 1, 2, 4, 0x70000001
_WRITABLE, _ALLOCATED = 1, 2
_STUB_BYTES, _STUB_ADDRESS = 16, 8  # each symbol has a stub: a jump through the address that follows it

# Kinds of relocation
_ABSOLUTE, _RELATIVE, _CALL, _THROUGH_TABLE = 1, 2, 4, (9, 41, 42)
_ARM_ABSOLUTE, _ARM_RELATIVE, _ARM_BRANCHES = 257, 261, (282, 283)
_ARM_PAGE, _ARM_TABLE_PAGE, _ARM_IN_TABLE_PAGE = 275, 311, 312
_ARM_IN_PAGE = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, _ARM_IN_TABLE_PAGE: 3}  # with the offset's shift


class _Section:
    def __init__(self, image: bytes, at: int) -> None:
        fields: tuple[int, ...] = struct.unpack_from("<IIQ8xQQIIQ", image, at)
        self.name, self.kind, self.flags, self.offset, self.size, self.link, self.target, self.alignment = fields


def _text(image: bytes, table: _Section, at: int) -> str:
    return image[table.offset + at : image.index(0, table.offset + at)].decode()


def _contents(image: bytes, section: _Section) -> bytes:
    return image[section.offset : section.offset + section.size]


def _relocate_x86(memory: Any, at: int, kind: int, inside: int | None, stub: int, addend: int) -> bool:
    """`inside` is the symbol's place in `memory`, if it has one. Return whether the kind is known."""
    if kind in (_RELATIVE, _CALL) and inside is not None:
        target = inside
    elif kind == _CALL or kind in _THROUGH_TABLE:
        target = stub + _STUB_ADDRESS * (kind != _CALL)
    else:
        return False
    struct.pack_into("<i", memory, at, target + addend - at)
    return True


def _relocate_arm(memory: Any, at: int, kind: int, inside: int | None, stub: int, addend: int) -> bool:
    """`memory` starts on a page, so places in it serve as addresses."""
    if kind in (_ARM_TABLE_PAGE, _ARM_IN_TABLE_PAGE) and not addend:
        target = stub + _STUB_ADDRESS
    elif kind in _ARM_BRANCHES and inside is None and not addend:
        target = stub
    elif inside is not None and kind not in (_ARM_TABLE_PAGE, _ARM_IN_TABLE_PAGE):
        target = inside + addend
    else:
        return False
    if kind == _ARM_RELATIVE:
        field = (target - at) % (1 << 32)
    elif kind in _ARM_BRANCHES and abs(target - at) < 1 << 27:
        field = (target - at >> 2) % (1 << 26)
    elif kind in (_ARM_PAGE, _ARM_TABLE_PAGE):
        pages = ((target >> 12) - (at >> 12)) % (1 << 21)
        field = (pages & 3) << 29 | (pages >> 2) << 5
    elif kind in _ARM_IN_PAGE:
        field = (target & 0xFFF) >> _ARM_IN_PAGE[kind] << 10
    else:
        return False
    struct.pack_into("<I", memory, at, struct.unpack_from("<I", memory, at)[0] | field)
    return True


# This machine's number in ELF, the jump of a stub, its absolute relocation, and what does the others.
_MACHINE, _JUMP, _ADDRESS, _relocate = (
    (62, b"\xff\x25\x02\x00\x00\x00\xcc\xcc", _ABSOLUTE, _relocate_x86)
    if system.MACHINE not in ("aarch64", "arm64")
    else (183, struct.pack("<II", 0x58000050, 0xD61F0200), _ARM_ABSOLUTE, _relocate_arm)  # ldr x16, .+8; br x16
)


def map_object(image: bytes, entry: str, find: Callable[[str], int | None] = system.symbol) -> int | None:
    """Return the address of `entry`, or None if the object is beyond this loader. It stays mapped for good."""
    machine, table, count, names = _HEADER.unpack_from(image)
    if not image.startswith(_MAGIC) or machine != _MACHINE:
        return None
    sections = [_Section(image, table + 64 * at) for at in range(count)]
    places, size = {}, 0
    for index, section in enumerate(sections):
        if section.flags & _ALLOCATED and section.kind != _UNWINDING:
            is_constant = _text(image, sections[names], section.name).startswith(".data.rel.ro")
            if section.kind != _PROGRAM_BITS or (section.flags & _WRITABLE and not is_constant):
                return None
            places[index] = size = size + -size % max(section.alignment, 1)
            size += section.size
    symbol_table = next(section for section in sections if section.kind == _SYMBOLS)
    symbols = list(_SYMBOL.iter_unpack(_contents(image, symbol_table)))
    stubs = size + -size % _STUB_BYTES

    code = system.CodeMemory(stubs + _STUB_BYTES * len(symbols))
    memory, base = code.bytes, code.address
    for index, place in places.items():
        memory[place : place + sections[index].size] = _contents(image, sections[index])
    addresses, entry_address = [], None
    for index, (name_at, home, value) in enumerate(symbols):
        name = _text(image, sections[symbol_table.link], name_at)
        address = base + places.get(home, 0) + value
        if name and not home:
            if not (found := find(name)):
                return None
            address = found
        struct.pack_into("<8sQ", memory, stubs + _STUB_BYTES * index, _JUMP, address)
        addresses.append(address)
        entry_address = address if name == entry else entry_address

    for section in sections:
        if section.kind == _RELOCATIONS and section.target in places:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(_contents(image, section)):
                at, stub = places[section.target] + offset, stubs + _STUB_BYTES * symbol
                inside = addresses[symbol] - base if symbols[symbol][1] in places else None
                if kind == _ADDRESS:
                    struct.pack_into("<Q", memory, at, addresses[symbol] + addend)
                elif not _relocate(memory, at, kind, inside, stub, addend):
                    return None
    system.seal(code)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # a worker may still run this code as Python exits
    return entry_address
