"""Where the API does more than LiteRT's, or does not copy a defect."""

import contextlib
import gc
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from toy_ops import INT, allocated, call, chain, counting_loop, ints

from litejit import Interpreter, Limits, Op, OpError, custom_op
from litejit.interpreter import InterpreterWithCustomOps
from litejit.jit.memory import is_padded
from litejit.models import ModelBuilder, Spec, one_op

THREE = chain("Increment", "Increment", "Increment")


def test_big_endian_input_is_swapped():
    assert call(allocated(THREE), ints(1).astype(">i4")) == [4]


def test_a_models_bytes_in_place_of_its_path():
    with pytest.raises(ValueError, match="as `model_content`"):
        Interpreter(THREE)


def test_a_constant_cannot_be_changed():
    interpreter = allocated(one_op("Increment", [ints(1)], INT))
    with pytest.raises(ValueError, match="is a constant"):
        interpreter.set_tensor(0, ints(2))
    assert not interpreter.tensor(0)().flags.writeable


def signed(*keys):
    main = ModelBuilder()
    for builder, key in zip((main, main.subgraph()), keys):
        x = builder.input(INT)
        builder.output(y := builder.op(key, [x], INT))
        builder.signature(key, {"x": x}, {"y": y})
    return main.build()


def test_keeping_a_runner_does_not_block_invoke():
    interpreter = allocated(signed("Increment", "Wrap"))
    runner = interpreter.get_signature_runner("Wrap")
    assert call(interpreter, ints(1)) == [2]
    assert runner(x=ints(1001))["y"] == [1]


def test_an_unresolved_op_stops_only_its_own_signature():
    interpreter = allocated(signed("Increment", "Train"))
    assert call(interpreter, ints(1)) == [2]
    with pytest.raises(RuntimeError, match="unresolved custom op: Train"):
        interpreter.get_signature_runner("Train")(x=ints(1))


def test_a_held_view_never_dangles():
    interpreter = allocated(signed("Increment", "Wrap"))
    call(interpreter, ints(41))
    view = interpreter.tensor(1)()
    interpreter.get_signature_runner("Increment")(x=np.zeros(100_000, np.int32))
    assert interpreter.tensor(1)().shape == (100_000,)
    interpreter.close()
    del interpreter
    gc.collect()
    litter = [np.full(size, 255, np.uint8) for size in range(300, 600)]
    assert view.tolist() == [42]
    assert not any(np.shares_memory(view, each) for each in litter)


def test_a_reused_intermediate_says_so():
    interpreter = allocated(THREE)
    call(interpreter, ints(1))
    for read in (interpreter.get_tensor, lambda index: interpreter.tensor(index)()):
        with pytest.raises(ValueError, match=r"tensor 1 .* reuses.*experimental_preserve_all_tensors"):
            read(1)


def test_an_intermediate_is_either_right_or_refused():
    rng, read, refused = np.random.default_rng(0), 0, 0
    for _ in range(20):
        builder = ModelBuilder()
        expected = {builder.input(INT): 5}
        for _ in range(12):
            source, name = int(rng.choice(list(expected))), rng.choice(["Increment", "NativeWrap", "Wrap"])
            expected[builder.op(name, [source], INT)] = expected[source] + (name == "Increment")
        builder.output(max(expected))
        plain, preserving = (allocated(builder.build(), experimental_preserve_all_tensors=keep) for keep in (0, 1))
        assert call(plain, ints(5)) == call(preserving, ints(5))
        for index, value in expected.items():
            assert preserving.get_tensor(index) == [value]
            try:
                assert plain.get_tensor(index) == [value]
                read += 1
            except ValueError:
                refused += 1
    assert read > 40 and refused > 40


def test_an_intermediate_that_is_fused_away_says_so():
    with pytest.raises(ValueError, match=r"fused away.*experimental_preserve_all_tensors"):
        allocated(chain("NEG", "ABS", spec=Spec([1 << 14]))).get_tensor(1)


@pytest.mark.parametrize("wrap_op", ["NativeWrap", "Wrap"])
def test_tensors_inside_a_loop_can_be_preserved(wrap_op):
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        allocated(counting_loop(wrap_op)).get_tensor(2, subgraph_index=2)
    interpreter = allocated(counting_loop(wrap_op), experimental_preserve_all_tensors=True)
    assert call(interpreter, ints(7)) == [7]
    assert interpreter.get_tensor(2, subgraph_index=2) == [7]
    assert interpreter.get_tensor(2, subgraph_index=1) == [False]


def test_a_file_is_read_once_and_its_constants_are_used_in_place(tmp_path):
    weights = np.arange(1 << 20, dtype=np.int32)
    (path := tmp_path / "model.tflite").write_bytes(one_op("Differs", [INT, weights], Spec([1], np.bool_)))
    ops = allocated(path.read_bytes())._runtime.resolver.users
    tracemalloc.start()
    interpreter = Interpreter(path, custom_ops=ops)
    interpreter.allocate_tensors()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * weights.nbytes
    assert is_padded(interpreter._graph.frame.slots[1].array)
    path.write_bytes(b"")
    np.testing.assert_array_equal(interpreter.get_tensor(1), weights)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_native_invoke_allocates_nothing(threads):
    interpreter = allocated(chain(*["Increment"] * 50, spec=Spec([10_000], np.int32)), num_threads=threads)
    invoke, rounds = interpreter.invoke, iter([None] * 200)
    for _ in range(20):
        invoke()
    tracemalloc.start()
    for _ in rounds:
        invoke()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (held, peak) == (0, 0)


