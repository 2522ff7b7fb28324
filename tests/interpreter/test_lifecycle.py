"""Init once, Prepare on every change of shape, Free exactly once; and the stages that data-dependent shapes make."""

import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from toy_ops import INT, allocated, call, chain, ints

from litejit import Interpreter, Op, OpError, custom_op
from litejit.models import ModelBuilder


class Log(list):
    """What the nodes of its `op` did, as "prepare 1". They raise on the events in `failing`."""

    def __init__(self, *failing):
        log, self.failing, self.created = self, set(failing), 0

        @custom_op("Logged")
        class Logged(Op):
            def note(self, event):
                log.append(f"{event} {self.number}")
                if log[-1] in log.failing:
                    raise LookupError("on purpose")

            def init(self, options):
                self.number, log.created = log.created, log.created + 1
                self.note("init")

            def prepare(self, node):
                self.note("prepare")
                node.output.resize(node.inputs[0].shape)

            def eval(self, node):
                self.note("eval")
                node.output.assign(node.inputs[0].data)

            def reset(self):
                self.note("reset")

            def free(self):
                self.note("free")

        self.op = Logged

    def take(self):
        events, self[:] = ", ".join(self), []
        return events


TWO = chain("Logged", "Logged")


def test_the_order_of_events():
    log = Log()
    with Interpreter(model_content=TWO, custom_ops=[log.op]) as interpreter:
        interpreter.reset_all_variables()
        assert log.take() == "init 0, init 1"
        for size, expected in ((1, "prepare 0, prepare 1"), (1, ""), (3, "prepare 0, prepare 1"), (3, "")):
            interpreter.resize_tensor_input(0, [size])
            interpreter.allocate_tensors()
            assert log.take() == expected
            interpreter.invoke()
            assert log.take() == "eval 0, eval 1"
        interpreter.reset_all_variables()
        assert log.take() == "reset 0, reset 1"
    assert log.take() == "free 0, free 1"
    interpreter.close()
    del interpreter
    gc.collect()
    assert not log


def test_dropping_it_frees_ops_memory_and_threads_at_once():
    log, threads = Log(), threading.active_count()
    interpreter = allocated(chain("Logged", "Increment"), log.op, num_threads=3)
    interpreter.resize_tensor_input(0, [100])
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert threading.active_count() == threads + 2
    memory = [weakref.ref(interpreter._graph.frame.slots[index].view.block.bytes.base) for index in (0, 2)]
    log.take()
    gc.disable()
    try:
        del interpreter
        assert log.take() == "free 0"
        assert [each() for each in memory] == [None, None]
        assert threading.active_count() == threads
    finally:
        gc.enable()


def test_an_op_that_holds_its_interpreter_is_still_freed():
    log = Log()
    interpreter = allocated(TWO, log.op)
    interpreter._graph.nodes[0].op.owner = interpreter
    log.take()
    del interpreter
    gc.collect()
    assert log.take() == "free 0, free 1"


def test_free_runs_as_python_exits():
    script = """
from litejit import *
from litejit.models import *
@custom_op("Loud")
class Loud(Op):
    def free(self): print("freed")
interpreter = Interpreter(model_content=one_op("Loud", [], Spec([1])), custom_ops=[Loud])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("freed\n", "")


def test_a_failed_init_frees_the_nodes_before_it():
    log = Log("init 2", "free 0")
    with pytest.raises(OpError, match=r"node 2 \(Logged\), init: LookupError: on purpose"):
        Interpreter(model_content=chain(*["Logged"] * 4), custom_ops=[log.op])
    gc.collect()
    assert log.take() == "init 0, init 1, init 2, free 0, free 1"


def test_a_failed_free_does_not_stop_the_others():
    log = Log("free 0")
    interpreter = Interpreter(model_content=TWO, custom_ops=[log.op])
    with pytest.raises(OpError, match=r"node 0 \(Logged\), free"):
        interpreter.close()
    interpreter.close()
    assert log.take() == "init 0, init 1, free 0, free 1"


@pytest.mark.parametrize(("event", "phase"), [("prepare", "prepare"), ("eval", "invoke"), ("reset", "reset")])
def test_it_recovers_from_a_failure(event, phase):
    log = Log(f"{event} 1")
    with Interpreter(model_content=TWO, custom_ops=[log.op]) as interpreter:
        with pytest.raises(OpError, match=rf"node 1 \(Logged\), {phase}: LookupError"):
            interpreter.allocate_tensors()
            interpreter.invoke()
            interpreter.reset_all_variables()
        log.failing.clear()
        interpreter.allocate_tensors()
        assert call(interpreter, ints(4)) == [4]
    assert (log.count("free 0"), log.count("free 1")) == (1, 1)


def test_each_call_of_a_subgraph_has_its_own_ops():
    main = ModelBuilder()
    callee = main.subgraph()
    callee.output(callee.op("Logged", [callee.input(INT)], INT))
    options = {"decomposition_subgraph_index": callee.index}
    main.output(*(main.op("STABLEHLO_COMPOSITE", [main.input(INT)], INT, options) for _ in range(2)))
    log = Log()
    allocated(main.build(), log.op).close()
    assert log.take() == "init 0, init 1, prepare 0, prepare 1, free 0, free 1"


@custom_op("Count")
def count_in_eval(x):
    return np.arange(x[0], dtype=np.int32)


@custom_op("Count")
class CountInPrepare(Op):
    def prepare(self, node):
        node.output.resize(node.inputs[0].value)

    def eval(self, node):
        node.output.assign(np.arange(node.inputs[0].value[0], dtype=np.int32))


@pytest.mark.parametrize("count", [count_in_eval, CountInPrepare])
def test_later_nodes_are_prepared_when_a_shape_changes_and_only_then(count):
    log = Log()
    interpreter = allocated(chain("Logged", "Count", "Logged", "Increment"), log.op, count)
    assert log.take() == "init 0, init 1, prepare 0"
    with pytest.raises(ValueError, match=r"until invoke\(\)"):
        interpreter.get_tensor(4)
    for size, is_new in ((3, True), (3, False), (0, True), (5, True), (5, False), (3, True)):
        assert call(interpreter, ints(size)).tolist() == list(range(1, size + 1))
        assert log.take() == f"eval 0, {'prepare 1, ' * is_new}eval 1"


@pytest.mark.parametrize("count", [count_in_eval, CountInPrepare])
def test_a_stage_that_failed_to_prepare_is_tried_again(count):
    log = Log()
    interpreter = allocated(chain("Count", "Logged"), log.op, count)
    assert call(interpreter, ints(2)).tolist() == [0, 1]
    log.failing.add("prepare 0")
    for _ in range(2):
        with pytest.raises(OpError, match="prepare"):
            call(interpreter, ints(3))
    log.failing.clear()
    for size in (2, 3):
        assert call(interpreter, ints(size)).tolist() == list(range(size))


def test_a_tensor_outlives_the_stages_between_its_writer_and_its_reader():
    @custom_op("Join")
    def join(*parts):
        return np.concatenate(parts)

    builder = ModelBuilder()
    x = early = builder.op("Increment", [builder.input(INT)], INT)
    for name in ("Increment", "Increment", "Count", "Increment", "Increment", "Count", "Increment"):
        x = builder.op(name, [x], INT)
    builder.output(builder.op("Join", [early, x], INT))
    interpreter = allocated(builder.build(), count_in_eval, join)
    for value in (4, 9, 9, 0):
        assert call(interpreter, ints(value)).tolist() == [value + 1, 1, 2]
