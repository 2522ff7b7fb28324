"""From a stage's IR to a program: passes, lowering, the arena, the plan."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from ..ir import Region
from ..jit import padded_zeros
from ..jit.loader import ALWAYS_CHECKED
from ..jit.memory import Block
from ..jit.steps import Step
from ..opkit.settings import Settings
from .assembly import assemble
from .in_place import in_place_buffers
from .kernels import Needs
from .layout import ArenaLayout
from .lowering.regions import lower
from .passes.pipeline import run_passes
from .program import Program, StepError
from .workspace import Workspace


class Compiled(NamedTuple):
    layout: ArenaLayout
    program: Program
    # What was lowered, and to what. They are kept only with `plan_only`, for whoever inspects the model.
    region: Region = Region(())
    steps: Sequence[Step] = ()


def compile_region(
    region: Region,
    settings: Settings,
    owner: Hashable,
    apart: Collection[Block] = (),
    workspace: Workspace | None = None,
    spare: Needs | None = None,
) -> Compiled:
    """`owner` names the arena in the ledger. Blocks that are `apart` become buffers, each with a base of its own.

    The arena comes from any `workspace`. `spare` kernels are compiled with the plan's own.
    """
    region = run_passes("stage", region, settings)
    steps, kept = lower(region, settings), [value.block for value in region.results if value.block]
    for block in apart:  # only now, as passes fuse only into blocks that have no place
        block.bytes = padded_zeros(block.nbytes, "uint8")
    if settings.device == "cuda":
        from .cuda.placement import place

        steps = place(steps, kept, settings)
    if settings.plan_only:
        nothing = Program(*assemble([], {}, 0, settings), settings.workers)
        return Compiled(ArenaLayout(steps, kept, settings, owner), nothing, region, steps)
    if settings.checked or ALWAYS_CHECKED:
        from .guards import GUARD_BYTES, guarded

        layout = ArenaLayout(steps, kept, settings, owner, GUARD_BYTES)
        whole = Block(layout.size)
        steps, starts = guarded(steps, whole, layout), {**layout.starts, whole: 0}
    else:
        layout = ArenaLayout(steps, kept, settings, owner)
        starts = layout.starts
    try:
        plan, buffers = assemble(steps, starts, layout.size, settings, spare)
    except StepError as failure:
        raise failure.for_user("prepare") from failure.__cause__
    if apart:
        plan = plan._replace(in_place=in_place_buffers(steps, apart, buffers))
    program = Program(plan, buffers, settings.workers, workspace.arena(layout.size) if workspace else None)
    layout.place(program.arena)
    return Compiled(layout, program)
