"""The numbers by which TensorFlow's stateless ops name a generator."""

from ...jit import Array, kernel

PHILOX, THREEFRY, AUTOMATIC = 1, 2, 3


def is_threefry(alg: int, counter_size: int, has_threefry: bool) -> bool:
    """Raise unless the op can run `alg` on such a counter. Prepare and kernels both call it."""
    if alg == THREEFRY:
        if not has_threefry:
            raise ValueError("alg is 2 (ThreeFry), and this op has only 1 (Philox)")
        return True
    if alg != PHILOX and alg != AUTOMATIC:
        raise ValueError("alg must be 1 (Philox), 2 (ThreeFry) or 3 (automatic)")
    if counter_size < 2:
        raise ValueError("Philox needs a counter of two words")
    return False


@kernel
def choose(alg: Array, counter_size: int, has_threefry: bool, flags: Array) -> None:
    """Set `flags` to whether the generator is Philox, and whether it is ThreeFry."""
    flags[1] = is_threefry(alg[0], counter_size, has_threefry)
    flags[0] = not flags[1]
