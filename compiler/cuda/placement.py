"""Turns a plan's chosen work and its copies into Python steps over one arena on the GPU."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ...jit import View
from ...jit.memory import Block
from ...jit.steps import Host, Jump, Label, Step
from ...kernels.cuda import driver
from ...kernels.random import philox
from ...opkit.settings import Settings
from ..arena import Request
from ..arena import plan as plan_arena
from .choice import Work, choose
from .copies import Copy, device_views, host_views, with_copies


class DeviceStep(Host):
    __slots__ = ("item",)

    def __init__(self, item: Work | Copy, function: Callable[[], object]) -> None:
        views = [_whole(item.block)] if isinstance(item, Copy) else host_views(item)
        super().__init__(item.owner, function, views)
        self.item = item


def _whole(block: Block) -> View:
    return View(block, 0, (block.nbytes,), np.dtype(np.uint8))


def _arranged(plan: Sequence[Step | Work | Copy], constants: Collection[Block]) -> tuple[dict[Block, int], int]:
    """Each block's offset, and the arena's size."""
    lifetimes: dict[Block, list[int]] = {}
    for at, item in enumerate(plan):
        for block in [item.block] if isinstance(item, Copy) else (view.block for view in device_views(item)):
            lifetimes.setdefault(block, [at, at])[1] = at
    lifetimes.update({block: [0, len(plan)] for block in constants})
    offsets, size = plan_arena([Request(block.nbytes, *span) for block, span in lifetimes.items()])
    return dict(zip(lifetimes, offsets)), size


def _function(item: Work | Copy, memory: dict[Block, Any]) -> Callable[[], None]:
    if isinstance(item, Work):
        return driver.bind(item.launch, memory.__getitem__)
    host, device = _whole(item.block), memory[item.block]  # the host's arena is planned later
    if item.to_device:
        return lambda: driver.upload(host.array(), device)
    return lambda: driver.download(device, host.array())


def describe_steps(steps: Sequence[Step]) -> list[tuple[str, str, int]]:
    """In order: the node, where it works or where a copy for it goes, and the bytes copied."""
    rows: list[tuple[str, str, int]] = []
    for step in steps:
        if isinstance(step, DeviceStep) and isinstance(copy := step.item, Copy):
            rows.append((repr(step.owner), "copy to cuda" if copy.to_device else "copy to cpu", copy.block.nbytes))
        elif not (isinstance(step, Label | Jump) or getattr(step, "kernel", None) is philox.skip):
            row = repr(step.owner), "cuda" if isinstance(step, DeviceStep) else "cpu", 0
            rows += [row] * (rows[-1:] != [row])
    return rows


def place(steps: list[Step], kept: Collection[Block], settings: Settings) -> list[Step]:
    """The steps to run instead. `kept` blocks outlive them."""
    chosen = choose(steps)
    if not any(isinstance(item, Work) for item in chosen):
        return steps
    constants = {view.block for item in chosen for view in device_views(item) if view.block.is_constant}
    plan = list(with_copies(chosen, kept, constants))
    offsets, size = _arranged(plan, constants)
    if size > (limit := settings.limits.arena_bytes):
        raise RuntimeError(f"the model needs a GPU arena of {size} bytes, over the limit `arena_bytes` of {limit}")
    if settings.plan_only:
        return [item if isinstance(item, Step) else DeviceStep(item, lambda: None) for item in plan]
    arena = driver.allocate(size)
    memory = {block: arena[offset : offset + block.nbytes] for block, offset in offsets.items()}
    for block in constants:
        driver.upload(_whole(block).array(), memory[block])
    return [item if isinstance(item, Step) else DeviceStep(item, _function(item, memory)) for item in plan]
