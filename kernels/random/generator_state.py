"""The state of a `tf.random.Generator`, in a variable: the low and high half of the counter, and the key."""

from ...jit import Array, kernel
from .algorithms import PHILOX


@kernel
def require_philox_state(alg: Array, holder: Array, number: int) -> None:
    """`holder[0]` is the number of the buffer that has the variable's value."""
    if alg[0] != PHILOX:
        raise ValueError("the algorithm must be 1 (Philox)")
    if holder[0] != number:
        raise ValueError("the generator's variable must hold three int64 words")
