"""Turns an interpreter's plan into one that draws samples.

The nodes that are the same for every sample move to the front, behind a jump. With fixed shapes the rest sit in a
native loop that seeds the streams, runs the nodes and keeps the outputs. Otherwise Python drives that loop.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ...builtin_ops.random.stream import StatefulRandom
from ...compiler.program import Program, StepError
from ...interpreter import access
from ...interpreter.api import Interpreter
from ...interpreter.graph import step_error
from ...jit import Array, View, padded_zeros
from ...jit.steps import Call, Host, Jump, Label, Step
from ...kernels.movement.copy import copy_bytes
from ...kernels.random.monte_carlo import ROW, ROWS, SAMPLE, keep_row, next_sample, seed_for_sample, seed_words
from ...opkit import Node
from ...opkit.slot import Slot
from .baseline import Baseline
from .hoisting import divide

_OWNER = "sampling"
_BLOCK_BYTES, _MOST_ROWS = 1 << 17, 4096  # a block stays in the cache while it is summed up


def _rows_in_block(row_bytes: int) -> int:
    return min(max(_BLOCK_BYTES // max(row_bytes, 1), 1), _MOST_ROWS)


def _store(value: Array, target: Array) -> Call:
    return Call(_OWNER, copy_bytes, (View.of(value).retyped(np.uint8), View.of(target).retyped(np.uint8)), 1)


def require_same_shapes(names: Sequence[str], first: Sequence[Array], other: Sequence[Array], axis: int = 0) -> None:
    for name, ours, theirs in zip(names, first, other):
        if ours.shape[axis:] != theirs.shape[axis:]:
            raise ValueError(
                f"the output {name!r} is {list(ours.shape[axis:])} in one sample and {list(theirs.shape[axis:])} in "
                "another, so the samples cannot be combined; draw each with Interpreter.reseed(seed, sample=i)"
            )


class Sampler:
    """It takes over an interpreter that has not been allocated."""

    def __init__(self, interpreter: Interpreter, subgraph: int, inputs: Sequence[Array], seed: int) -> None:
        self.interpreter, self._runtime = interpreter, interpreter._runtime
        self._seeds, self._seed = interpreter._control.seeds, seed
        self._graph = graph = self._runtime.graphs[subgraph]
        self.division = divide(graph, interpreter._control)
        self._baseline = Baseline(self.division, interpreter._control)
        self._cursor = padded_zeros(3, np.int64)
        self._rows: list[Array] | None = None  # where the native loop leaves each output
        self._cancelled = False
        self._seeds.reseed(seed, 0)
        self._opening = self._opening_steps()
        graph.reorder(self.division.once + self.division.repeated)
        graph.schedule = self._schedule
        for slot, array in zip(graph.inputs, inputs, strict=True):
            access.resize(graph, slot.index, array.shape, strict=False)
        self._runtime.allocate(graph)
        for slot, array in zip(graph.inputs, inputs):
            access.write(graph, slot, array)
        if not self.division.once:
            self._baseline.take()

    def _opening_steps(self) -> list[Step]:
        """What makes a sample independent of those before it."""
        steps: list[Step] = [Host(_OWNER, self._baseline.restore)] if self._baseline else []
        for node in self._seeds.streams:
            origin = self._seeds.stream_origin(self._seed, node)
            if isinstance(node._op, StatefulRandom):
                steps.append(Call(node, seed_for_sample, (origin, self._cursor, 0, node._op.state)))
            else:
                steps.append(Host(node, functools.partial(self._reseed_in_python, node, origin)))
        self._buffers = [each.variable.buffer(each.shape, each.dtype) for each in self._seeds.variables]
        for each, buffer in zip(self._seeds.variables, self._buffers):
            words = View.of(buffer.array).flat
            steps.append(Call(_OWNER, seed_for_sample, (each.origin(self._seed), self._cursor, each.shift, words)))
            steps.append(_store(np.array([buffer.number], np.int64), each.variable.holder))
        return steps

    def _reseed_in_python(self, node: Node, origin: Array) -> None:
        self._seeds.reseed_node(node, seed_words(origin, int(self._cursor[SAMPLE])))

    def _schedule(self, start: int, end: int) -> tuple[list[Step], list[Slot]]:
        graph, boundary = self._graph, len(self.division.once)
        middle = min(max(boundary, start), end)
        once, kept = graph.plain_schedule(start, middle)
        repeated, kept_too = graph.plain_schedule(middle, end)
        if start < boundary <= end and self._baseline:
            once.append(Host(_OWNER, self._baseline.take))
        if once:
            pending, done = padded_zeros(1, np.bool_), Label(_OWNER)
            pending[0] = True
            once = [Jump(_OWNER, done, View.of(pending)), *once, _store(np.zeros(1, np.bool_), pending), done]
        is_fixed = not any(slot.is_dynamic or slot.dtype.hasobject for slot in graph.outputs)
        if is_fixed and (start, end) == (0, len(graph.nodes)):
            repeated = self._looped(repeated)
        return once + repeated, kept + kept_too

    def _looped(self, steps: list[Step]) -> list[Step]:
        views = [slot.view for slot in self._graph.outputs]
        self._capacity = _rows_in_block(sum(view.nbytes for view in views))
        self._rows = [padded_zeros((self._capacity, *view.shape), view.dtype) for view in views]
        keeping = [
            Call(_OWNER, keep_row, (view.retyped(np.uint8).readonly, self._cursor, View.of(rows).retyped(np.uint8)))
            for view, rows in zip(views, self._rows)
            if view.size
        ]
        top, is_done = Label(_OWNER), padded_zeros(1, np.bool_)
        closing = Call(_OWNER, next_sample, (self._cursor, is_done)), Jump(_OWNER, top, View.of(is_done))
        return [top, *self._opening, *steps, *keeping, *closing]

    def blocks(self, start: int, stop: int) -> Iterator[list[Array]]:
        """The outputs of consecutive samples, stacked a few at a time. Each block is valid until the next."""
        cursor = self._cursor
        cursor[SAMPLE] = start
        try:
            while cursor[SAMPLE] < stop and not self._cancelled:
                left = stop - int(cursor[SAMPLE])
                yield self._python_block(left) if self._rows is None else self._native_block(left, self._rows)
        except RuntimeError as error:
            error.add_note(f"(in sample {cursor[SAMPLE]} of seed {self._seed})")
            raise

    def _native_block(self, left: int, rows: list[Array]) -> list[Array]:
        self._cursor[ROW], self._cursor[ROWS] = 0, min(left, self._capacity)
        self._graph.invoke()
        return [each[: self._cursor[ROW]] for each in rows]

    @functools.cached_property
    def _open_sample(self) -> Program:
        return Program(self._opening, self._runtime.workers)

    def _python_block(self, left: int) -> list[Array]:
        graph, samples = self._graph, [self._one_sample()]
        count = min(left, _rows_in_block(sum(array.nbytes for array in samples[0])))
        while len(samples) < count and not self._cancelled:
            samples.append(self._one_sample())
            require_same_shapes([slot.spec.name for slot in graph.outputs], samples[0], samples[-1])
        return [np.array(arrays) if not arrays[0].dtype.hasobject else np.stack(arrays) for arrays in zip(*samples)]

    def _one_sample(self) -> list[Array]:
        try:
            self._open_sample.run()
        except StepError as failure:
            error = step_error(failure, "invoke")
            raise error from error.__cause__
        self._graph.invoke()
        self._cursor[SAMPLE] += 1
        return [access.contents(self._graph, slot).copy() for slot in self._graph.outputs]

    def cancel(self) -> None:
        """From any thread: stop after the sample that is being drawn."""
        self._cancelled = True
        self._cursor[ROWS] = 0
