"""Integer vector operations that CPUs have special instructions for, each with a portable form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import cpu, neon, simd
from .cpu import LANES
from .trace import AnyArray, Operand, Vector, call_function, inline, ir_type

_BITS = 8 * cpu.VECTOR_BYTES
_VNNI = "avx512vnni" in cpu.ENABLED if cpu.AVX512 else "avxvnni" in cpu.ENABLED and cpu.AVX2
_SDOT = cpu.NEON and "dotprod" in cpu.ENABLED

# Whether `dot_bytes` is one instruction. Where it is not, `dot_pairs` on int16 is the faster product.
HAS_BYTE_DOT = _VNNI or _SDOT
HAS_PACKS = cpu.AVX2 or cpu.NEON
# The type of the left operand of `dot_bytes`: x86 multiplies unsigned by signed bytes, Arm signed by signed.
DOT_BYTE: np.dtype[Any] = np.dtype(np.int8 if cpu.NEON else np.uint8)


def _native(name: str, dtype: Any, *args: Vector) -> Vector:
    dtype = np.dtype(dtype)
    lanes = cpu.VECTOR_BYTES // dtype.itemsize
    return Vector(call_function(name, ir_type(dtype, lanes), *(arg.ir for arg in args)), dtype, lanes)


def _portable_dot(total: Vector, left: Vector, right: Vector) -> Vector:
    products, group = left.astype(np.int32) * right.astype(np.int32), left.lanes // total.lanes
    return total + sum((products[first::group] for first in range(1, group)), products[0::group])


def _vnni(name: str, *operands: Vector) -> Vector:
    """LLVM 20 takes every operand as int32, and later ones still read that form."""
    return _native(f"llvm.x86.avx512.{name}.{_BITS}", np.int32, *(each.view(np.int32) for each in operands))


@inline
def dot_bytes(total: Vector, left: Vector, right: Vector) -> Vector:
    """Add to each int32 lane the products of four `DOT_BYTE` values of `left` with four int8 values of `right`."""
    if total.lanes == LANES and _VNNI:
        return _vnni("vpdpbusd", total, left, right)
    if total.lanes == LANES and _SDOT:  # only its last operand can be a lane
        return _native("llvm.aarch64.neon.sdot.v4i32.v16i8", np.int32, total, right, left)
    return _portable_dot(total, left, right)


@inline
def dot_pairs(total: Vector, left: Vector, right: Vector) -> Vector:
    """Add to each int32 lane the products of two int16 values of `left` with two of `right`."""
    if total.lanes == LANES and _VNNI:
        return _vnni("vpdpwssd", total, left, right)
    if total.lanes == LANES and cpu.X86:
        name = "avx512.pmaddw.d.512" if cpu.AVX512 else "avx2.pmadd.wd" if cpu.AVX2 else "sse2.pmadd.wd"
        return total + _native(f"llvm.x86.{name}", np.int32, left, right)
    return _portable_dot(total, left, right)


def saturated_bytes(words: Sequence[Vector], dtype: np.dtype[Any], offset: Operand | None = None) -> Vector:
    """Four registers of int32, plus any `offset`, as one register of int8 or uint8. It needs `HAS_PACKS`."""

    def pack(left: Vector, right: Vector, narrow: np.dtype[Any]) -> Vector:
        if cpu.NEON:
            return simd.concatenate(neon.narrowed(left, narrow), neon.narrowed(right, narrow))
        name = "packssdw" if narrow.itemsize == 2 else "packsswb" if narrow.kind == "i" else "packuswb"
        return _native(f"llvm.x86.avx512.{name}.512" if cpu.AVX512 else f"llvm.x86.avx2.{name}", narrow, left, right)

    low, high = (pack(words[at], words[at + 1], np.dtype(np.int16)) for at in (0, 2))
    if offset is not None:
        low, high = simd.saturating_add(low, offset), simd.saturating_add(high, offset)
    # On x86, packing stays within each 16 bytes.
    order = [4 * chunk + word for word in range(4) for chunk in range(LANES // 4)]
    return simd.shuffle(pack(low, high, dtype).view(np.int32), order).view(dtype)


def interleaved(parts: Sequence[Vector]) -> Vector:
    """`simd.interleave`. On NEON four rows of bytes go in two rounds, which LLVM would turn into a slow lookup."""
    if not (cpu.NEON and len(parts) == 4):
        return simd.interleave(*parts)
    pairs = (simd.interleave(*parts[at : at + 2]) for at in (0, 2))
    left, right = (simd.opaque(pair.view(np.int16)) for pair in pairs)
    return simd.interleave(left, right).view(parts[0].dtype)


@inline
def lookup_bytes(table: AnyArray, indices: Vector) -> Vector:
    """Index a table of 256 bytes with a vector of uint8. Fastest on `4 * LANES` lanes."""
    if indices.lanes == 64 and cpu.AVX512 and "avx512vbmi" in cpu.ENABLED:
        quarters = [simd.load(table, at, 64) for at in range(0, 256, 64)]
        low, high = (
            _native("llvm.x86.avx512.vpermi2var.qi.512", table.dtype, quarters[at], indices, quarters[at + 1])
            for at in (0, 2)
        )
        return simd.where(indices < 128, low, high)
    if indices.lanes == 4 * LANES and cpu.AVX2:
        # A byte shuffle gives 0 where the index has its top bit set, which the saturating add arranges outside the row.
        name = "llvm.x86.avx512.pshuf.b.512" if cpu.AVX512 else "llvm.x86.avx2.pshuf.b"
        result = simd.splat(0, table.dtype, indices.lanes)
        for at in range(0, 256, 16):
            row = simd.shuffle(simd.load(table, at, 16), [lane % 16 for lane in range(indices.lanes)])
            result |= _native(name, table.dtype, row, simd.saturating_add(indices - at, 0x70))
        return result
    if indices.lanes == 16 and cpu.NEON:
        # Each lookup covers 64 bytes, and gives 0 for an index beyond them.
        result = simd.splat(0, table.dtype, 16)
        for at in range(0, 256, 64):
            rows = simd.split(simd.load(table, at, 64), 16)
            result |= _native("llvm.aarch64.neon.tbl4.v16i8", table.dtype, *rows, indices - at)
        return result
    return simd.gather(table, indices)
