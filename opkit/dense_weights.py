"""The weight store's entries for the integer weights of a dense layer, which a lookup of the same table reads too."""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from ..ir import Blocks, Codes
from ..jit import Array, View, integer_simd, round_up
from ..kernels.products import narrow_layout, packing
from ..kernels.products.arithmetic import BYTES, INT16, WIDENS_BYTES
from ..kernels.products.narrow_layout import Format
from ..kernels.products.row_quantizer import CHUNK
from ..kernels.products.tiles import Panels

T = TypeVar("T")

# Of float inputs with one constant matrix, unless its weights go beyond the specification's -127.
INT8_ARITHMETIC = BYTES if integer_simd.HAS_BYTE_DOT or WIDENS_BYTES else INT16
DEEPEST_INT8 = 1 << 16  # an int32 sums a row
_DEEPEST_NARROW = 1 << 19  # an int32 sums a block


class Store(Protocol):
    def packed(self, constants: Sequence[Array], layout: Hashable, pack: Callable[[], T]) -> T: ...

    def digest(self, table: Array | None) -> int | None: ...


def int8_panels(store: Store, weights: Array, panels: Panels, group: int) -> View:
    """Of [column, depth]."""

    def pack() -> View:
        return View.of(packing.pack(weights[None, :, None], 0, panels, group)).readonly.flat

    return store.packed([weights], ("dense", panels, group), pack)


def fits_narrow(bits: int, depth: int, block: int, quantizes: bool) -> bool:
    """Each column's weights must start on a byte, and each of its blocks on a word."""
    is_padded = block == depth and quantizes
    return 0 < depth <= _DEEPEST_NARROW and block * bits % (8 if is_padded else 32) == 0


def narrow_panels(
    store: Store, codes: Codes, blocks: Blocks, columns: int, depth: int, quantizes: bool
) -> tuple[Format, int, list[View]]:
    """The format, the padded size of a block, and what `narrow_layout.pack` makes."""
    zeros = blocks.zero_points
    has_zero_points = zeros is not None and store.packed([zeros], "any", lambda: bool(zeros.any()))
    block = round_up(depth, CHUNK) if blocks.size == depth and quantizes else blocks.size
    form = Format(codes.bits, blocks.scales.dtype == np.float16, has_zero_points)

    def by_column(table: Array) -> Array:
        return np.broadcast_to(table.reshape(-1, depth // blocks.size), (columns, depth // blocks.size))

    @np.errstate(all="ignore")
    def pack() -> list[View]:
        rows = codes.stored.ravel().view(np.uint8)[: columns * depth * codes.bits // 8].reshape(columns, -1)
        zero_points = by_column(zeros) if zeros is not None and has_zero_points else None
        packed = narrow_layout.pack(form, rows, block, by_column(blocks.scales), zero_points)
        return [View.of(each).readonly for each in packed]

    layout = form, columns, depth, block, *map(store.digest, blocks[1:])
    return form, block, store.packed([codes.stored], layout, pack)
