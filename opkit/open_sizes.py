"""Which of a node's sizes are likely to change. Lowering specialises no kernel on those."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from .slot import Slot


class OpenSizes(NamedTuple):
    inner: bool  # more than the first axis is open
    reads_last: bool  # the last axis of its first input is
    writes_last: bool  # that of its first output is
    fixed: frozenset[int] = frozenset()  # with `inner`, the sizes that only the other axes have
    last: int = 0  # with `inner`, the size of that last axis of the input

    def is_fixed_tail(self, size: int) -> bool:
        """Of the input's trailing axes together. An open axis that happens to be as long must not change this."""
        return not self.reads_last and (not self.inner or size == self.last or size in self.fixed)


def open_sizes(inputs: Sequence[Slot], outputs: list[Slot]) -> OpenSizes | None:
    """None if no size is. An axis is open if the file says so, or if it has another size than in the file."""
    slots = [slot for slot in inputs if not slot.is_constant] + outputs[:1]
    axes: list[tuple[bool, ...]] = []
    for slot in slots:
        shape, declared = slot.shape, slot.spec.shape_signature or slot.spec.shape
        axes.append(tuple(map(operator.ne, shape, declared)) if len(shape) == len(declared) else (True,) * len(shape))
    found = _of(*axes)
    if not (found and found.inner):
        return found
    sizes = [pair for slot, each in zip(slots, axes) for pair in zip(slot.shape, each)]
    fixed = {size for size, is_open in sizes if not is_open} - {size for size, is_open in sizes if is_open}
    return OpenSizes(*found[:3], frozenset(fixed), *slots[0].shape[-1:])


@functools.lru_cache(256)
def _of(*axes: tuple[bool, ...]) -> OpenSizes | None:
    if not any(map(any, axes)):
        return None
    return OpenSizes(any(any(each[1:]) for each in axes), any(axes[0][-1:]), any(axes[-1][-1:]))
