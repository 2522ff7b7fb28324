"""Finds the kernels that a graph will need at other sizes, so that they are compiled now and no resize waits for one.

Where sizes are open, lowering keeps to a few kernels that suit any. What is left are the cases that a size of 1 makes
of broadcasts, copies and fusions, so a few trial sizes meet them all.
"""

import contextlib

from .. import schema
from ..compiler.kernels import Needs, needs_of
from ..compiler.lowering.regions import lower
from ..compiler.passes.pipeline import run_passes
from ..jit import Shape, loader
from .graph import Graph
from .shared_model import Shelf
from .stages import Preparation

_TRIALS = (1, 1), (1, 2), (1, 64), (2, 1), (2, 2), (2, 64), (64, 1)  # sizes for an open batch, and for other open axes


def _trial_shapes(inputs: list[schema.Tensor]) -> list[tuple[Shape, ...]]:
    signatures = [tensor.shape_signature or tensor.shape for tensor in inputs]
    has_batch, has_others = any(each[:1] == (-1,) for each in signatures), any(-1 in each[1:] for each in signatures)
    trials = [
        tuple(tuple(sizes[axis > 0] if size < 0 else size for axis, size in enumerate(each)) for each in signatures)
        for sizes in _TRIALS
        if not (has_others and sizes[0] > 2)
    ]
    return list(dict.fromkeys(trials)) if has_batch or has_others else []


def _needs_at(graph: Graph, shapes: tuple[Shape, ...]) -> Needs:
    slots = graph.declared.copy()
    for at, shape in zip(graph.spec.inputs, shapes):
        if not slots[at].is_constant:
            slots[at] = slots[at].renewed(is_exposed=True)
            slots[at].shape = slots[at].checked_shape(shape)
            slots[at].allocate()
    graph.settings.sizes_are_open = True
    prepared = Preparation(graph.order, graph.scope, slots, graph.spec.outputs)
    return needs_of(lower(run_passes("stage", prepared.region(0, prepared.end), graph.settings), graph.settings))


def kernels_for_other_sizes(graph: Graph, shelf: Shelf) -> Needs | None:
    """None if the file leaves no size open, or if an earlier run has left them all in the cache."""
    settings, trials = graph.settings, _trial_shapes([graph.spec.tensors[at] for at in graph.spec.inputs])
    if not trials:
        return None
    if (known := shelf.record("kernels")) is not None and all(map(loader.find, known)):
        return None
    needs: Needs = {}
    ledger = settings.ledger
    for shapes in trials:
        settings.ledger = ledger.copy()
        try:
            with contextlib.suppress(ValueError, RuntimeError, MemoryError):  # the model does not take this size
                needs |= _needs_at(graph, shapes)
        finally:
            settings.ledger = ledger
    checked = settings.checked or loader.ALWAYS_CHECKED
    shelf.keep("kernels", [kernel.key(signature, checked) for kernel, signature in needs])
    return needs
