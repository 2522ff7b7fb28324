"""Ops that only check their inputs."""

import numpy as np

from ...builtin_ops.elementwise.common import FLOATS, alike_inputs
from ...builtin_ops.movement import shapes
from ...opkit import Node, Op, Trait, define
from ..attributes import integers

_SHOWN = 3  # values of each tensor in a message


class Assert(Op):
    def prepare(self, node: Node) -> None:
        self.condition, *self.details = node.require(max(len(node.inputs), 1), outputs=0)
        self.condition.require_dtype(np.bool_)

    def eval(self, node: Node) -> None:
        if not self.condition.data.all():
            raise ValueError(f"an assertion failed: {[each.data.ravel()[:_SHOWN].tolist() for each in self.details]}")


class CheckNumerics(Op):
    def prepare(self, node: Node) -> None:
        (self.x,) = alike_inputs(node, 1, FLOATS)
        node.output.resize(self.x.shape)

    def eval(self, node: Node) -> None:
        if not np.isfinite(self.x.data).all():
            raise ValueError(f"{self.x!r} holds an infinity or NaN: {node.options.get('message', '')!r}")
        node.output.assign(self.x.data)


def _ensure_shape(node: Node) -> None:
    (x,) = node.require(1)
    if node.options.get("shape") is not None:
        wanted = integers(node.options, "shape", -1)
        if len(wanted) != x.ndim or any(size not in (-1, found) for size, found in zip(wanted, x.shape)):
            raise ValueError(f"{x!r} must have the shape {list(wanted)}")
    shapes.identity(node)


OPS = [
    define("Assert", Assert, types="bool", native=False, traits=Trait.NONE),
    define("CheckNumerics", CheckNumerics, types="floats", native=False, traits=Trait.NONE),
    define("EnsureShape", _ensure_shape, types="any"),
    define("NoOp", lambda node: node.require(0, outputs=0)),
]
