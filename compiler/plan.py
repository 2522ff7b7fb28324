"""A plan: steps as a table that never changes, and in which every address is a base and an offset."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..jit import Array

if TYPE_CHECKING:
    from ..jit import Kernel

MOST_WEIGHT = 1 << 22

# A plan's words begin with the native loop's arguments and its control words. Then come the steps, and their words.
CONTROL, TABLE = 6, 10
# The first bases. Those of the kernels follow, then those of the weights. Bases from -1 down are buffers.
ARENA, ITSELF, THREADS, FIRST_KERNEL = range(4)


class PlannedStep(NamedTuple):
    """A kernel's call, a Python function, or with neither a jump."""

    owner: Any
    kernel: "Kernel | None" = None
    function: Callable[[], object] | None = None


class Plan(NamedTuple):
    words: Array
    relocations: Array  # the positions of the words that are offsets, and then the base of each
    kernels: Sequence[tuple[str, str]]  # the key and the name of each. The native loop is the first.
    weights: Sequence[Array]
    table_bytes: int  # of the weights that were made for these shapes alone
    arena_bytes: int
    places: Sequence[str]  # in the model, for each step's errors
    hosts: Mapping[int, Callable[[], object]]  # the Python steps
    loops: bool
    shares_work: bool
    steps: Sequence[PlannedStep] = ()  # for tools. They belong to one interpreter, so a plan is shared without them.
    in_place: frozenset[tuple[int, int]] = frozenset()  # buffers: an output, and an input that may be the same memory
