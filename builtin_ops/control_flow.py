"""IF, WHILE, CALL_ONCE and their StableHLO kin.

With fixed shapes, a subgraph becomes a region of the caller's IR. Otherwise Python drives it.
"""

import operator
import time
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import ir
from ..jit import LANES, Array, Shape, View, padded_copy
from ..jit.forking import fork_lock
from ..opkit import Node, Op, Options, Tensor, Trait, define, describe, value_of
from ..opkit.node import Subgraph, alias, site_of
from ..opkit.op import SharingOp
from .elementwise.common import retyped


def _check_results(node: Node, callee: Subgraph) -> None:
    given = [str(callee.spec.tensors[at].dtype) for at in callee.spec.outputs]
    if given != (needed := [str(output.dtype) for output in node.outputs]):
        raise ValueError(f"its subgraph returns ({', '.join(given)}) and its outputs are ({', '.join(needed)})")


def _check_condition(condition: ir.Value | Tensor | Array) -> None:
    if condition.dtype.kind != "b" or condition.size != 1:
        raise ValueError(f"the condition must be one bool, not {condition.dtype} {list(condition.shape)}")


def _callee(node: Node, option: str) -> Subgraph:
    return site_of(node).callees[option]


def _drive_from_python(node: Node) -> None:
    for output in node.outputs:
        output.set_dynamic()


def _shapes(values: Sequence[ir.Value]) -> list[Shape]:
    return [value.shape for value in values]


def _assign(node: Node, results: Sequence[Tensor | Array]) -> None:
    for output, result in zip(node.outputs, results):
        output.assign(result.data if isinstance(result, Tensor) else result)


class If(Op):
    def prepare(self, node: Node) -> None:
        node.require(1, optional=len(node.inputs), outputs=None)
        self.condition, *self.arguments = node.require(None, outputs=None)
        _check_condition(self.condition)
        self.branches = _callee(node, "then_subgraph_index"), _callee(node, "else_subgraph_index")
        for branch in self.branches:
            _check_results(node, branch)
        arguments = [value_of(tensor) for tensor in self.arguments]
        then, otherwise = (branch.inline(arguments) for branch in self.branches)
        if not (then and otherwise) or _shapes(then.results) != _shapes(otherwise.results):
            return _drive_from_python(node)
        for result, output in zip(then.results, node.outputs):
            output.resize(result.shape)
        describe(node, ir.If(value_of(self.condition), then, otherwise, tuple(map(value_of, node.outputs))))

    def eval(self, node: Node) -> None:
        _assign(node, self.branches[0 if self.condition.data.item() else 1].call(self.arguments))


class Case(Op):
    """An index that is out of range takes the last branch."""

    def prepare(self, node: Node) -> None:
        node.require(1, optional=len(node.inputs), outputs=None)
        self.index, *self.arguments = node.require(None, outputs=None)
        self.branches = list(site_of(node).callees.values())
        if self.index.dtype != np.int32 or self.index.size != 1:
            raise ValueError(f"the index must be one int32, not {self.index.dtype} {list(self.index.shape)}")
        if not self.branches:
            raise ValueError("it has no branches")
        for branch in self.branches:
            _check_results(node, branch)
        arguments = [value_of(tensor) for tensor in self.arguments]
        regions = [region for branch in self.branches if (region := branch.inline(arguments))]
        is_fixed = len(regions) == len(self.branches) and len({(*_shapes(each.results),) for each in regions}) == 1
        if not is_fixed or any(output.dtype.hasobject for output in node.outputs):
            return _drive_from_python(node)
        for result, output in zip(regions[0].results, node.outputs):
            output.resize(result.shape)
        describe(node, *self._bisect(node, regions, 0, tuple(map(value_of, node.outputs))))

    def _bisect(
        self, node: Node, regions: Sequence[ir.Region], first: int, outputs: tuple[ir.Value, ...]
    ) -> list[ir.Instruction]:
        """Chooses among the branches from `first` on. Without its sign, a negative index is beyond them all."""

        def choice(some: Sequence[ir.Region], start: int) -> ir.Region:
            if len(some) == 1:
                return some[0]
            results = tuple(each.over(node.scratch(each.shape, each.dtype)) for each in outputs)
            return ir.Region(self._bisect(node, some, start, results), results)

        half, nodes = len(regions) // 2, (site_of(node),)
        if not half:
            return [*regions[0].instructions, *map(ir.Copy.whole, regions[0].results, outputs)]
        index, is_low = retyped(value_of(self.index).reshaped((1,)), np.uint32), value_of(node.scratch(1, np.bool_))
        test = ir.Term(operator.lt, (0,), (np.uint32(first + half),))
        low, high = choice(regions[:half], first), choice(regions[half:], first + half)
        return [ir.Elementwise((index,), (test,), is_low, 1, LANES, nodes), ir.If(is_low, low, high, outputs, nodes)]

    def eval(self, node: Node) -> None:
        index = self.index.data.item()
        _assign(node, self.branches[index if 0 <= index < len(self.branches) else -1].call(self.arguments))


