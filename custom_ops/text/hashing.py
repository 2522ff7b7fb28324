"""Ops that put each string in a bucket."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...kernels.lookup.farmhash import fingerprints
from ...opkit import Node, define
from .. import attributes
from ..attributes import integer
from ..tensorflow.ragged_values import operands
from .common import STRING, items, map_items

_WORD = (1 << 64) - 1
_SIP_START = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")


def _hash_to_buckets(node: Node) -> None:
    (x,), output = operands(node, [STRING], ["INT64"]), node.output
    buckets = np.uint64(integer(node.options, "num_buckets", 1, (1 << 63) - 1))
    output.resize(x.shape)

    def step() -> None:
        strings, by_length = items(x), defaultdict(list)
        for at, string in enumerate(strings):
            by_length[len(string)].append(at)
        for length, places in by_length.items():
            keys = np.frombuffer(b"".join([strings[at] for at in places]), np.uint8).reshape(len(places), length)
            output.data.flat[places] = fingerprints(keys) % buckets

    node.run_python(step)


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 64 - bits) & _WORD


def _sip_hash(key: Sequence[int], string: bytes) -> int:
    """SipHash-2-4."""
    a, b, c, d = (half ^ mark for half, mark in zip([*key, *key], _SIP_START))
    padded = string + bytes(7 - len(string) % 8) + bytes([len(string) % 256])
    for (word,), rounds in [*zip(struct.iter_unpack("<Q", padded), itertools.repeat(2)), ((0,), 4)]:
        c, d = c ^ 0xFF * (rounds == 4), d ^ word
        for first, second in ((13, 16), (17, 21)) * rounds:
            a, c = a + b & _WORD, c + d & _WORD
            a, b, c, d = c, _rotated(b, first) ^ a, _rotated(a, 32), _rotated(d, second) ^ c
        a ^= word
    return int(a ^ b ^ c ^ d)


def _hash_with_key(node: Node) -> None:
    (x,), buckets = operands(node, [STRING], ["INT64"]), integer(node.options, "num_buckets", 1, (1 << 63) - 1)
    key = [half & _WORD for half in attributes.integers(node.options, "key", -(1 << 63), _WORD)]
    if len(key) != 2:
        raise ValueError("the option 'key' must list two integers")
    map_items(node, x, lambda string: _sip_hash(key, string) % buckets)


OPS = [
    define("StringToHashBucketFast", _hash_to_buckets, types="string", native=False),
    define("StringToHashBucketStrong", _hash_with_key, types="string", native=False),
]
