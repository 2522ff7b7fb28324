"""Turns an interpreter's plan into one that draws samples.

The nodes that are the same for every sample are hoisted, and run once. With fixed shapes the rest sit in a
native loop that seeds the streams, runs the nodes and keeps the outputs. Otherwise Python drives that loop.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ...builtin_ops.random.stream import StatefulRandom
from ...compiler.assembly import assemble
from ...compiler.passes.pipeline import run_passes
from ...compiler.program import Program, StepError
from ...interpreter import access
from ...interpreter.api import Interpreter
from ...interpreter.core import runtime_of
from ...interpreter.operation import Operation
from ...interpreter.stages import Order, Preparation
from ...interpreter.state.dataflow import with_inner_nodes
from ...ir import Once, Opaque, Region, Value, While
from ...jit import Array, View, padded_copy, padded_zeros
from ...jit.lazy import cached_property
from ...jit.steps import Call, Host, Step
from ...kernels.movement.copy import copy_bytes
from ...kernels.random.monte_carlo import ROW, ROWS, SAMPLE, keep_row, next_sample, seed_for_sample, seed_words
from ...opkit.errors import add_note
from .baseline import Baseline
from .effects import effects_of, is_undeclared, overwrites_inputs

_OWNER = "sampling"
_BLOCK_BYTES, _MOST_ROWS = 1 << 17, 4096  # a block stays in the cache while it is summed up


def _rows_in_block(row_bytes: int) -> int:
    return min(max(_BLOCK_BYTES // max(row_bytes, 1), 1), _MOST_ROWS)


def _store(value: Array, target: Array) -> Call:
    return Call(_OWNER, copy_bytes, (View.of(value).retyped(np.uint8), View.of(target).retyped(np.uint8)), 1)


def _opaque(steps: Sequence[Step], inputs: tuple[Value, ...] = ()) -> Opaque:
    return Opaque(inputs, (), steps, (_OWNER,))


def _input_origin(seed: int, position: int, words: int) -> Array:
    """What a seed input's words are made from, for any sample."""
    return np.random.SeedSequence(seed, spawn_key=[position]).generate_state(words, np.uint64)


def _shift(dtype: np.dtype[np.generic]) -> int:
    """So that a seed is never negative."""
    return 65 - 8 * dtype.itemsize


def require_same_shapes(names: Sequence[str], first: Sequence[Array], other: Sequence[Array], axis: int = 0) -> None:
    for name, ours, theirs in zip(names, first, other):
        if ours.shape[axis:] != theirs.shape[axis:]:
            raise ValueError(
                f"the output {name!r} is {list(ours.shape[axis:])} in one sample and {list(theirs.shape[axis:])} in "
                "another, so the samples cannot be combined; draw each with Interpreter.reseed(seed, sample=i)"
            )


