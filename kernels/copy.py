"""Plain copies of bytes."""

from litejit.jit import LANES, Array, Part, kernel, simd

CHUNK = 4 * LANES


@kernel
def copy_bytes(part: Part, source: Array, target: Array) -> None:
    """The work range counts chunks of `CHUNK` bytes."""
    for at in range(part.start * CHUNK, part.stop * CHUNK, CHUNK):
        simd.store_first(target, at, simd.load(source, at, CHUNK), target.size - at)
