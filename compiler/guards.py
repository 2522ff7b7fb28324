"""Checked mode's steps, which catch what a bounds check cannot: an overrun inside the arena, or a read of rubbish."""

from collections.abc import Sequence

import numpy as np

from ..jit import View
from ..jit.memory import ALIGNMENT, Block
from ..jit.steps import Call, Host, Step
from ..kernels.guards import GUARD, POISON, check_guards, fill_spans
from .layout import ArenaLayout

GUARD_BYTES = ALIGNMENT  # on each side of a block


def guarded(steps: Sequence[Step], arena: Block, layout: ArenaLayout) -> list[Step]:
    """Poison each block before its first step, and have each step leave the bytes around its blocks alone.

    Guards are set anew for every step, since blocks take turns at the same memory and a branch may skip any step.
    """
    memory = View(arena, 0, (arena.nbytes,), np.dtype(np.uint8))
    starts, written = layout.starts, set(layout.in_place)
    result: list[Step] = []
    for step in steps:
        blocks = [block for block in dict.fromkeys(view.block for view in step.views) if block in starts]
        spans = {block: (starts[block], starts[block] + block.nbytes) for block in blocks if block.nbytes}
        if not (spans and isinstance(step, Call | Host)):
            result.append(step)
            continue
        if fresh := [span for block, span in spans.items() if block not in written]:
            result.append(Call(step.owner, fill_spans, (memory, np.array(fresh), POISON)))
        written.update(spans)
        guards = View.of(np.array([(at, at + GUARD_BYTES) for a, b in spans.values() for at in (a - GUARD_BYTES, b)]))
        result += [
            Call(step.owner, fill_spans, (memory, guards, GUARD)),
            step,
            Call(step.owner, check_guards, (memory, guards)),
        ]
    return result
