"""IF, WHILE, CALL_ONCE and STABLEHLO_COMPOSITE.

With fixed shapes, a subgraph's steps join the caller's plan, between jumps. Otherwise Python drives it.
"""

import contextlib
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..jit import Array, View, padded_copy
from ..jit.steps import Label
from ..opkit import Node, Op, Options, Output, Tensor, define
from ..opkit.node import Subgraph


def _check_results(node: Node, callee: Subgraph) -> None:
    given = [str(callee.spec.tensors[at].dtype) for at in callee.spec.outputs]
    if given != (needed := [str(output.dtype) for output in node.outputs]):
        raise ValueError(f"its subgraph returns ({', '.join(given)}) and its outputs are ({', '.join(needed)})")


def _check_condition(condition: Tensor | Array) -> None:
    if condition.dtype != np.bool_ or condition.size != 1:
        raise ValueError(f"the condition must be one bool, not {condition.dtype} {list(condition.shape)}")


def _drive_from_python(node: Node) -> None:
    node._unbind()
    for output in node.outputs:
        output._slot.clear()
        output.set_dynamic()


def _assign(node: Node, results: Sequence[Tensor | Array]) -> None:
    for output, result in zip(node.outputs, results):
        output.assign(result.data if isinstance(result, Tensor) else result)


class If(Op):
    def prepare(self, node: Node) -> None:
        node.require(1, optional=len(node.inputs), outputs=None)
        self.condition, *self.arguments = node.require(None, outputs=None)
        _check_condition(self.condition)
        self.branches = node._callee("then_subgraph_index"), node._callee("else_subgraph_index")
        for branch in self.branches:
            _check_results(node, branch)
        then, otherwise = (branch.inline(self.arguments) for branch in self.branches)
        if not (then and otherwise) or [t.shape for t in then.outputs] != [t.shape for t in otherwise.outputs]:
            return _drive_from_python(node)
        second, end = Label(node), Label(node)
        node._jump(second, unless=self.condition)
        for inlined, following in ((then, second), (otherwise, end)):
            node._add(*inlined.steps)
            for result, output in zip(inlined.outputs, node.outputs):
                output.resize(result.shape)
                node.copy(result, output)
            node._jump(end)
            node._add(following)

    def eval(self, node: Node) -> None:
        _assign(node, self.branches[0 if self.condition.data.item() else 1].call(self.arguments))


class While(Op):
    def prepare(self, node: Node) -> None:
        self.inputs = inputs = node.require(None, outputs=len(node.inputs))
        self.test, self.body = node._callee("cond_subgraph_index"), node._callee("body_subgraph_index")
        _check_results(node, self.body)
        if len(self.test.spec.outputs) != 1:
            raise ValueError(f"its condition returns {len(self.test.spec.outputs)} values and must return one")
        for source, output in zip(inputs, node.outputs):
            output.require_dtype(source.dtype)
        # What the body hands on untouched stays where it is, so weights are still constants inside the loop.
        passed = zip(self.body.spec.inputs, self.body.spec.outputs)
        self.carried = [at for at, (taken, given) in enumerate(passed) if taken != given]
        if not self._inline(node):
            _drive_from_python(node)

    def _inline(self, node: Node) -> bool:
        state = list(self.inputs)
        for at, (source, output) in enumerate(zip(self.inputs, node.outputs)):
            if at in self.carried:
                output.resize(source.shape)
                node.copy(source, output)
                state[at] = output
            else:
                node.alias(source, output)
        test, body = self.test.inline(state), self.body.inline(state)
        if not (test and body) or [tensor.shape for tensor in body.outputs] != [tensor.shape for tensor in state]:
            return False
        _check_condition(test.outputs[0])
        top, end = Label(node), Label(node)
        node._add(top, *test.steps)
        node._jump(end, unless=test.outputs[0])
        node._add(*body.steps)
        self._carry(node, [(body.outputs[at], node.outputs[at]) for at in self.carried])
        node._jump(top)
        node._add(end)
        return True

    def _carry(self, node: Node, moves: list[tuple[Tensor, Output]]) -> None:
        """Copy the body's results into the state. A result may itself be old state, as when two values swap."""
        numeric = [(result.flat, output) for result, output in moves if not output.dtype.hasobject]
        state = {output.flat.block for _, output in numeric}
        saved: list[View] = []
        for result, _ in numeric:
            saved.append(node.scratch(result.shape, result.dtype) if result.block in state else result)
            if saved[-1] is not result:
                node.copy(result, saved[-1])
        for result, (_, output) in zip(saved, numeric):
            node.copy(result, output)
        if objects := [(result, output) for result, output in moves if output.dtype.hasobject]:

            def carry_objects() -> None:
                for values, (_, output) in zip([result.data.copy() for result, _ in objects], objects):
                    output.data[...] = values

            node.run_python(carry_objects)

    def eval(self, node: Node) -> None:
        # A carried value that starts as a constant must not look like one, or each pass would be prepared anew.
        state: list[Tensor | Array] = [x.data if at in self.carried else x for at, x in enumerate(self.inputs)]
        deadline = node._settings.deadline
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


@contextlib.contextmanager
def _initializing(node: Node) -> Iterator[None]:
    """Tells the nodes that are prepared meanwhile that what they assign are initial values."""
    node.shared["initializing"] = node.shared.get("initializing", 0) + 1
    try:
        yield
    finally:
        node.shared["initializing"] -= 1


class CallOnce(Op):
    def init(self, options: Options) -> None:
        self.key = CallOnce, options["init_subgraph_index"]

    def _share(self, shared: dict[Hashable, Any]) -> None:
        """Each signature has a node of its own for the one subgraph."""
        self.pending = shared.setdefault(self.key, padded_copy([True]))

    def prepare(self, node: Node) -> None:
        node.require(0, outputs=0)
        self.callee = node._callee("init_subgraph_index")
        _check_results(node, self.callee)
        with _initializing(node):
            inlined = self.callee.inline([])
        if inlined:
            end = Label(node)
            node._jump(end, unless=View.of(self.pending))
            node._add(*inlined.steps)
            node.copy(View.of(np.zeros(1, np.bool_)), View.of(self.pending))
            node._add(end)

    def eval(self, node: Node) -> None:
        if self.pending[0]:
            with _initializing(node):
                self.callee.call([])
            self.pending[0] = False

    def get_state(self) -> Mapping[str, Array]:
        return {"pending": self.pending}

    def set_state(self, state: Mapping[str, Array]) -> None:
        self.pending[...] = state["pending"]


class Composite(Op):
    def prepare(self, node: Node) -> None:
        self.arguments = node.require(None, outputs=None)
        self.callee = node._callee("decomposition_subgraph_index")
        _check_results(node, self.callee)
        inlined = self.callee.inline(self.arguments)
        if inlined is None:
            return _drive_from_python(node)
        node._add(*inlined.steps)
        for result, output in zip(inlined.outputs, node.outputs):
            node.alias(result, output)

    def eval(self, node: Node) -> None:
        _assign(node, self.callee.call(self.arguments))


OPS = [
    define("IF", If, 1, "any"),
    define("WHILE", While, 1, "any"),
    define("CALL_ONCE", CallOnce, 1),
    define("STABLEHLO_COMPOSITE", Composite, 1, "any"),
]
