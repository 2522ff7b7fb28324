"""A native plan with the places of its inputs and outputs: all that it takes to run a graph with no Prepare."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..jit import Array, Shape, loader, padded_copy
from ..jit.memory import address_of
from ..jit.workers import Workers
from .plan import Plan
from .program import Program
from .workspace import Workspace

_MOST_COPIED_BYTES = 1 << 26
_BYTES_OF_AN_OBJECT = 64  # or a small table


class Port(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    offset: int | None  # in the arena, unless it has memory of its own
    is_input: bool


class Snapshot(NamedTuple):
    """It never changes, and it belongs to no interpreter."""

    plan: Plan
    ports: Mapping[int, Port]  # by tensor
    buffers: Sequence[int | Array]  # each is a port, or memory that a program gets its own copy of

    @property
    def nbytes(self) -> int:
        """Roughly, and without the packed weights, which all plans share."""
        plan, own = self.plan, [each for each in self.buffers if not isinstance(each, int)]
        tables = plan.words, plan.relocations, *own
        return sum(map(_size, tables)) + plan.table_bytes + _BYTES_OF_AN_OBJECT * (len(plan.weights) + 32)

    def is_runnable(self) -> bool:
        """It loads the kernels, which the cache may have lost."""
        return all(loader.find(key) for key, _ in self.plan.kernels)

    def link(
        self, given: Mapping[int, Array], workspace: Workspace, workers: Workers
    ) -> tuple[Program, dict[int, Array]]:
        """A program, and the memory of its ports. It reads any inputs that are `given` in place."""
        arena, ports = workspace.arena(self.plan.arena_bytes), dict(given)
        for at, (shape, dtype, offset, _) in self.ports.items():
            if at not in ports:
                ports[at] = (
                    workspace.tensor(at, shape, dtype) if offset is None else np.ndarray(shape, dtype, arena, offset)
                )
        buffers = [ports[each] if isinstance(each, int) else padded_copy(each) for each in self.buffers]
        return Program(self.plan, buffers, workers, arena), ports


def snapshot_of(program: Program, inputs: dict[int, Array], outputs: dict[int, Array]) -> Snapshot | None:
    """Of a program that has not run. None unless it is native, and its memory is simple enough to set up again."""
    if not program.is_native:
        return None
    used = list(zip(program.own_addresses, map(_size, program.buffers)))
    spans = {(address_of(array), array.nbytes): index for index, array in inputs.items()}
    ports = {index: Port(array.shape, array.dtype, None, True) for index, array in inputs.items()}
    for index, array in outputs.items():
        if index not in ports:
            address = address_of(array)
            offset: int | None = address - address_of(program.arena)
            if not 0 <= address - address_of(program.arena) < program.plan.arena_bytes:
                if (span := (address, array.nbytes)) in spans or span not in used:
                    return None
                spans[span], offset = index, None
            ports[index] = Port(array.shape, array.dtype, offset, False)
    found = list(map(spans.get, used))
    own = [array for array, index in zip(program.buffers, found) if index is None]
    if own:
        apart = [inputs[at] if at in inputs else outputs[at] for at in spans.values()]
        if sum(map(_size, own)) > _MOST_COPIED_BYTES or _overlap([*own, *apart], program.plan.weights):
            return None
    buffers = [array.copy() if index is None else index for array, index in zip(program.buffers, found)]
    return Snapshot(program.plan._replace(steps=()), ports, buffers)


def _size(array: Array) -> int:
    return array.nbytes


def _overlap(buffers: Sequence[Array], weights: Sequence[Array]) -> bool:
    """Whether a buffer shares bytes with anything, which its copy would not."""
    spans = sorted((address_of(each), each.nbytes) for each in buffers)
    if any(start + size > following for (start, size), (following, _) in itertools.pairwise(spans)):
        return True
    starts, sizes = np.array(spans).T
    firsts, lengths = np.array([(address_of(each), each.nbytes) for each in weights], np.int64).reshape(-1, 2).T
    before = np.searchsorted(starts, firsts + lengths) - 1
    return bool(((before >= 0) & ((starts + sizes)[before] > firsts)).any())