class Sampler:
    """It takes over an interpreter that has not been allocated."""

    def __init__(
        self, interpreter: Interpreter, subgraph: int, inputs: Sequence[Array], seed: int, seed_inputs: Sequence[int]
    ) -> None:
        self.interpreter, runtime = interpreter, runtime_of(interpreter)
        self._seeds, self._seed = runtime.state.seeds, seed
        self.graph = graph = runtime.graphs[subgraph]
        outline, always_varies = graph.outline(), overwrites_inputs(graph)
        self._seed_inputs = {at: _input_origin(seed, at, inputs[at].size) for at in seed_inputs}
        seeded = [runtime.state.flow.inputs(graph)[at] for at in seed_inputs]
        nodes = [
            each._replace(effects=effects_of(each.node, runtime.state, always_varies, seeded)) for each in outline.nodes
        ]
        outline = run_passes("outline", outline._replace(nodes=nodes), runtime.settings)
        self.varies = any(each.effects and each.effects.varies for each in nodes)
        self.undeclared = [inner for node in graph.nodes for inner in with_inner_nodes(node) if is_undeclared(inner)]
        self._baseline = Baseline(graph, outline.nodes[outline.hoisted :], runtime.state)
        self._cursor, self._has_more = padded_zeros(3, np.int64), padded_zeros(1, np.bool_)
        self._rows: list[Array] | None = None  # where the native loop leaves each output
        self._cancelled = False
        self._seeds.reseed(seed, 0)
        self._opening = self._opening_steps()
        graph.order, graph.schedule = Order(outline), self._schedule
        for index, array in zip(graph.spec.inputs, inputs, strict=True):
            access.resize(graph, index, array.shape, strict=False)
        runtime.allocate(graph)
        for slot, array in zip(graph.inputs, inputs):
            access.write(graph, slot, array)
        if not outline.hoisted:
            self._baseline.take()

    def _opening_steps(self) -> list[Step]:
        """What makes a sample independent of those before it."""
        steps: list[Step] = [Host(_OWNER, self._baseline.restore)] if self._baseline else []
        for node in self._seeds.streams:
            origin = self._seeds.stream_origin(self._seed, node)
            if isinstance(node.op, StatefulRandom):
                steps.append(Call(node, seed_for_sample, (origin, self._cursor, 0, node.op.state)))
            else:
                steps.append(Host(node, functools.partial(self._reseed_in_python, node, origin)))
        self._buffers = [each.variable.buffer(each.shape, each.dtype) for each in self._seeds.variables]
        for each, buffer in zip(self._seeds.variables, self._buffers):
            words = View.of(buffer.array).flat
            steps.append(Call(_OWNER, seed_for_sample, (each.origin(self._seed), self._cursor, each.shift, words)))
            steps.append(_store(np.array([buffer.number], np.int64), each.variable.holder))
        return steps

    def _reseed_in_python(self, node: Operation, origin: Array) -> None:
        self._seeds.reseed_node(node, seed_words(origin, int(self._cursor[SAMPLE])))

    def _schedule(self, prepared: Preparation) -> Region:
        start, end, hoisted = prepared.start, prepared.end, self.graph.order.outline.hoisted
        middle = min(max(hoisted, start), end)
        once, repeated = prepared.region(start, middle), prepared.region(middle, end)
        if start < hoisted <= end and self._baseline:
            once = once._replace(instructions=[*once.instructions, _opaque([Host(_OWNER, self._baseline.take)])])
        if prepared.is_whole and not any(slot.is_dynamic or slot.dtype.hasobject for slot in self.graph.outputs):
            repeated = Region([self._looped(repeated)])
        first = [Once(Value.of(View.of(padded_copy([True]))), once, (_OWNER,))] if once.instructions else []
        return Region([*first, *repeated.instructions], once.results + repeated.results)

    def _looped(self, region: Region) -> While:
        outputs = tuple(slot.value for slot in self.graph.outputs)
        self._capacity = _rows_in_block(sum(value.nbytes for value in outputs))
        self._rows = [padded_zeros((self._capacity, *value.shape), value.dtype) for value in outputs]
        closing = [
            Call(_OWNER, keep_row, (value.flat.retyped(np.uint8), self._cursor, View.of(rows).retyped(np.uint8)))
            for value, rows in zip(outputs, self._rows)
            if value.size
        ]
        closing.append(Call(_OWNER, next_sample, (self._cursor, self._has_more)))
        seeded = tuple(self.graph.inputs[at].value for at in self._seed_inputs)
        seeding = [
            Call(_OWNER, seed_for_sample, (origin, self._cursor, _shift(value.dtype), value.target))
            for value, origin in zip(seeded, self._seed_inputs.values())
        ]
        opening = Opaque(seeded, seeded, [*self._opening, *seeding], (_OWNER,))
        body = Region([opening, *region.instructions, _opaque(closing, outputs)])
        return While((), Region((), (Value.of(View.of(self._has_more)),)), body, (), (_OWNER,))

    def blocks(self, start: int, stop: int) -> Iterator[list[Array]]:
        """The outputs of consecutive samples, stacked a few at a time. Each block is valid until the next."""
        cursor = self._cursor
        cursor[SAMPLE] = start
        try:
            while cursor[SAMPLE] < stop and not self._cancelled:
                left = stop - int(cursor[SAMPLE])
                yield self._python_block(left) if self._rows is None else self._native_block(left, self._rows)
        except RuntimeError as error:
            add_note(error, f"(in sample {cursor[SAMPLE]} of seed {self._seed})")
            raise

    def _native_block(self, left: int, rows: list[Array]) -> list[Array]:
        self._cursor[ROW], self._cursor[ROWS] = 0, min(left, self._capacity)
        self._has_more[0] = True
        self.graph.invoke()
        return [each[: self._cursor[ROW]] for each in rows]

    @cached_property
    def _open_sample(self) -> Program:
        settings = self.graph.settings
        return Program(*assemble(self._opening, {}, 0, settings), settings.workers)

    def _python_block(self, left: int) -> list[Array]:
        graph, samples = self.graph, [self._one_sample()]
        count = min(left, _rows_in_block(sum(array.nbytes for array in samples[0])))
        while len(samples) < count and not self._cancelled:
            samples.append(self._one_sample())
            require_same_shapes([slot.spec.name for slot in graph.outputs], samples[0], samples[-1])
        return [np.array(arrays) if not arrays[0].dtype.hasobject else np.stack(arrays) for arrays in zip(*samples)]

    def _one_sample(self) -> list[Array]:
        try:
            self._open_sample.run()
        except StepError as failure:
            error = failure.for_user("invoke")
            raise error from error.__cause__
        for at, origin in self._seed_inputs.items():
            slot = self.graph.inputs[at]
            words = seed_words(origin, int(self._cursor[SAMPLE]), _shift(slot.dtype))
            access.write(self.graph, slot, words.astype(slot.dtype).reshape(slot.shape))
        self.graph.invoke()
        self._cursor[SAMPLE] += 1
        return [access.contents(self.graph, slot).copy() for slot in self.graph.outputs]

    def cancel(self) -> None:
        """From any thread: stop after the sample that is being drawn."""
        self._cancelled = True
        self._cursor[ROWS] = 0