@pytest.mark.parametrize(
    ("kind", "keywords", "message"),
    [
        (ValueError, {"device": "tpu"}, "must be 'cpu' or 'cuda'"),
        (ValueError, {"time_limit": 0}, "positive number"),
        (ValueError, {"time_limit": float("nan")}, "positive number"),
        (ValueError, {"time_limit": "1"}, "positive number"),
        (TypeError, {"limits": {"nodes": 1}}, "litejit.Limits"),
        (ValueError, {"limits": Limits(nodes=2)}, "nodes limit of 2"),
        (TypeError, {"custom_ops": [len]}, "@custom_op"),
        (TypeError, {"custom_ops": "Increment"}, "'Increment' is not an op"),
    ],
)
def test_bad_keywords(kind, keywords, message):
    with pytest.raises(kind, match=message):
        Interpreter(model_content=THREE, **keywords)


@pytest.mark.parametrize("limit", ["tensor_bytes", "arena_bytes"])
def test_limits_hold_after_a_resize(limit):
    interpreter = allocated(THREE, limits=Limits(**{limit: 1000}))
    interpreter.resize_tensor_input(0, [1000])
    with pytest.raises(RuntimeError, match=limit):
        interpreter.allocate_tensors()
    with pytest.raises(RuntimeError, match="allocate_tensors"):
        interpreter.invoke()
    interpreter.resize_tensor_input(0, [2])
    interpreter.allocate_tensors()
    assert call(interpreter, ints(1, 2)).tolist() == [4, 5]


def test_registerers_can_be_python_ops():
    negate = custom_op("Negate")(np.negative)
    interpreter = InterpreterWithCustomOps([negate], model_content=chain("Negate"))
    interpreter.allocate_tensors()
    assert call(interpreter, ints(3)) == [-3]
    with pytest.raises(ValueError, match="C\\+\\+ kernels"):
        InterpreterWithCustomOps([lambda address: True], model_content=THREE)


@pytest.mark.parametrize("wrap_op", ["NativeWrap", "Wrap"])
def test_a_time_limit_stops_an_endless_loop(wrap_op):
    interpreter = allocated(counting_loop(wrap_op), time_limit=0.05)
    with pytest.raises(TimeoutError, match="time limit") as caught:
        call(interpreter, ints(-1))
    assert isinstance(caught.value, OpError)
    interpreter._runtime.settings.time_limit = 600
    assert call(interpreter, ints(9)) == [9]


@pytest.mark.parametrize("name", ["Increment", "Wrap"])
def test_a_time_limit_stops_a_graph_without_loops(name):
    with pytest.raises(TimeoutError):
        allocated(chain(name, name), time_limit=1e-9).invoke()
    assert call(allocated(chain(*[name] * 9), time_limit=600), ints(0)) == [9 * (name == "Increment")]


@pytest.mark.parametrize("wrap_op", ["NativeWrap", "Wrap"])
def test_ctrl_c_stops_an_endless_loop(wrap_op):
    interpreter = allocated(counting_loop(wrap_op))
    assert call(interpreter, ints(3)) == [3]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            call(interpreter, ints(-1))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert call(interpreter, ints(9)) == [9]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_moment_leaves_it_usable():
    interpreter, rng = allocated(signed("Increment", "Wrap")), np.random.default_rng(0)
    runner, turns = interpreter.get_signature_runner("Wrap"), 0

    def spin():  # in Python 3.12 and 3.13, an interrupt at the end of a `while` escapes a `with` of the same frame
        nonlocal turns
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            turns += 1
            interpreter.invoke()
            runner(x=np.zeros(1 + turns // 8 % 2, np.int32))

    runner(x=ints(1))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(300):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-4, 1e-3))
                spin()
                time.sleep(0.01)  # the signal is on its way, unless a weak reference's callback swallowed it
            assert call(interpreter, ints(1)) == [2]
            assert runner(x=ints(1001, 1002))["y"].tolist() == [1, 2]
    finally:
        signal.signal(signal.SIGALRM, previous)


CALLS = [
    lambda it: it.invoke(),
    lambda it: it.allocate_tensors(),
    lambda it: it.resize_tensor_input(0, [2]),
    lambda it: it.set_tensor(0, ints(1)),
    lambda it: it.get_tensor(0),
    lambda it: it.tensor(0)(),
    lambda it: it.reset_all_variables(),
    lambda it: it.get_signature_runner()(x=ints(1)),
]


def test_calls_cannot_overlap():
    entered, leave = threading.Event(), threading.Event()

    @custom_op("Wait")
    class Wait(Op):
        def eval(self, node):
            entered.set()
            leave.wait()
            node.output.assign(ints(7))

    interpreter = allocated(signed("Wait"), Wait)
    thread = threading.Thread(target=interpreter.invoke)
    thread.start()
    try:
        entered.wait()
        for action in (*CALLS, Interpreter.close):
            with pytest.raises(RuntimeError, match="calls cannot overlap"):
                action(interpreter)
    finally:
        leave.set()
        thread.join()
    assert interpreter.get_tensor(1) == [7]


def test_use_after_close():
    with allocated(signed("Increment")) as interpreter:
        runner, view = interpreter.get_signature_runner(), interpreter.tensor(0)
        assert view() == [0]
    queries = Interpreter.get_input_details, Interpreter._get_ops_details, Interpreter.__enter__
    for action in (*CALLS, *queries, lambda _: runner(x=ints(1)), lambda _: view()):
        with pytest.raises(RuntimeError, match="is closed"):
            action(interpreter)
    interpreter.close()
