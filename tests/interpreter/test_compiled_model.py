"""`CompiledModel` behaves as LiteRT's does, and works in its caller's memory."""

import copy
import itertools
import mmap
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from toy_ops import INT, OPS, Increment, chain, counting_loop, ints

from litejit import Interpreter, Op, OpError, custom_op
from litejit.compiled_model import CompiledModel, CpuOptions, HardwareAccelerator, Options, TensorBuffer
from litejit.interpreter.buffers import Binding
from litejit.jit import padded_copy
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import pack
from oracle import peer, run_peer

TOUR = Path(__file__).parents[1] / "support" / "compiled_model_tour.py"
FOUR = Spec([4], np.int32, signature=[-1])
X = ints(1, 2, 3, 4)

host = TensorBuffer.create_from_host_memory


def load(model, **keywords):
    return CompiledModel.from_buffer(model, **{"custom_ops": OPS, **keywords})


def filled(model, *arrays):
    buffers = model.create_input_buffers(0)
    for buffer, array in zip(buffers, arrays, strict=True):
        buffer.write(array)
    return buffers


def values(buffer):
    details = buffer.get_tensor_details()
    return buffer.read(details["shape"], details["dtype"]).tolist()


def results(model, *arrays):
    outputs = model.create_output_buffers(0)
    model.run_by_index(0, filled(model, *arrays), outputs)
    return list(map(values, outputs))


@pytest.fixture
def no_copies(monkeypatch):
    monkeypatch.delattr(Binding, "_copy_in")
    monkeypatch.delattr(Binding, "_copy_out")


@pytest.mark.skipif(peer.__name__.startswith("tflite_runtime"), reason="compares with LiteRT's newer API")
def test_one_program_prints_the_same_on_both_runtimes(tmp_path):
    python = sys.executable, "-Wignore:ai-edge-litert support for Python"
    theirs, ours = (
        subprocess.run([*python, *prefix, TOUR], cwd=tmp_path, capture_output=True, text=True)
        for prefix in ([], ["-m", "litejit.compat"])
    )
    assert (theirs.returncode, ours.returncode) == (0, 0), theirs.stderr + ours.stderr
    assert "ai_edge_litert.compiled_model" in theirs.stderr and ours.stderr == "litejit.compiled_model\n"
    assert ours.stdout.splitlines() == theirs.stdout.splitlines()


def test_new_buffers_cost_no_prepare_and_no_copy(no_copies):
    prepared = []

    @custom_op("Increment")
    class Counted(Increment):
        def prepare(self, node):
            prepared.append(node.index)
            super().prepare(node)

    model = load(chain("Increment", "Increment", spec=FOUR), custom_ops=[Counted])
    arrays = [padded_copy(X * scale) for scale in (1, 10, 100)]
    expected, buffers = [array.copy() for array in arrays], list(map(host, arrays))
    for source, target in ((0, 1), (1, 0), (0, 2), (0, 2), (2, 1)):
        model.run_by_index(0, [buffers[source]], [buffers[target]])
        expected[target] = expected[source] + 2
        np.testing.assert_array_equal(arrays, expected)
    assert prepared == [0, 1]


def test_a_fused_product_writes_the_callers_buffer(no_copies):
    rng, builder = np.random.default_rng(0), ModelBuilder()
    x, weights = (rng.integers(-4, 5, shape).astype(np.float32) for shape in ((1, 8), (8, 8)))
    source = builder.input(row := Spec([1, 8]))
    builder.output(builder.op("ADD", [builder.op("FULLY_CONNECTED", [source, weights, None], row), source], row))
    model, plain = load(builder.build()), Interpreter(model_content=builder.build())
    assert results(model, x) == [(x @ weights.T + x).tolist()]
    plain.allocate_tensors()
    ours, theirs = (each._runtime.graphs[0].frame.whole.plan for each in (model, plain))
    assert set(ours.kernels) <= set(theirs.kernels) and len(ours.places) <= len(theirs.places)


