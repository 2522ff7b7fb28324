"""Joins a copy with the next one, also across a function of each element, and drops the two if they cancel.

PyTorch's converter leaves such pairs between convolutions, whose channels it moves last and back again.
"""

from typing import Any

from ...ir import Copy, Elementwise, Instruction, Layout, Region
from ...ir.dataflow import Uses
from ...ir.regions import everywhere
from ...opkit.settings import Settings


def cancel_transposes(region: Region, _: Settings) -> Region:
    return everywhere(_cancelled, region)


def _cancelled(region: Region) -> Region:
    instructions, uses = list[Any](), None
    for work in region.instructions:
        instructions.append(work)
        if type(work) is not Copy or len(instructions) < 2:
            continue
        run = instructions[-3 if type(instructions[-2]) is Elementwise else -2 :]
        if type(run[0]) is not Copy or not (joined := _joined(*run)):
            continue
        uses = uses or Uses(region)
        if all(len(uses.sole_readers(each.output)) == 1 for each in run[:-1]):
            instructions[-len(run) :] = [joined]
    return Region(instructions, region.results)


def _joined(first: Copy, *rest: Any) -> Instruction | None:
    *between, second = rest
    if not (first.is_gather and second.is_gather and first.source.block not in (None, second.output.block)):
        return None
    sources, results = [*(each.inputs for each in between), second.inputs], [first, *between]
    if not all(len(read) == 1 and read[0].block is made.output.block for read, made in zip(sources, results)):
        return None
    taken, nodes = second.taken.through(first.taken), first.nodes + second.nodes
    if taken is None:
        return None
    if not between:
        return Copy(first.source, taken, second.output, Layout.dense(taken.shape), nodes=nodes)
    (function,) = between
    if not (taken.is_dense and taken.size == first.source.size == first.output.size == function.output.size):
        return None
    inputs = (function.inputs[0].over(first.source.view.reshape(second.output.shape)),)
    joined: Elementwise = function._replace(inputs=inputs, output=second.output, nodes=function.nodes + nodes)
    return joined
