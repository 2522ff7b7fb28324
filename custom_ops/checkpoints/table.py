"""LevelDB's table: blocks of entries in the order of their keys, an index of the blocks, and a footer."""

import itertools
import operator
import os
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ...kernels.lookup.crc32c import crc32c
from ...schema import protobuf

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES, _TRAILER_BYTES, _BLOCK_BYTES = 48, 5, 1 << 18
_RESTART_INTERVAL = 16  # entries between the keys that are stored whole

Entry = tuple[bytes, bytes]


def varints(*numbers: int) -> bytes:
    return b"".join(map(protobuf.encode_varint, numbers))


def read_varints(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    numbers = []
    for _ in range(count):
        number, at = protobuf.read_varint(data, at)
        numbers.append(number)
    return numbers, at


def checksum(block: bytes) -> bytes:
    crc = crc32c(block)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _append_block(out: bytearray, entries: list[Entry], interval: int) -> bytes:
    """Returns the block's handle."""
    block, restarts, previous = bytearray(), [0], b""
    for number, (key, value) in enumerate(entries):
        if number and not number % interval:
            restarts.append(len(block))
            previous = b""
        shared = sum(itertools.takewhile(bool, map(operator.eq, previous, key)))
        block += varints(shared, len(key) - shared, len(value)) + key[shared:] + value
        previous = key
    block += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
    handle, stored = varints(len(out), len(block)), bytes(block) + b"\0"  # not compressed
    out += stored + checksum(stored)
    return handle


def _in_blocks(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    block: list[Entry] = []
    size = 0
    for key, value in entries:
        if size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
        block.append((key, value))
        size += len(key) + len(value)
    yield block


def encode(entries: Iterable[Entry]) -> bytes:
    """There must be at least one entry."""
    out = bytearray()
    index = [(block[-1][0], _append_block(out, block, _RESTART_INTERVAL)) for block in _in_blocks(sorted(entries))]
    handles = _append_block(out, [], 1) + _append_block(out, index, 1)
    out += handles.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC
    return bytes(out)


def _block_entries(file: BinaryIO, offset: int, size: int, room: range) -> Iterator[Entry]:
    if not (size >= 4 and room.start <= offset <= room.stop - size - _TRAILER_BYTES):
        raise ValueError("a block is out of place")
    file.seek(offset)
    block = file.read(size + 1)
    if checksum(block) != file.read(4):
        raise ValueError("a checksum does not match, so it is damaged")
    if block[size]:
        raise ValueError("it is compressed, which TensorFlow never does")
    at, end = 0, size - 4 - 4 * int.from_bytes(block[size - 4 : size], "little")
    key, key_bytes = b"", 0
    while at < end:
        (shared, key_size, value_size), at = read_varints(block, at, 3)
        key = key[:shared] + block[at : at + key_size]
        if (key_bytes := key_bytes + len(key)) > _RESTART_INTERVAL * size:
            raise ValueError("its keys share more than TensorFlow's do")
        at += key_size + value_size
        if at > end:
            raise ValueError("an entry runs past its block")
        yield key, block[at - value_size : at]


def entries_in(file: BinaryIO) -> Iterator[Entry]:
    end = max(file.seek(0, os.SEEK_END) - _FOOTER_BYTES, 0)
    file.seek(end)
    footer = file.read()
    if footer[_FOOTER_BYTES - len(_MAGIC) :] != _MAGIC:
        raise ValueError("it is cut short, or is not a checkpoint of this kind")
    (_, _, index_offset, index_size), _ = read_varints(footer, 0, 4)
    start = 0  # blocks may not overlap, or a small file could stand for any amount of data
    for _, handle in _block_entries(file, index_offset, index_size, range(end)):
        (offset, size), _ = read_varints(handle, 0, 2)
        yield from _block_entries(file, offset, size, range(start, index_offset))
        start = offset + size
