"""Puts a copy wherever a block's newest bytes are on the other side. No block stays on the GPU across a jump."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...jit import View
from ...jit.memory import Block
from ...jit.steps import Host, Jump, Label, Step
from ...kernels.cuda.launch import FromHost
from ...opkit.node import Site
from .choice import Work


class Copy(NamedTuple):
    owner: Site
    block: Block
    to_device: bool


def host_views(item: Step | Work) -> Sequence[View]:
    if isinstance(item, Step):
        return item.views
    return [view.readonly for arg in item.launch.leaves(FromHost) for view in arg.views]


def device_views(item: Step | Work | Copy) -> list[View]:
    return list(item.launch.leaves(View)) if isinstance(item, Work) else []


def _overlap(one: Block, other: Block) -> bool:
    """Memory outside the arena, such as a variable's, may go by several blocks."""
    if one.bytes is None or other.bytes is None:
        return one is other
    return np.may_share_memory(one.bytes, other.bytes)


class _Residence:
    def __init__(self, constants: Collection[Block]) -> None:
        self._constants = constants
        self._on_device: set[Block] = set()
        self._only_on_device: dict[Block, Site] = {}  # with the writer

    def _bring_back(self, block: Block) -> Iterator[Copy]:
        if owner := self._only_on_device.pop(block, None):
            yield Copy(owner, block, to_device=False)

    def _written_on_host(self, block: Block) -> None:
        self._on_device = {other for other in self._on_device if not _overlap(block, other)}

    def on_host(self, item: Step | Work) -> Iterator[Copy]:
        for view in host_views(item):
            yield from self._bring_back(view.block)
            if view.writable:
                self._written_on_host(view.block)
        if isinstance(item, Host):  # Python may write any memory outside the arena
            self._on_device = {block for block in self._on_device if block.bytes is None}

    def on_device(self, work: Work) -> Iterator[Work | Copy]:
        views = [view for view in device_views(work) if view.block not in self._constants]
        for view in views:
            if view.block not in self._on_device and not (view.writable and view.nbytes == view.block.nbytes):
                self._on_device.add(view.block)
                yield Copy(work.owner, view.block, to_device=True)
        yield work
        for block in (view.block for view in views if view.writable):
            self._only_on_device[block] = work.owner
            if block.bytes is not None:
                yield from self._bring_back(block)
                self._written_on_host(block)
            self._on_device.add(block)

    def leave(self, needed: Collection[Block]) -> Iterator[Copy]:
        for block in [block for block in self._only_on_device if block in needed]:
            yield from self._bring_back(block)
        self._on_device.clear()
        self._only_on_device.clear()


def _crossing_jumps(plan: Sequence[Step | Work]) -> set[Block]:
    """The blocks that more than one straight run of steps touches."""
    runs: dict[Block, int] = {}
    crossing, run = set(), 0
    for item in plan:
        crossing |= {v.block for v in (*host_views(item), *device_views(item)) if runs.setdefault(v.block, run) != run}
        run += isinstance(item, Label | Jump)
    return crossing


def with_copies(
    plan: Sequence[Step | Work], kept: Collection[Block], constants: Collection[Block]
) -> Iterator[Step | Work | Copy]:
    """`kept` blocks outlive the plan, and `constants` are always on the GPU."""
    residence, needed = _Residence(constants), {*kept, *_crossing_jumps(plan)}
    for item in plan:
        yield from residence.on_host(item)
        if isinstance(item, Label | Jump):
            yield from residence.leave(needed)
        yield from residence.on_device(item) if isinstance(item, Work) else [item]
    yield from residence.leave(needed)
