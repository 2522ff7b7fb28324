"""Runs a graph on the caller's buffers: in place where its plan can be linked with them, and otherwise by copies."""

import math
import mmap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .. import schema
from ..compiler.program import Program
from ..jit import Array, Shape
from ..jit.memory import SLACK, address_of, is_padded
from ..opkit import Trait
from ..opkit.slot import Slot
from . import access
from .graph import Graph
from .runtime import Runtime

_MOST_LINKS = 8


class Span(NamedTuple):
    """All that a link depends on. It holds no memory, so a link keeps no buffer alive."""

    start: int
    end: int
    shape: Shape
    is_writable: bool
    suits_kernels: bool


class Buffer(NamedTuple):
    """Bytes that hold a tensor as a file would."""

    bytes: Array
    span: Span

    @classmethod
    def of(cls, array: Array, shape: Shape) -> "Buffer":
        """`array` is contiguous and aligned."""
        start, is_writable = address_of(array), array.flags.writeable
        end = start + array.nbytes
        has_slack = is_padded(array) or -end % mmap.PAGESIZE >= SLACK  # the rest of a page can always be read
        return cls(array.reshape(-1).view(np.uint8), Span(start, end, shape, is_writable, is_writable and has_slack))


def size_of(slot: Slot) -> int:
    """The bytes that its buffer needs. Only a run can tell those of strings."""
    return 0 if slot.dtype.hasobject else schema.stored_bytes(slot.spec.type, math.prod(slot.shape))


def _overlapping(spans: Sequence[Span]) -> Iterator[int]:
    """The positions of those that share bytes with another."""
    reach, furthest = 0, 0
    for at in sorted(range(len(spans)), key=spans.__getitem__):
        if spans[at].start < reach:
            yield from (at, furthest)
        if spans[at].end > reach:
            reach, furthest = spans[at].end, at


def _updated_in_place(spans: Sequence[Span], bases: Sequence[int | None], program: Program | None) -> set[int]:
    """The positions of the outputs that are one input's very bytes, where the plan allows that."""
    places = {base: at for at, base in enumerate(bases)}
    pairs = [(places[a], places[b]) for a, b in (program.plan.in_place if program else ()) if {a, b} <= places.keys()]
    sources = {output: source for output, source in pairs if spans[output][:2] == spans[source][:2]}
    others = [at for at in range(len(spans)) if at not in sources]
    shared = {others[at] for at in _overlapping([spans[at] for at in others])}
    takers = Counter(sources.values())
    return {output for output, source in sources.items() if source not in shared and takers[source] == 1}


def _bases(slots: Sequence[Slot], program: Program | None) -> list[int | None]:
    """Which of the program's buffers each tensor is, if other memory can take its place."""
    if not (program and program.is_native):  # Python steps and later stages know a tensor by its own memory
        return [None] * len(slots)
    views = [slot.view if slot.has_memory and slot.is_plain and not slot.is_mutable else None for slot in slots]
    sharers = Counter(view and view.block for view in views)
    alone = [view and sharers[view.block] == 1 and view.nbytes == view.block.nbytes for view in views]
    numbers = {address: at for at, address in enumerate(program.own_addresses)}
    return [numbers.get(address_of(slot.array)) if is_alone else None for slot, is_alone in zip(slots, alone)]


class Port(NamedTuple):
    """An input or an output of a signature."""

    name: str
    tensor: int
    is_output: bool

    def __str__(self) -> str:
        return f"{'output' if self.is_output else 'input'} {self.name!r}"

    def require_room(self, span: Span, needed: int) -> None:
        if span.end - span.start < needed:
            raise RuntimeError(f"{self} needs {needed} bytes, and its buffer has {span.end - span.start}")


class _Link(NamedTuple):
    ports: Sequence[Port]
    spans: list[Span]
    bases: list[int | None]
    addresses: list[int]  # for the program's buffers
    # The positions of the ports that go through their tensors' own memory.
    copied_in: list[int]
    copied_out: list[int]


