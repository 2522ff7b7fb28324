"""Lays out weights that stay as narrow as the file has them.

A panel is `WIDTH` columns. For each block of its depth it has, in this order, a vector of values for each of:
the block's 32-bit words as the file has them, but with each field made unsigned; its scale; and any zero point.
So a product reads one stream, and packing moves whole words.
"""

from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, ceil_div, padded_zeros

VECTORS = 2
WIDTH = VECTORS * LANES
_BYTES_AT_ONCE = 1 << 18
_EACH_BYTE = 0x01010101


class Format(NamedTuple):
    bits: int
    has_half_scales: bool
    has_zero_points: bool

    @property
    def middle(self) -> int:
        """The field that stands for the level 0."""
        return 1 << self.bits - 1

    @property
    def signs(self) -> int:
        """The top bit of each field of a word."""
        return 0xFFFFFFFF // ((1 << self.bits) - 1) * self.middle

    @property
    def scale_words(self) -> int:
        return WIDTH // 2 if self.has_half_scales else WIDTH

    def block_words(self, block: int) -> int:
        return block * self.bits // 32 * WIDTH + self.scale_words + WIDTH * self.has_zero_points


def _by_panels(rows: Array, length: int) -> Array:
    """Padded with zeros, as [panel, column, length]."""
    if len(rows) % WIDTH or rows.shape[1] < length:
        rows = np.pad(rows, ((0, -len(rows) % WIDTH), (0, length - rows.shape[1])))
    return rows.reshape(-1, WIDTH, length)


def _block_sums(words: Array, bits: int) -> Array:
    """Of the fields of [panel, block, word, column], for fewer than 8 bits."""
    by_byte = sum(words >> shift & _EACH_BYTE * ((1 << bits) - 1) for shift in range(0, 8, bits))
    return np.asarray((by_byte * np.uint32(_EACH_BYTE) >> 24).sum(2, np.int32))


def pack(form: Format, codes: Array, block: int, scales: Array, zero_points: Array | None) -> tuple[Array, Array]:
    """The panels, and the sum of each column's real weights. All the arguments have a row for each column."""
    (columns, blocks), length = scales.shape, block * form.bits // 32
    panels = padded_zeros((ceil_div(columns, WIDTH), blocks, form.block_words(block)), np.uint32)
    sums = padded_zeros((len(panels), WIDTH), np.float32)
    step = ceil_div(_BYTES_AT_ONCE, panels[0].nbytes)
    for first in range(0, len(panels), step):
        taken, target = slice(first * WIDTH, (first + step) * WIDTH), panels[first : first + step]
        words = _by_panels(codes[taken], 4 * blocks * length).view(np.uint32).swapaxes(1, 2)
        words = np.bitwise_xor(words, np.uint32(form.signs), order="C").reshape(-1, blocks, length, WIDTH)
        own = _by_panels(scales[taken], blocks).swapaxes(1, 2).astype("f2" if form.has_half_scales else "f4", order="C")
        parts, zeros = [words.reshape(len(target), blocks, -1), own.view(np.uint32)], np.zeros(1, np.float32)
        if zero_points is not None:
            zeros = _by_panels(zero_points[taken], blocks).swapaxes(1, 2).astype(np.float32, order="C")
            parts.append(zeros.view(np.uint32))
        np.concatenate(parts, 2, target)
        if form.bits < 8:
            # Padding is the level 0 too, and only a row of one block has any.
            levels = _block_sums(words, form.bits) - block * form.middle
            count = min(block, codes.shape[1] * 8 // form.bits)
            sums[first : first + step] = ((levels - count * zeros.astype(np.float64)) * own).sum(1)
    return panels.ravel(), sums.ravel()
