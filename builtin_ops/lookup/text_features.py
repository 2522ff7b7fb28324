"""Ops that turn text into features: n-grams, and hashes that keep like inputs close."""

import math
import re

import numpy as np

from ... import schema
from ...jit import Array
from ...kernels.lookup.farmhash import fingerprints
from ...opkit import Node, define
from ..movement.operands import ANY

_MOST_WORDS = 1 << 22  # in all n-grams together; their number grows exponentially with their size


def _words(text: bytes) -> list[bytes]:
    """LiteRT never splits at the first byte, so a space there costs the first word unless it is the only one."""
    first, *rest = re.split(rb"\s", text[1:])
    first = text[:1] + first
    return [word for word in (rest if rest and first[:1].isspace() else [first, *rest]) if word]


def _grams(count: int, size: int, skip: int, shorter_too: bool) -> list[tuple[int, ...]]:
    """Rising word positions, in dictionary order but with each n-gram after those that extend it."""
    grams: list[tuple[int, ...]] = []
    level: list[tuple[int, ...]] = [()]
    words = 0
    for length in range(1, size + 1 if size <= count else 0):
        stop, parents, level = count if shorter_too else count - size + length, level, []
        for gram in parents:
            following = range(gram[-1] + 1, min(gram[-1] + 2 + skip, stop)) if gram else range(stop)
            words += length * len(following)
            if words > _MOST_WORDS:
                raise ValueError(f"the n-grams of {count} words would hold over {_MOST_WORDS} words")
            level += [(*gram, position) for position in following]
        grams += level if shorter_too or length == size else []
    return sorted(grams, key=lambda gram: (*gram, count))


def skip_gram(node: Node) -> None:
    (text,), output = node.require(1), node.output
    size, skip, shorter_too = (node.options[name] for name in ("ngram_size", "max_skip_size", "include_all_ngrams"))
    if text.type != "STRING" or output.type != "STRING" or not text.size:
        raise ValueError(f"{text!r} must hold a string, and the output strings")
    if size < 1:
        raise ValueError(f"the n-gram size {size} must be positive")
    output.set_dynamic()

    def list_grams() -> None:
        words = _words(text.data.flat[0])
        grams = _grams(len(words), size, skip, shorter_too)
        output.assign(np.array([b" ".join(words[position] for position in gram) for gram in grams], object))

    node.run_python(list_grams)


def _sign_bits(seeds: Array, items: Array, weights: Array | float) -> Array:
    """For each seed, whether the weighted sum of the items' hashes is positive. An item is a row of bytes."""
    bits = []
    group = max(1, (1 << 20) // (items.size + 4 * len(items)))
    for first in range(0, seeds.size, group):
        prefixes = seeds.ravel()[first : first + group, None].view(np.uint8)
        keys = np.hstack([prefixes.repeat(len(items), 0), np.tile(items, (len(prefixes), 1))])
        with np.errstate(all="ignore"):
            terms = fingerprints(keys).view(np.int64).astype(np.float64).reshape(len(prefixes), -1) * weights
            bits += (terms.cumsum(1)[:, -1] > 0).tolist()
    return np.array(bits, np.int64).reshape(seeds.shape)


def lsh_projection(node: Node) -> None:
    (seeds, x), weights, output = node.require(2, optional=1), node.optional(2), node.output
    seeds.require_dtype(np.float32)
    seeds.require_rank(2)
    output.require_dtype(np.int32)
    if (kind := node.options["type"]) not in ("SPARSE", "DENSE"):
        raise ValueError(f"the type must be SPARSE or DENSE, not {kind}")
    functions, bits = seeds.shape
    if bits > 32:
        raise ValueError(f"{seeds!r} asks for {bits} bits a hash, and 32 is the most")
    if not x.ndim or not x.shape[0] or x.type in ("RESOURCE", "VARIANT"):
        raise ValueError(f"{x!r} must hold a row of numbers or strings")
    if weights is not None:
        weights.require_dtype(np.float32)
        weights.require_shape(x.shape[:1])
    output.resize((functions if kind == "SPARSE" else math.prod(seeds.shape),))

    def project() -> None:
        # LiteRT cuts the stored bytes into equal rows, even those of strings with their table of offsets.
        stored = np.frombuffer(schema.pack(x.type, x.data), np.uint8)
        items = stored[: stored.size - stored.size % x.shape[0]].reshape(x.shape[0], stored.size // x.shape[0])
        signs = _sign_bits(seeds.data, items, 1.0 if weights is None else weights.data)
        if kind == "SPARSE":
            signs = signs @ (1 << np.arange(bits)[::-1]) + (np.arange(functions) << bits)
        output.assign(signs.ravel().astype(np.int32))

    node.run_python(project)


OPS = [
    define("SKIP_GRAM", skip_gram, 1, "string", native=False),
    define("LSH_PROJECTION", lsh_projection, 1, ANY, native=False),
]
