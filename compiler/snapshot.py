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
    offset: int | None  # in the arena; an input has memory of its own


class Snapshot(NamedTuple):
    """It never changes, and it belongs to no interpreter."""

    plan: Plan
    ports: Mapping[int, Port]  # by tensor
    buffers: Sequence[int | Array]  # each is an input, or memory that a program gets its own copy of

    @property
    def nbytes(self) -> int:
        """Roughly, and without the packed weights, which all plans share."""
        plan, own = self.plan, [each for each in self.buffers if not isinstance(each, int)]
        tables = plan.words, plan.relocations, *own
        return sum(map(_size, tables)) + plan.table_bytes + _BYTES_OF_AN_OBJECT * (len(plan.weights) + 32)

    def is_runnable(self) -> bool:
        """It loads the kernels, which the cache may have lost."""
        return all(loader.find(key) for key, _ in self.plan.kernels)

    def new_inputs(self, workspace: Workspace) -> dict[int, Array]:
        return {
            at: workspace.input(at, shape, dtype) for at, (shape, dtype, offset) in self.ports.items() if offset is None
        }

    def link(
        self, inputs: Mapping[int, Array], workspace: Workspace, workers: Workers
    ) -> tuple[Program, dict[int, Array]]:
        """A program that reads these inputs in place, and the memory of all the ports."""
        arena = workspace.arena(self.plan.arena_bytes)
        buffers = [inputs[each] if isinstance(each, int) else padded_copy(each) for each in self.buffers]
        ports: dict[int, Array] = {
            index: inputs[index] if offset is None else np.ndarray(shape, dtype, arena, offset)
            for index, (shape, dtype, offset) in self.ports.items()
        }
        return Program(self.plan, buffers, workers, arena), ports


def snapshot_of(program: Program, inputs: Mapping[int, Array], outputs: Mapping[int, Array]) -> Snapshot | None:
    """Of a program that has not run. None unless it is native, and its memory is simple enough to set up again."""
    ports = {index: Port(array.shape, array.dtype, None) for index, array in inputs.items()}
    for index, array in outputs.items():
        ports.setdefault(index, Port(array.shape, array.dtype, address_of(array) - address_of(program.arena)))
    offsets = [offset for _, _, offset in ports.values() if offset is not None]
    if not program.is_native or not all(0 <= offset < program.plan.arena_bytes for offset in offsets):
        return None
    spans = {(address_of(array), array.nbytes): index for index, array in inputs.items()}
    found = [spans.get(span) for span in zip(program.own_addresses, map(_size, program.buffers))]
    own = [array for array, index in zip(program.buffers, found) if index is None]
    if own and (sum(map(_size, own)) > _MOST_COPIED_BYTES or _overlap([*own, *inputs.values()], program.plan.weights)):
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
