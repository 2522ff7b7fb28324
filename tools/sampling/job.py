"""A range of samples as a piece of work that any thread or process can do."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import schema
from ...interpreter import Interpreter
from ...interpreter.core import runtime_of
from ...interpreter.state.snapshot import State
from ...jit import Array
from ..model_file.tensors import real_values
from .moments import Moments
from .sampler import Sampler, require_same_shapes


@dataclass(frozen=True)
class Piece:
    """For each output: its first sample, and its moments unless it holds no numbers. All samples, if they are kept."""

    firsts: list[Array]
    moments: list[Moments | None]
    stacks: list[Array] | None = None

    def joined(self, other: "Piece", names: list[str]) -> "Piece":
        require_same_shapes(names, self.firsts, other.firsts)
        return Piece(self.firsts, [a and b and a.joined(b) for a, b in zip(self.moments, other.moments)])


@dataclass(frozen=True)
class Recipe:
    content: bytes
    name: str
    subgraph: int
    inputs: list[Array]
    output_names: list[str]
    seed: int
    stack: bool
    state: State | None
    custom_ops: list[Any]
    seed_inputs: list[int]  # positions
    advance_like_tensorflow: bool
    precision: str


class Job:
    """It keeps a sampler for each thread that has worked on it, for as long as it lives."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._samplers: list[Sampler] = []
        self._idle: list[Sampler] = []
        self._cancelled = False

    def add_sampler(self) -> Sampler:
        """Prepare one ahead of its use."""
        self._idle.append(sampler := self._new_sampler())
        return sampler

    def _new_sampler(self) -> Sampler:
        recipe = self.recipe
        interpreter = Interpreter(
            model_content=recipe.content,
            custom_ops=recipe.custom_ops,
            advance_like_tensorflow=recipe.advance_like_tensorflow,
            precision=recipe.precision,
        )
        runtime_of(interpreter).name = recipe.name
        if recipe.state is not None:
            interpreter.set_state(recipe.state)
        sampler = Sampler(interpreter, recipe.subgraph, recipe.inputs, recipe.seed, recipe.seed_inputs)
        self._samplers.append(sampler)
        return sampler

    def draw(self, start: int, stop: int) -> Piece | None:
        """None if the job was cancelled first."""
        if self._cancelled:
            return None
        try:
            sampler = self._idle.pop()
        except IndexError:
            sampler = self._new_sampler()
        tensors = [slot.spec for slot in sampler.graph.outputs]
        piece, blocks = None, []
        for block in sampler.blocks(start, stop):
            latest = Piece([rows[0, ...].copy() for rows in block], list(map(_moments, tensors, block)))
            piece = piece.joined(latest, self.recipe.output_names) if piece else latest
            if self.recipe.stack:
                blocks.append([rows.copy() for rows in block])
        self._idle.append(sampler)
        return replace(piece, stacks=list(map(np.concatenate, zip(*blocks)))) if piece and blocks else piece

    def cancel(self) -> None:
        self._cancelled = True
        for sampler in self._samplers:
            sampler.cancel()

    def close(self) -> None:
        for sampler in self._samplers:
            sampler.interpreter.close()


def _moments(tensor: schema.Tensor, rows: Array) -> Moments | None:
    return None if rows.dtype.hasobject else Moments.of(real_values(tensor, rows))
