"""Runs the instructions of a pure node whose inputs are constants, so that its results become constants."""

import numpy as np

from ...ir import Opaque, Region
from ...jit import padded_zeros
from ...jit.steps import Call
from ...opkit.settings import Settings
from ..assembly import assemble
from ..lowering.regions import lower
from ..program import Program, StepError

# A fold keeps its result for good, so one that blows a few bytes up to many is left to the arena.
_FREE_GROWTH = 1 << 20
_MOST_GROWTH = 16
_MOST_CYCLES = 1 << 28  # no time limit applies to a fold, so a long one is left to the invoke too


def fold_constants(region: Region, settings: Settings) -> Region:
    nodes, results = region.instructions[0].nodes, region.results
    constants = tuple({value for each in region.instructions for value in each.inputs if value.is_constant})
    given = sum(value.nbytes for value in constants)
    most = max(_FREE_GROWTH, _MOST_GROWTH * given)
    if any(value.is_mutable for value in results) or sum(value.nbytes for value in results if value.block) > most:
        return region
    # Zeros can stand in for weights, but not for what a shape may come from.
    if settings.plan_only and any(value.size < 2 or value.type in ("INT32", "INT64", "BOOL") for value in results):
        return region

    steps = lower(region, settings)
    unfolded = Region([Opaque(constants, results, steps, nodes)], results)
    blocks = {view.block for step in steps for view in step.views if view.block.bytes is None}
    blocks |= {value.view.block for value in results if value.is_temporary}
    size = sum(block.nbytes for block in blocks)
    cycles = sum(step.cycles for step in steps if isinstance(step, Call) and step.cycles < 1e18)
    if size > most or cycles > _MOST_CYCLES + given * _MOST_GROWTH or not settings.ledger.may_fold(id(nodes[0]), size):
        return unfolded
    for block in blocks:
        block.bytes = padded_zeros(block.nbytes, np.uint8)
    try:
        program = Program(*assemble([] if settings.plan_only else steps, {}, 0, settings), settings.workers)
        if settings.run_fold and program.plan.kernels:
            settings.run_fold(region, program.run)
        else:
            program.run()
    except StepError:
        return unfolded  # the invoke may never reach it
    return Region((), tuple(value.over(value.data) if value.block else value for value in results))
