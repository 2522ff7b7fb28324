"""An interrupt at any line of a resize, an allocation or an invoke leaves an interpreter that is right, or that says
what it needs."""

import contextvars
import gc
import linecache
import os
import random
import sys
from collections import Counter

import numpy as np

import litejit
from litejit import Interpreter, custom_op
from litejit.jit.forking import fork_lock
from litejit.models import ModelBuilder, Spec

SOURCE = os.path.dirname(litejit.__file__)
SKIPPED = tuple(os.path.join(SOURCE, path) for path in ("tests", ".venv"))
STATEFUL = tuple(
    os.path.join(SOURCE, "interpreter", name)
    for name in ("api", "callee", "core", "entry", "frame", "graph", "plan_cache", "quick_start", "runtime")
)
ROWS, COUNT, FLAG = Spec([2, 8]), Spec([], np.int32), Spec([], np.bool_)
WEIGHTS = np.random.default_rng(0).standard_normal((8, 8), np.float32) / 3


@custom_op("Halve", shape=lambda x: x.shape)
def halve(x):
    return x / 2


def dense(builder, x):
    return builder.op("ADD", [builder.op("FULLY_CONNECTED", [x, WEIGHTS, None], ROWS), x], ROWS)


def positives(builder, x):
    places = builder.op("WHERE", [builder.op("GREATER", [x, np.float32([0])], Spec([1, 8], bool))], Spec([1, 2], "i8"))
    return builder.op("NEG", [builder.op("GATHER_ND", [x, places], Spec([1]))], Spec([1]))


def doubled_twice(builder, x):
    test, body = builder.subgraph(), builder.subgraph()
    count, _ = test.input(COUNT), test.input(ROWS)
    test.output(test.op("LESS", [count, np.int32(2)], FLAG))
    count, rows = body.input(COUNT), body.input(ROWS)
    body.output(body.op("ADD", [count, np.int32(1)], COUNT), body.op("CONCATENATION", [rows, rows], ROWS))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    return builder.op("WHILE", [np.int32(0), x], [COUNT, ROWS], options)[1]


def with_variable(builder, x):
    return builder.op("ADD", [builder.op("Halve", [x], ROWS), builder.tensor(Spec([8], variable=True))], ROWS)


GRAPHS = {
    "fused product": (dense, lambda x: x @ WEIGHTS.T + x),
    "shapes from data": (positives, lambda x: -x[x > 0]),
    "growing loop": (doubled_twice, lambda x: np.tile(x, (4, 1))),
    "custom op and variable": (with_variable, lambda x: x / 2),
}


class Serving:
    def __init__(self, name):
        (graph, self.oracle), builder = GRAPHS[name], ModelBuilder()
        builder.output(result := graph(builder, builder.input(ROWS)))
        self.model, self.result, self.rng = builder.build(), result, np.random.default_rng(1)

    def open(self):
        self.interpreter = Interpreter(model_content=self.model, custom_ops=[halve])

    def open_a_stored_plan(self):
        self.open()
        self.interpreter.allocate_tensors()

    def leave_for_a_shared_plan(self):
        self.request(5)
        self.interpreter._core.runtime()._kept.clear()

    def leave_for_a_new_shape(self):
        self.leave_for_a_shared_plan()
        self.interpreter._core._shelf.model.snapshots.clear()

    def leave_for_a_kept_plan(self):
        self.request(5)

    def request(self, rows=3):
        self.interpreter.resize_tensor_input(0, [rows, 8])
        self.interpreter.allocate_tensors()
        return self.answer()

    def answer(self):
        """The signs depend on the number of rows alone, so that the lines that run do too."""
        rows = self.interpreter.get_input_details()[0]["shape"][0]
        x = self.rng.random((rows, 8), np.float32) + 0.1
        x[:, rows:] *= -1
        self.interpreter.set_tensor(0, x)
        self.interpreter.invoke()
        return self.interpreter.get_tensor(self.result), self.oracle(x)

    def assert_sound(self, where):
        try:
            got, wanted = self.answer()
        except (ValueError, RuntimeError) as error:
            assert "call allocate_tensors()" in str(error), where
            got, wanted = self.request()
        assert got.shape == wanted.shape and np.allclose(got, wanted, atol=1e-5), where


def interrupted(action, line=None, visit=0):
    """Raise on a visit to a line of ours, and return how often each line was visited."""
    visits = Counter()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(SOURCE) or frame.f_code.co_filename.startswith(SKIPPED):
            return None
        # Python handles no signal between a block and the release of a native lock, but a trace function runs there.
        if event == "line" and "with fork_lock" not in linecache.getline(frame.f_code.co_filename, frame.f_lineno):
            visits[here := (frame.f_code.co_filename, frame.f_lineno)] += 1
            if (here, visits[here]) == (line, visit):
                raise KeyboardInterrupt
        return trace

    def traced():
        sys.settrace(trace)
        try:
            action()
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)

    contextvars.copy_context().run(traced)  # NumPy's error state may be left changed
    return visits


def test_an_interrupt_at_every_line():
    """Each line is tried in the first case that reaches it. Those that keep state are tried in each kind of case."""
    tried = set()
    for name in GRAPHS:
        serving = Serving(name)
        leaving = serving.leave_for_a_new_shape, serving.leave_for_a_shared_plan, serving.leave_for_a_kept_plan
        for begin in (serving.open, serving.open_a_stored_plan, *leaving):
            for _ in range(3):  # compiles, imports and fills the caches
                begin()
                serving.request()
            begin()
            for line, count in interrupted(serving.request).items():
                if (trial := (line, line[0].startswith(STATEFUL) and begin.__name__)) not in tried:
                    tried.add(trial)
                    begin()
                    interrupted(serving.request, line, random.Random(len(tried)).randint(1, count))
                    serving.assert_sound((name, begin.__name__, line))
    assert len(tried) > 1500
    Serving("fused product").open()
    assert gc.isenabled() and not fork_lock._is_owned()