def test_control_flow_follows_the_buffers(no_copies):
    builder = ModelBuilder()
    condition, x = builder.input(Spec([1], bool)), builder.input(INT)
    branches = {}
    for option, count in (("then_subgraph_index", 1), ("else_subgraph_index", 2)):
        branch = builder.subgraph()
        y, branches[option] = branch.input(INT), branch.index
        for _ in range(count):
            y = branch.op("Increment", [y], INT)
        branch.output(y)
    builder.output(builder.op("IF", [condition, x], INT, branches))
    model = load(builder.build())
    inputs = [filled(model, np.array([flag]), ints(5)) for flag in (True, False)]
    (output,) = model.create_output_buffers(0)
    for at in (0, 1, 0):
        model.run_by_index(0, inputs[at], [output])
        assert values(output) == [6 + at]


@pytest.mark.parametrize("op", ["NativeWrap", "Wrap"])
def test_a_loop_with_and_without_python_steps(op):
    model = load(counting_loop(op))
    assert [results(model, ints(goal)) for goal in (7, 3)] == [[[7]], [[3]]]
    assert not model.is_fully_accelerated()


def test_buffers_may_overlap_in_any_way():
    builder = ModelBuilder()
    x, y = builder.input(spec := Spec([32], np.int32)), builder.input(spec)
    builder.output(builder.op("Increment", [y], spec), builder.op("Increment", [x], spec))
    model, rng = load(builder.build()), np.random.default_rng(0)
    for starts in 16 * rng.integers(0, 7, (200, 4)):
        memory = padded_copy(rng.integers(0, 1000, 128), np.int32)
        expected, parts = memory.copy(), [slice(start, start + 32) for start in starts]
        expected[parts[2]], expected[parts[3]] = memory[parts[1]] + 1, memory[parts[0]] + 1
        buffers = [host(memory[part]) for part in parts]
        model.run_by_index(0, buffers[:2], buffers[2:])
        np.testing.assert_array_equal(memory, expected)


def updating(then=None):
    """Two caches, each updated at a position. `then` makes a third output from the first cache, old and new."""
    builder, cache = ModelBuilder(), Spec([32], np.int32)
    old, at = [builder.input(cache), builder.input(cache)], builder.input(INT)
    new = [builder.op("DYNAMIC_UPDATE_SLICE", [each, -X * (1 + n), at], cache) for n, each in enumerate(old)]
    builder.output(*new, *([then(builder, old[0], new[0], cache)] if then else []))
    return load(builder.build())


def test_a_cache_that_is_both_input_and_output_is_updated_in_place(no_copies):
    model = updating(lambda builder, old, new, cache: builder.op("Increment", [new], cache))
    expected = np.arange(32, dtype=np.int32)
    inputs, spare = filled(model, expected, expected, ints(0)), model.create_output_buffers(0)
    for at in (3, 20, 5):
        inputs[2].write(ints(at))
        before, expected[at : at + 4] = expected.tolist(), -X
        model.run_by_index(0, inputs, spare)
        assert (values(inputs[0]), values(spare[0])) == (before, expected.tolist())
        model.run_by_index(0, inputs, [*inputs[:2], spare[2]])
        assert (values(inputs[0]), values(spare[2])) == (expected.tolist(), (expected + 1).tolist())


def test_a_cache_that_is_read_after_its_update_is_read_as_it_was():
    model = updating(lambda builder, old, new, cache: builder.op("Increment", [old], cache))
    inputs = filled(model, np.zeros(32, np.int32), np.zeros(32, np.int32), ints(0))
    model.run_by_index(0, inputs, [*inputs[:2], later := model.create_output_buffers(0)[2]])
    assert (values(inputs[0])[:4], values(later)) == ((-X).tolist(), [1] * 32)


def test_caches_may_overlap_in_any_way():
    model, rng = updating(), np.random.default_rng(0)
    for starts in itertools.product((0, 16, 32, 64), repeat=4):
        memory = padded_copy(rng.integers(0, 1000, 96), np.int32)
        expected, parts = memory.copy(), [slice(start, start + 32) for start in starts]
        for n in range(2):
            expected[parts[2 + n]] = np.r_[memory[parts[n]][:14], -X * (1 + n), memory[parts[n]][18:]]
        buffers = [host(memory[part]) for part in parts]
        model.run_by_index(0, [*buffers[:2], host(ints(14))], buffers[2:])
        np.testing.assert_array_equal(memory, expected)


