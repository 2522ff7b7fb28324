"""Runs a model's main graph from a stored plan, with no parsing, no Init and no Prepare."""

import pickle
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ..compiler.snapshot import Snapshot
from ..compiler.workspace import Workspace
from ..jit.workers import Workers
from .frame import Frame

if TYPE_CHECKING:
    from ..schema import Model

# By key: the subgraph, and the tensors of the inputs and of the outputs by name.
Signatures: TypeAlias = dict[str, tuple[int, dict[str, int], dict[str, int]]]


def signatures_of(model: "Model") -> Signatures:
    return {
        each.key: (each.subgraph, dict(sorted(each.inputs.items())), dict(sorted(each.outputs.items())))
        for each in model.signatures
    }


class Description(NamedTuple):
    """What a program usually asks about a model."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    # Those tensors' details before and after an allocation. They are pickled, as each caller may change its own.
    declared: Mapping[int, bytes]
    allocated: Mapping[int, bytes]
    signatures: Signatures
    subgraphs: int


class QuickStart:
    def __init__(self, description: Description, snapshot: Snapshot, workers: Workers) -> None:
        self.description, self.snapshot, self.workers = description, snapshot, workers
        self.workspace, self.frame = Workspace(), Frame([])

    def allocate(self) -> None:
        if not self.frame.is_allocated:
            program, arrays = self.snapshot.link({}, self.workspace, self.workers)
            frame = Frame([], program)
            frame.ports = arrays
            self.frame = frame

    def close(self) -> None:
        self.workers.close()
        vars(self).clear()
        self.frame = Frame([])

    def details(self, tensor: int) -> dict[str, Any]:
        known = self.description.allocated if self.frame.is_allocated else self.description.declared
        details: dict[str, Any] = pickle.loads(known[tensor])
        return details
