"""Runs of instructions, and the instructions that hold other ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .values import Nodes, Value


class Instruction(Protocol):
    @property
    def inputs(self) -> tuple[Value, ...]: ...
    @property
    def outputs(self) -> tuple[Value, ...]: ...
    @property
    def nodes(self) -> Nodes: ...
    @property
    def _replace(self) -> Callable[..., Any]: ...


class Region(NamedTuple):
    """Instructions in order. They may read what enclosing regions have assigned; only `results` are read outside."""

    instructions: Sequence[Instruction]
    results: tuple[Value, ...] = ()

    @property
    def reads(self) -> tuple[Value, ...]:
        return (*(value for each in self.instructions for value in each.inputs), *self.results)


class Opaque(NamedTuple):
    """What an op bound itself: steps, and among them any instructions that only help those. No pass looks inside."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    parts: Sequence[Any]
    nodes: Nodes = ()


class If(NamedTuple):
    """The outputs are copies of one region's results."""

    condition: Value
    then: Region
    otherwise: Region
    outputs: tuple[Value, ...]
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.condition, *self.then.reads, *self.otherwise.reads


class While(NamedTuple):
    """The outputs are the loop's state, which both regions read. It starts as `initial`, and then the body's results
    replace it for as long as the test's one result is true."""

    initial: tuple[Value, ...]
    test: Region
    body: Region
    outputs: tuple[Value, ...]
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return *self.initial, *self.test.reads, *self.body.reads


class Once(NamedTuple):
    """Runs the body if the flag `pending` is set, and then clears that."""

    pending: Value
    body: Region
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.pending, *self.body.reads

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self.body.results


class BatchSlices(NamedTuple):
    """Runs the body on `size` images at a time. Its `arguments` and results are slices of the inputs and outputs."""

    inputs: tuple[Value, ...]
    arguments: tuple[Value, ...]
    body: Region
    outputs: tuple[Value, ...]
    batch: int
    size: int
    nodes: Nodes = ()


REGIONS = {If: ("then", "otherwise"), While: ("test", "body"), Once: ("body",), BatchSlices: ("body",)}


def regions_of(instruction: Instruction) -> dict[str, Region]:
    return {name: getattr(instruction, name) for name in REGIONS.get(type(instruction), ())}


def everywhere(rewrite: Callable[[Region], Region], region: Region) -> Region:
    """Rewrite a region, after all those inside it."""
    if REGIONS.keys().isdisjoint(map(type, region.instructions)):
        return rewrite(region)
    instructions = [
        each._replace(**{name: everywhere(rewrite, inner) for name, inner in regions_of(each).items()})
        if type(each) in REGIONS
        else each
        for each in region.instructions
    ]
    return rewrite(Region(instructions, region.results))
