"""Runs samplers at once, into a caller's array on the GPU."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...jit import Array, View
from ...jit.memory import Block
from ..elementwise import formulas
from ..random import batches
from ..random.batched_normal import batched_truncated_normal
from ..random.parameterized import Parameters
from ..random.runner import Immediate, Stream
from . import driver, elementwise
from .launch import DeviceBlock, Launch
from .parameterized import parameterized_truncated_normal
from .samplers import TWINS


def _batched_truncated_normal(stream: Stream, out: View, *parameters: View) -> list[Launch]:
    batch = batches.batch_shape(out.shape, parameters)
    flat = Parameters(*(batches.one_for_each_law(Immediate(), parameter, batch) for parameter in parameters))
    return parameterized_truncated_normal(stream, out, flat, out.size // math.prod(batch), transposed=True)


class DeviceArray:
    """An object with `__cuda_array_interface__`, checked to be one writable run of memory."""

    def __init__(self, owner: Any) -> None:
        interface = owner.__cuda_array_interface__
        self.owner, self.shape, self.dtype = owner, tuple(interface["shape"]), np.dtype(interface["typestr"])
        self.size, self.ndim = math.prod(self.shape), len(self.shape)
        address, is_readonly = interface["data"]
        if not (isinstance(address, int) and 0 <= address < 2**64) or min(self.shape, default=0) < 0:
            raise ValueError(f"out has the address {address!r} and the shape {list(self.shape)}, which no array has")
        in_order = [math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(self.ndim)]
        strides = zip(self.shape, interface.get("strides") or in_order, in_order)
        has_gaps = any(size > 1 and stride != wanted for size, stride, wanted in strides)
        if is_readonly or (self.size and (has_gaps or address % self.dtype.itemsize)):
            raise ValueError("out must be writable, aligned and C-contiguous")
        if interface.get("mask") is not None:
            raise ValueError("out must not have a mask")
        self._block = DeviceBlock(self.size * self.dtype.itemsize, address)
        self._view = View(self._block, 0, self.shape, self.dtype)

    def fill(self, sampler: Callable[..., None], stream: Stream, *views: View) -> Any:
        twin = _batched_truncated_normal if sampler is batched_truncated_normal else TWINS.get(sampler)
        if twin is None:
            raise ValueError("out is on the GPU, and this sampler or generator runs on the CPU only")
        if self.size:
            self._run(twin(stream, self._view, *views))
        return self.owner

    def rescale(self, scale: Array, shift: Array) -> Any:
        for formula, operand, neutral in ((formulas.multiply, scale, 1), (formulas.add, shift, 0)):
            if self.size and (operand != neutral).any():
                self._run(elementwise.apply(formula, [self._view, View.of(operand)], (), self._view) or ())
        return self.owner

    def _run(self, launches: Sequence[Launch]) -> None:
        """It waits before and after, since the caller may use the array on any stream."""
        driver.require_device()
        out = self._block
        memory: dict[Block, Any] = {out: driver.borrow(out.address, out.nbytes, self.owner)}
        for block in {view.block for launch in launches for view in launch.leaves(View)} - {out}:
            memory[block] = driver.allocate(block.nbytes)
            if block.bytes is not None:
                driver.upload(block.bytes, memory[block])
        driver.synchronize()
        for launch in launches:
            driver.bind(launch, memory.__getitem__)()
        driver.synchronize()
