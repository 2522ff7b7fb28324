"""Gives a place to all the memory that a list of steps touches."""

from collections.abc import Hashable, Iterable, Sequence

from ..jit import Array
from ..jit.memory import Block
from ..jit.steps import Call, Jump, Label, Step
from ..opkit.settings import Settings
from .arena import Request, plan


def _lifetimes(steps: Sequence[Step], kept: Iterable[Block], preserve: bool) -> dict[Block, list[int]]:
    """The first and last step that need each unplaced block."""
    lifetimes: dict[Block, list[int]] = {}
    labels: dict[Label, int] = {}
    for at, step in enumerate(steps):
        for view in step.views:
            if (block := view[0]) in lifetimes:
                lifetimes[block][1] = at
            elif block.bytes is None:
                lifetimes[block] = [at, at]
        if type(step) is Call:
            continue
        if isinstance(step, Label):
            labels[step] = at
        elif isinstance(step, Jump) and step.label in labels:
            # What enters a loop must survive every pass through it.
            top = labels[step.label]
            for view in (view for inner in steps[top:at] for view in inner.views):
                if view.block in lifetimes and lifetimes[view.block][0] < top:
                    lifetimes[view.block][1] = at
    for block in kept:
        if block.bytes is None:
            # A loop comes back to earlier steps, so a preserved block shares with none of those either.
            lifetimes[block] = [0 if preserve else lifetimes.get(block, [0])[0], len(steps)]
    return lifetimes


def _dying_input(block: Block, lifetimes: dict[Block, list[int]], steps: Sequence[Step]) -> Block | None:
    first = lifetimes[block][0]
    for other in block.overwrites:
        dies_here = other in lifetimes and lifetimes[other][0] < lifetimes[other][1] == first
        if dies_here and all(view.nbytes == other.nbytes for view in steps[first].views if view.block is other):
            return other
    return None


class ArenaLayout:
    """Each block's offset in one arena. Blocks in `kept` outlive the steps, and all have `guard` bytes on each side."""

    def __init__(
        self, steps: Sequence[Step], kept: Iterable[Block], settings: Settings, owner: Hashable, guard: int = 0
    ) -> None:
        self.lifetimes = lifetimes = _lifetimes(steps, kept, settings.preserve)
        self.requests: list[Request] = []
        self.request_of: dict[Block, int] = {}
        self.in_place: set[Block] = set()
        overwritten: set[Block] = set()
        for block, (first, last) in lifetimes.items():
            other = _dying_input(block, lifetimes, steps) if block.overwrites else None
            if other and other not in overwritten:  # several outputs of one step may ask for the same input
                overwritten.add(other)
                index = self.request_of[block] = self.request_of[other]
                self.requests[index] = Request(*self.requests[index][:2], last)
                self.in_place.add(block)
            else:
                self.request_of[block] = len(self.requests)
                self.requests.append(Request(block.nbytes and block.nbytes + 2 * guard, first, last))
        offsets, self.size = plan(self.requests, in_haste=settings.sizes_are_open)
        if self.size > (limit := settings.limits.arena_bytes):
            raise RuntimeError(
                f"the model needs an arena of {self.size} bytes, over the limit `arena_bytes` of {limit}"
            )
        try:
            settings.ledger.hold(owner, self.size, settings.limits)
        except ValueError as error:
            raise RuntimeError(str(error)) from None
        self.starts = {block: offsets[at] + guard * (block.nbytes > 0) for block, at in self.request_of.items()}

    def place(self, arena: Array) -> None:
        """Point the blocks into an arena, for Python steps, later stages and the user."""
        for block, start in self.starts.items():
            block.bytes = arena[start : start + block.nbytes]

    def is_reused(self, block: Block) -> bool:
        """Whether a later step writes over the block."""
        if block not in self.lifetimes:
            return False
        start, last = self.starts[block], self.lifetimes[block][1]
        return any(
            other is not block
            and first >= last
            and max(self.starts[other], start) < min(self.starts[other] + other.nbytes, start + block.nbytes)
            for other, (first, _) in self.lifetimes.items()
        )