def test_outputs_that_are_constants_inputs_or_views_of_one_another():
    builder = ModelBuilder()
    x = builder.input(FOUR)
    y, z = builder.op("Increment", [x], FOUR), builder.op("Increment", [x], FOUR)
    square, half = Spec([2, 2], np.int32), Spec([2], np.int32)
    views = [builder.op("RESHAPE", [each, ints(2, 2)], square) for each in (x, y)]
    builder.output(x, y, y, *views, builder.op("SLICE", [z, ints(2), ints(2)], half), builder.tensor(ints(7, 8)))
    model = load(builder.build())
    for x in (X, 2 * X):
        assert results(model, x) == [
            each.tolist() for each in (x, x + 1, x + 1, x.reshape(2, 2), x.reshape(2, 2) + 1, x[2:] + 1, ints(7, 8))
        ]


def test_a_shape_that_depends_on_data():
    @custom_op("Positive")
    def positive(x):
        return x[x > 0]

    model = load(chain("Positive", "Increment", spec=FOUR), custom_ops=[positive, Increment])
    output = host(ints(0, 0, 0))
    for x, expected in ((ints(1, -1, 2, 3), [2, 3, 4]), (ints(0, 0, 8, 0), [9])):
        model.run_by_index(0, [host(x)], [output])
        (details,) = model.get_output_tensor_details("").values()
        assert output.read(details["shape"], np.int32).tolist() == expected
    with pytest.raises(RuntimeError, match="needs 16 bytes, and its buffer has 12"):
        model.run_by_index(0, [host(X)], [output])


@pytest.mark.parametrize(("kind", "items"), [("STRING", [b"a", b"", b"bc\0"]), ("INT4", [-8, 7, 1])])
def test_strings_and_small_integers_are_stored_as_in_a_file(kind, items):
    builder, stored = ModelBuilder(), pack(kind, items)
    builder.output(builder.input(Spec([3], kind)))
    model, output = load(builder.build()), host(np.zeros(stored.size, np.uint8))
    inputs = [host(stored)] if kind == "STRING" else filled(model, stored)
    model.run_by_index(0, inputs, [output])
    assert output.read(stored.size, np.uint8).tobytes() == stored.tobytes()
    if kind == "STRING":
        for damaged in (pack(kind, items[:2]), np.full(8, 255, np.uint8)):
            with pytest.raises(RuntimeError, match="input ''"):
                model.run_by_index(0, [host(damaged)], [output])


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_basic_lstm_keeps_its_state_in_the_input_buffers(is_copied):
    rng, builder, row = np.random.default_rng(0), ModelBuilder(), Spec([1, 2])
    x, hidden, memory = (builder.input(row) for _ in range(3))
    constants = [rng.standard_normal(shape, np.float32) for shape in ((8, 4), 8)]
    specs, options = (
        [row, row, Spec([1, 4]), Spec([1, 8])],
        {"kernel_type": "BASIC", "fused_activation_function": "TANH"},
    )
    new = builder.op("LSTM", [x, hidden, *constants, memory], specs, options, version=2)[:2]
    builder.output(*new, *[hidden, memory] * is_copied)
    model, arrays = load(builder.build()), rng.standard_normal((3, 1, 2), np.float32)
    inputs = filled(model, *arrays)
    model.run_by_index(0, inputs, model.create_output_buffers(0))
    np.testing.assert_allclose(list(map(values, inputs[1:])), run_peer(builder.build(), *arrays)[:2], atol=1e-5)


def test_an_input_that_is_a_variable_keeps_its_state_in_its_buffer():
    @custom_op("Count")
    class Count(Op):
        def eval(self, node):
            node.inputs[0].data[...] += 1
            node.output.assign(node.inputs[0].data)

    builder = ModelBuilder()
    builder.output(builder.op("Count", [builder.input(Spec([1], np.int32, variable=True))], INT))
    model = load(builder.build(), custom_ops=[Count])
    inputs, outputs = filled(model, ints(5)), model.create_output_buffers(0)
    for _ in range(2):
        model.run_by_index(0, inputs, outputs)
    assert values(inputs[0]) == values(outputs[0]) == [7]