class While(Op):
    def prepare(self, node: Node) -> None:
        self.inputs = inputs = node.require(None, outputs=len(node.inputs))
        self.test, self.body = _callee(node, "cond_subgraph_index"), _callee(node, "body_subgraph_index")
        _check_results(node, self.body)
        if len(self.test.spec.outputs) != 1:
            raise ValueError(f"its condition returns {len(self.test.spec.outputs)} values and must return one")
        for source, output in zip(inputs, node.outputs):
            output.require_dtype(source.dtype)
        # What the body hands on untouched stays where it is, so weights are still constants inside the loop.
        passed = zip(self.body.spec.inputs, self.body.spec.outputs)
        self.carried = [at for at, (taken, given) in enumerate(passed) if taken != given]
        initial = [value_of(tensor) for tensor in inputs]
        state = initial.copy()
        for at in self.carried:
            node.outputs[at].resize(initial[at].shape)
            state[at] = value_of(node.outputs[at])
        test, body = self.test.inline(state), self.body.inline(state)
        if not (test and body) or _shapes(body.results) != _shapes(state):
            return _drive_from_python(node)
        _check_condition(test.results[0])
        for at in sorted({*range(len(inputs))}.difference(self.carried)):
            node.alias(inputs[at], node.outputs[at])
        first, results, outputs = (tuple(each[at] for at in self.carried) for each in (initial, body.results, state))
        describe(node, ir.While(first, test, body._replace(results=results), outputs))

    def eval(self, node: Node) -> None:
        # A carried value that starts as a constant must not look like one, or each pass would be prepared anew.
        state: list[Tensor | Array] = [x.data if at in self.carried else x for at, x in enumerate(self.inputs)]
        deadline = site_of(node).settings.deadline
        while True:
            condition = self.test.call(state)[0]
            _check_condition(condition)
            if not condition.item():
                return _assign(node, state)
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError("the invoke ran past its time limit")
            results = self.body.call(state)
            for at in self.carried:
                state[at] = results[at].copy()


class CallOnce(SharingOp):
    def init(self, options: Options) -> None:
        self.key = CallOnce, options["init_subgraph_index"]

    def share(self, shared: dict[Hashable, Any]) -> None:
        """Each signature has a node of its own for the one subgraph."""
        self.pending = shared.setdefault(self.key, padded_copy([True]))

    def prepare(self, node: Node) -> None:
        node.require(0, outputs=0)
        self.callee = _callee(node, "init_subgraph_index")
        _check_results(node, self.callee)
        if body := self.callee.inline([]):
            describe(node, ir.Once(value_of(View.of(self.pending)), body))

    def eval(self, node: Node) -> None:
        if self.pending[0]:
            self.callee.call([])
            self.pending[0] = False

    def get_state(self) -> Mapping[str, Array]:
        return {"pending": self.pending}

    def set_state(self, state: Mapping[str, Array]) -> None:
        self.pending[...] = state["pending"]


class Composite(Op):
    def prepare(self, node: Node) -> None:
        # It is the one composite that LiteRT runs by name, and converters write wrong decompositions of it.
        if node.options["name"] == "odml.scaled_dot_product_attention" and site_of(node).settings.default_delegate:
            with fork_lock:
                from .attention import attention, replaces_decomposition  # most models never need its kernels

            if replaces_decomposition(node):
                return attention(node, node.options["composite_attributes"] or b"")
        self.arguments = node.require(None, outputs=None)
        self.callee = _callee(node, "decomposition_subgraph_index")
        _check_results(node, self.callee)
        region = self.callee.inline([value_of(tensor) for tensor in self.arguments])
        if region is None:
            return _drive_from_python(node)
        describe(node, *region.instructions)
        for result, output in zip(region.results, node.outputs):
            alias(node, result, output)

    def eval(self, node: Node) -> None:
        _assign(node, self.callee.call(self.arguments))


OPS = [
    define("IF", If, 1, "any", traits=Trait.NONE),
    define("WHILE", While, 1, "any", traits=Trait.NONE),
    define("STABLEHLO_CASE", Case, 1, "any", traits=Trait.NONE),
    define("STABLEHLO_WHILE", While, 1, "any", traits=Trait.NONE),
    define("CALL_ONCE", CallOnce, 1, traits=Trait.STATEFUL),
    define("STABLEHLO_COMPOSITE", Composite, 1, "any", traits=Trait.NONE),
]
