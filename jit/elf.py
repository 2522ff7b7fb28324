"""Maps a kernel's x86-64 ELF object into memory, so that a start with a warm cache never loads LLVM.

Loading LLVM takes more time and memory than all the rest of such a start. An object with anything that this short
loader does not know is left to LLVM's linker.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import NamedTuple

from . import system

_MAGIC, _X86_64 = b"\x7fELF\x02\x01", 62
_HEADER = struct.Struct("<18xH20xQ12xHH")  # machine, section table, section count, index of their names
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, value
_RELOCATION = struct.Struct("<QIIq")  # offset, kind, symbol, addend
_PROGRAM_BITS, _SYMBOLS, _RELOCATIONS, _UNWINDING = 1, 2, 4, 0x70000001
_WRITABLE, _ALLOCATED = 1, 2
_ABSOLUTE, _RELATIVE, _CALL, _THROUGH_TABLE = 1, 2, 4, (9, 41, 42)
_STUB = b"\xff\x25\x02\x00\x00\x00\xcc\xcc"  # jump through the address that follows it
_STUB_BYTES = 16


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    target: int
    alignment: int


def _text(image: bytes, table: _Section, at: int) -> str:
    return image[table.offset + at : image.index(0, table.offset + at)].decode()


def _contents(image: bytes, section: _Section) -> bytes:
    return image[section.offset : section.offset + section.size]


def map_object(image: bytes, entry: str, find: Callable[[str], int | None] = system.symbol) -> int | None:
    """Return the address of `entry`, or None if the object is beyond this loader. It stays mapped for good."""
    machine, table, count, names = _HEADER.unpack_from(image)
    if not image.startswith(_MAGIC) or machine != _X86_64:
        return None
    sections = [_Section(*struct.unpack_from("<IIQ8xQQIIQ", image, table + 64 * at)) for at in range(count)]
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
        struct.pack_into("<8sQ", memory, stubs + _STUB_BYTES * index, _STUB, address)
        addresses.append(address)
        entry_address = address if name == entry else entry_address

    for section in sections:
        if section.kind == _RELOCATIONS and section.target in places:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(_contents(image, section)):
                at, stub = places[section.target] + offset, stubs + _STUB_BYTES * symbol
                if kind == _ABSOLUTE:
                    struct.pack_into("<Q", memory, at, addresses[symbol] + addend)
                elif kind in (_RELATIVE, _CALL) and symbols[symbol][1] in places:
                    struct.pack_into("<i", memory, at, addresses[symbol] - base + addend - at)
                elif kind == _CALL or kind in _THROUGH_TABLE:
                    struct.pack_into("<i", memory, at, stub + len(_STUB) * (kind != _CALL) + addend - at)
                else:
                    return None
    system.seal(code)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # a worker may still run this code as Python exits
    return entry_address