def test_host_memory_that_a_kernel_must_not_touch_is_copied(monkeypatch):
    model, page = load(chain("Increment", spec=FOUR)), np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), np.int32)
    last, frozen = page[-16:], page[:16].view()
    frozen.flags.writeable = False
    page[:16] = np.arange(16)
    model.run_by_index(0, [host(frozen)], [host(last)])
    assert last.tolist() == list(range(1, 17))
    with pytest.raises(RuntimeError, match="read-only"):
        model.run_by_index(0, [host(last)], [host(frozen)])
    monkeypatch.delattr(Binding, "_copy_in")
    model.run_by_index(0, [host(page[:16])], [host(last)])
    with pytest.raises(AttributeError, match="_copy_in"):  # a vector load would run off the page
        model.run_by_index(0, [host(last)], [host(page[:16])])


def test_an_interrupt_at_any_line_leaves_no_stale_link():
    old, new = ([padded_copy(X), padded_copy(X)], [padded_copy(X), padded_copy(X)])
    calls, content = [(0, [host(x)], [host(y)]) for x, y in (old, new)], chain("Increment", spec=FOUR)
    for line in range(1, 10_000):
        model = load(content)
        model.run_by_index(*calls[0])
        lines, previous = iter(range(line - 1)), sys.gettrace()

        def trace(frame, event, argument, lines=lines):
            if event == "line" and next(lines, None) is None:
                raise KeyboardInterrupt
            return trace

        try:
            sys.settrace(trace)
            model.run_by_index(*calls[1])
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous)
        old[1][:] = new[1][:] = 0
        model.run_by_index(*calls[0])
        assert (old[1].tolist(), new[1].any()) == ([2, 3, 4, 5], False)
        model.run_by_index(*calls[1])
        assert new[1].tolist() == [2, 3, 4, 5]
    assert 50 < line < 9_999


def test_a_destroyed_buffer_is_freed_and_a_closed_model_says_so():
    model, array = load(chain("Increment", spec=FOUR)), padded_copy(X)
    source, memory, (output,) = host(array), weakref.ref(array.base), model.create_output_buffers(0)
    with pytest.raises(RuntimeError, match="missing a TensorBuffer for ''"):
        model.run_by_name("", {}, {"": output})
    model.run_by_index(0, [source], [output])
    del array
    source.destroy()
    assert memory() is None
    with pytest.raises(ValueError, match="destroyed"):
        model.run_by_name("", {}, {"": output})
    for each in (model, output):
        with pytest.raises(TypeError, match="cannot be pickled or copied"):
            copy.deepcopy(each)
    model.close()
    model.close()
    with pytest.raises(RuntimeError, match="closed"):
        model.create_input_buffers(0)
    assert values(output) == [2, 3, 4, 5]


def test_the_seed_threads_and_errors_are_the_interpreters():
    draws = one_op("RANDOM_UNIFORM", [ints(4)], Spec([4]))
    plain = Interpreter(model_content=draws, seed=3)
    plain.allocate_tensors()
    model = load(draws, seed=3, options=Options(cpu_options=CpuOptions(num_threads=2)))
    for _ in range(2):
        plain.invoke()
        assert results(model) == [plain.get_tensor(1).tolist()]
    assert model._runtime.settings.threads == Interpreter(model_content=draws, num_threads=2)._runtime.settings.threads
    with pytest.raises(RuntimeError, match="Missing"):
        load(chain("Missing")).create_output_buffers(0)
    with pytest.raises(OpError, match=r"node 0 \(Wrap\), invoke"):
        results(load(chain("Wrap", spec=Spec([1], bool))), np.array([True]))


@pytest.mark.parametrize("name", ["GPU", "NPU"])
def test_an_accelerator_needs_the_cpu_beside_it(name):
    with pytest.raises(RuntimeError, match=f"ask for {name} alone"):
        load(chain("Increment"), hardware_accel=HardwareAccelerator[name])
    model = load(chain("Increment"), hardware_accel=HardwareAccelerator[name] | HardwareAccelerator.CPU)
    assert results(model, ints(1)) == [[2]]
