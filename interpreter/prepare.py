"""Prepares one node, and runs it there and then if its result is constant."""

import contextlib

import numpy as np

from ..compiler.program import Program, StepError
from ..jit import padded_zeros
from ..jit.steps import Call
from ..jit.workers import Workers
from ..opkit import Node
from ..opkit.errors import node_error
from ..opkit.node import same_arrays

# A fold keeps its result for good, so one that blows a few bytes up to many is left to the arena.
_FREE_GROWTH = 1 << 20
_MOST_GROWTH = 16
_MOST_CYCLES = 1 << 28  # no time limit applies to a fold, so a long one is left to the invoke too


def prepare(node: Node, workers: Workers) -> None:
    node._unbind()
    for output in node.outputs:
        if not output.is_variable and output._slot.index not in node._spec.inputs:
            output._slot.clear()
    inputs = [tensor for tensor in node.inputs if tensor is not None]
    foldable = node._op.pure and all(tensor.is_constant for tensor in inputs)
    try:
        constants = [tensor.value for tensor in inputs] if foldable else []
        if foldable and node._folded and same_arrays(node._folded[0], constants):
            for output, values in zip(node.outputs, node._folded[1]):
                output._slot.set_constant(values)
            return
        node._op.prepare(node)
        node._was_prepared = True
        if waiting := node._after_prepare:
            node._after_prepare = None
            waiting()
        node._finish_binding()
        if foldable and node._steps:
            _fold(node, sum(array.nbytes for array in constants), workers)
        node._settings.ledger.hold(id(node), _own_bytes(node), node._settings.limits)
    except Exception as error:
        raise node_error(repr(node), "prepare", error)  # noqa: B904 (it sets the cause)
    if foldable and all(output.is_constant for output in node.outputs):
        node._folded = constants, [output.value for output in node.outputs]


def _own_bytes(node: Node) -> int:
    """Its tables, packed weights and state, and the constants that it made."""
    blocks = {view.block for step in node._steps if step.owner is node for view in step.views}
    if blocks:
        blocks -= {tensor._slot._view.block for tensor in node.inputs if tensor is not None and tensor._slot._view}
        return sum([block.nbytes for block in blocks if block.bytes is not None])
    made = [output._slot.array for output in node.outputs if output.is_constant]
    given = [tensor._slot._constant for tensor in node.inputs if tensor is not None]
    return sum(array.nbytes for array in made if not any(np.may_share_memory(array, each) for each in given))


def _fold(node: Node, input_bytes: int, workers: Workers) -> None:
    blocks = {view.block for step in node._steps for view in step.views if view.block.bytes is None}
    size, ledger = sum(block.nbytes for block in blocks), node._settings.ledger
    cycles = sum(step.cycles for step in node._steps if isinstance(step, Call) and step.cycles < 1e18)
    too_large = size > max(_FREE_GROWTH, _MOST_GROWTH * input_bytes) or not ledger.may_fold(id(node), size)
    if (
        too_large
        or cycles > _MOST_CYCLES + input_bytes * _MOST_GROWTH
        or any(output.is_variable for output in node.outputs)
    ):
        return
    # Zeros can stand in for weights, but not for what a shape may come from.
    plan_only = node._settings.plan_only
    if plan_only and any(output.size < 2 or output.type in ("INT32", "INT64", "BOOL") for output in node.outputs):
        return
    for block in blocks:
        block.place(padded_zeros(block.nbytes, np.uint8))
    # A node that fails is left for the invoke, which may never reach it.
    with contextlib.suppress(StepError):
        Program([] if plan_only else node._steps, workers, node._settings.checked).run()
        for output in node.outputs:
            if not output._slot.is_placed:
                output._slot.allocate()
            output.set_constant(output._slot.array)
            output._slot.is_dynamic = False
        node._unbind()