class Binding:
    """A graph, and how its program is linked with the last few sets of buffers."""

    def __init__(self, runtime: Runtime, graph: Graph) -> None:
        self._runtime, self.graph = runtime, graph
        self._links: list[_Link] = []  # for the present frame; callers often swap two sets of buffers
        self._linked: _Link | None = None
        # An op may keep its state in an input.
        self._changed = {at for node in graph.nodes if Trait.STATEFUL in node.traits for at in node.spec.inputs}
        self._changed.update(slot.index for slot in graph.variables)

    def resize(self, port: Port, shape: Shape, strict: bool) -> None:
        if shape != self.graph.frame.slots[port.tensor].shape:
            self._links = []
            access.resize(self.graph, port.tensor, shape, strict)

    def run(self, ports: Sequence[Port], buffers: Sequence[Buffer]) -> None:
        """However the buffers overlap, the result is as if every input were read before any output is written."""
        spans = [buffer.span for buffer in buffers]
        for link in self._links:
            if link.ports is ports and link.spans == spans:
                break
        else:
            self._allocate(ports, spans)
            link = self._new_link(ports, spans)
            self._links = [link, *self._links][:_MOST_LINKS]
        if link is not self._linked:
            self._linked = None  # an interrupt may leave the program half linked
            if link.addresses and (program := self.graph.frame.whole):
                program.relink(link.addresses)
            self._linked = link
        for at in link.copied_in:
            self._copy_in(ports[at], buffers[at])
        self._runtime.invoke(self.graph)
        for at in link.copied_out:
            self._copy_out(ports[at], buffers[at])

    def _allocate(self, ports: Sequence[Port], spans: Sequence[Span]) -> None:
        """Each input takes the shape of its buffer."""
        for port, span in zip(ports, spans):
            slot = self.graph.frame.slots[port.tensor]
            if port.is_output or slot.shape == span.shape or slot.dtype.hasobject:
                continue
            if not slot.spec.allows(span.shape) or -1 not in (slot.spec.shape_signature or ()):
                raise RuntimeError(
                    f"{port} has the shape {list(slot.shape)}, and its buffer has {list(span.shape)}; a buffer changes "
                    "only the sizes that the model leaves open, so make one with create_input_buffers() and write() it"
                )
            self.resize(port, span.shape, strict=False)
        self._runtime.allocate(self.graph)

    def _new_link(self, ports: Sequence[Port], spans: list[Span]) -> _Link:
        slots, program = [self.graph.frame.slots[port.tensor] for port in ports], self.graph.frame.whole
        for port, span, slot in zip(ports, spans, slots):
            if port.is_output and not span.is_writable:
                raise RuntimeError(f"the buffer for {port} is over a read-only array")
            if not port.is_output or (program and not slot.is_dynamic):
                port.require_room(span, size_of(slot))
        bases = next((link.bases for link in self._links if link.ports is ports), None) or _bases(slots, program)
        link = _Link(ports, spans, bases, program.own_addresses.copy() if program and program.is_native else [], [], [])
        overlapping = set(_overlapping(spans)) - _updated_in_place(spans, bases, program)
        for at, (port, span, base) in enumerate(zip(ports, spans, bases)):
            if base is not None and span.suits_kernels and not (port.is_output and at in overlapping):
                link.addresses[base] = span.start
                continue
            if not port.is_output:
                link.copied_in.append(at)
            if port.is_output or (port.tensor in self._changed and span.is_writable and slots[at].is_plain):
                link.copied_out.append(at)
        return link

    def _copy_in(self, port: Port, buffer: Buffer) -> None:
        slot = self.graph.frame.slots[port.tensor]
        try:
            values = schema.unpack(slot.spec.type, buffer.bytes, math.prod(slot.shape))
            access.write(self.graph, slot, values.reshape(slot.shape))
        except ValueError as error:
            raise RuntimeError(f"{port}: {error}") from None

    def _copy_out(self, port: Port, buffer: Buffer) -> None:
        slot = self.graph.frame.slots[port.tensor]
        try:
            values = slot.array if slot.is_constant else access.contents(self.graph, slot)
            data = values.ravel().view(np.uint8) if slot.is_plain else schema.pack(slot.spec.type, values)
        except ValueError as error:
            raise RuntimeError(f"{port}: {error}") from None
        port.require_room(buffer.span, data.size)
        buffer.bytes[: data.size] = data
