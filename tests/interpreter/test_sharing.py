"""Interpreters of one model share its plans and weights, in one process and through the cache, and nothing else."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from commands import litejit

from litejit import Interpreter, Limits, OpError, OpResolverType, custom_op
from litejit.compiled_model import CompiledModel
from litejit.interpreter import code_stamp, load, shared_model
from litejit.interpreter.quick_start import QuickStart
from litejit.interpreter.recent import Recent
from litejit.jit import cache
from litejit.kernels.products import packing
from litejit.models import ModelBuilder, Spec, one_op
from oracle import peer, random_array

ROWS = Spec([6, 40], signature=[-1, 40])
RNG = np.random.default_rng(0)
X, WEIGHTS = random_array(RNG, (6, 40), np.float32), random_array(RNG, (40, 40), np.float32) / 6


@pytest.fixture(autouse=True)
def own_plans(tmp_path, monkeypatch):
    """No other test's plans are found, but its kernels are."""
    monkeypatch.setattr(shared_model, "STAMP", str(tmp_path) + os.urandom(8).hex())


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    answer(opened(dense(WEIGHTS + 1)))  # loads the kernels
    monkeypatch.setenv("LITEJIT_CACHE_DIR", str(folder := tmp_path / "cache"))
    return folder


def dense(weights=WEIGHTS):
    builder = ModelBuilder()
    hidden = builder.op("FULLY_CONNECTED", [x := builder.input(ROWS), weights, None], ROWS)
    builder.output(y := builder.op("FULLY_CONNECTED", [hidden, weights, None], ROWS))
    builder.signature("serve", {"x": x}, {"y": y})
    return builder.build()


def accumulator():
    builder, state = ModelBuilder(), Spec([6, 40])
    handle = builder.op("VAR_HANDLE", [], Spec([], "RESOURCE"), {"shared_name": "sum"})
    first = builder.subgraph()
    first.op("ASSIGN_VARIABLE", [first.op("VAR_HANDLE", [], Spec([], "RESOURCE"), {"shared_name": "sum"}), X], [])
    builder.op("CALL_ONCE", [], [], {"init_subgraph_index": first.index})
    total = builder.op("ADD", [builder.op("READ_VARIABLE", [handle], state), builder.input(state)], state)
    builder.op("ASSIGN_VARIABLE", [handle, total], [])
    builder.output(total)
    return builder.build()


def opened(model, **options):
    interpreter = Interpreter(**{"model_content" if isinstance(model, bytes) else "model_path": model}, **options)
    interpreter.allocate_tensors()
    return interpreter


def is_quick(interpreter):
    return isinstance(interpreter._core.main, QuickStart)


def answer(interpreter, x=X):
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.resize_tensor_input(given["index"], x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(given["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(result["index"])


def assert_right(result, x=X, weights=WEIGHTS):
    np.testing.assert_allclose(result, x @ weights.T @ weights.T, atol=1e-4)


@pytest.mark.parametrize("stays_open", [True, False], ids=["in the process", "through the cache"])
def test_a_further_interpreter_prepares_and_packs_nothing(monkeypatch, stays_open):
    first = opened(dense())
    if not stays_open:
        first.close()
    monkeypatch.delattr(packing, "pack")
    second = opened(dense())
    assert is_quick(second)
    assert_right(answer(second))
    assert_right(second.get_signature_runner()(x=X)["y"])
    assert is_quick(second)
    for rows in (2, 1, 5):
        assert_right(answer(second, X[:rows]), X[:rows])


def test_a_plan_for_other_shapes_is_shared_too(monkeypatch):
    first, second = opened(dense()), opened(dense())
    answer(first, X[:3])
    monkeypatch.delattr("litejit.interpreter.graph.Preparation")
    assert_right(answer(second, 2 * X[:3]), 2 * X[:3])
    assert_right(first.get_tensor(first.get_output_details()[0]["index"]), X[:3])


def test_a_compiled_model_runs_a_stored_plan_on_its_callers_buffers(monkeypatch):
    for is_stored in (False, True):
        if is_stored:
            monkeypatch.delattr("litejit.interpreter.graph.Preparation")
            monkeypatch.delattr("litejit.interpreter.buffers.Binding._copy_out")
        with CompiledModel.from_buffer(dense()) as model:
            for x in (X, -X):
                inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
                inputs[0].write(x)
                model.run_by_index(0, inputs, outputs)
                assert_right(outputs[0].read(x.size, np.float32).reshape(x.shape), x)


def test_a_stored_plan_answers_as_litert_does():
    opened(dense())
    ours, theirs = Interpreter(model_content=dense()), peer.Interpreter(model_content=dense())
    for _ in range(2):
        for method in ("get_input_details", "get_output_details", "get_tensor_details"):
            for mine, reference in zip(getattr(ours, method)(), getattr(theirs, method)()):
                for key in ("name", "index", "shape", "shape_signature", "dtype", "quantization"):
                    np.testing.assert_array_equal(mine[key], reference[key])
                mine["shape"][...] = -5
        assert ours.get_signature_list() == theirs.get_signature_list()
        ours.allocate_tensors()
    assert is_quick(ours)


@pytest.mark.parametrize("rows", [6, 3], ids=["stored", "kept"])
@pytest.mark.parametrize("call", [Interpreter.get_state, pickle.dumps, lambda each: each.get_tensor(1)])
def test_data_and_views_outlast_a_late_prepare(rows, call):
    opened(dense())
    interpreter, x = opened(dense()), X[:rows]
    for each in [x, X[:2], x] if rows == 3 else [x]:
        answer(interpreter, each)
    assert interpreter._core.main.frame.is_bare
    assert [each["shape"][0] for each in interpreter.get_tensor_details()].count(rows) == 3
    given, result = (
        interpreter.tensor(side[0]["index"])
        for side in (interpreter.get_input_details(), interpreter.get_output_details())
    )
    view = given()
    call(interpreter)
    assert not interpreter._core.main.frame.is_bare
    assert_right(result(), x)
    view *= 2
    del view
    interpreter.invoke()
    assert_right(result(), 2 * x)


def test_state_is_each_interpreters_own_and_outlasts_a_late_prepare():
    first = opened(accumulator())
    np.testing.assert_array_equal(answer(first), X + X)
    second, third = opened(accumulator()), opened(accumulator())
    assert is_quick(second)
    np.testing.assert_array_equal(answer(second, -X), 0)
    np.testing.assert_array_equal(answer(third, 2 * X), X + 2 * X)
    twin = pickle.loads(pickle.dumps(second))
    for each in (second, twin):
        np.testing.assert_array_equal(answer(each), X)
    np.testing.assert_array_equal(answer(first), X + X + X)


def test_a_state_that_was_set_first_is_not_stored():
    used = opened(accumulator(), num_threads=2)
    answer(used)
    restored = Interpreter(model_content=accumulator())
    restored.set_state(used.get_state())
    restored.allocate_tensors()
    np.testing.assert_array_equal(answer(opened(accumulator())), X + X)


def test_an_error_names_its_node():
    model = one_op("GATHER", [WEIGHTS, Spec([1], np.int32)], Spec([1, 40]))
    for _ in range(2):
        interpreter = opened(model)
        with pytest.raises(OpError, match=r"node 0 \(GATHER\), invoke"):
            answer(interpreter, np.int32([40]))
        np.testing.assert_array_equal(answer(interpreter, np.int32([3])), WEIGHTS[3:4])
    assert is_quick(interpreter)


def test_the_key_covers_the_model_the_options_the_ops_and_our_code(monkeypatch):
    @custom_op("FULLY_CONNECTED", shape=lambda x, *_: x.shape)
    def increment(x, weights, bias=None):
        return x + 1

    first = opened(dense())
    assert_right(answer(opened(dense(-2 * WEIGHTS))), weights=-2 * WEIGHTS)
    np.testing.assert_array_equal(answer(opened(dense(), custom_ops=[increment])), X + 1 + 1)
    assert not is_quick(opened(dense(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF))
    assert not is_quick(opened(dense(), num_threads=2))
    with pytest.raises(ValueError, match="nodes"):
        opened(dense(), limits=Limits(nodes=1))
    assert is_quick(opened(dense())) and first
    monkeypatch.setattr(shared_model, "STAMP", os.urandom(8).hex())
    assert not is_quick(opened(dense()))


def test_the_stamp_sees_an_edit_of_the_same_size(tmp_path):
    (tmp_path / "inner").mkdir()
    (source := tmp_path / "inner" / "module.py").write_text("a = 1")
    os.utime(source, (1, 1))
    before = code_stamp._sources(tmp_path)
    source.write_text("a = 2")
    assert code_stamp._sources(tmp_path) != before


def test_the_stamp_survives_an_image_layer_but_not_two_edits_in_a_second(tmp_path, monkeypatch):
    (source := tmp_path / "module.py").touch()

    def stamp(written, now):
        os.utime(source, (written, written))
        monkeypatch.setattr(code_stamp.time, "time", lambda: now)
        return code_stamp._sources(tmp_path)

    assert stamp(100.25, now=101.5) == stamp(100, now=5000)
    assert len({stamp(100.25, now=100.3), stamp(100.5, now=100.6), stamp(100.75, now=101.5)}) == 3


def test_a_users_op_cannot_change_another_interpreters_options():
    @custom_op("Count")
    def count(x, *, table):
        table["n"] += 1
        return x + np.float32(table["n"])

    model = one_op("Count", [Spec([6, 40])], Spec([6, 40]), {"table": {"n": 0}})
    first, second = (opened(model, custom_ops=[count]) for _ in range(2))
    np.testing.assert_array_equal(answer(first), answer(second))


def test_threads_may_all_start_at_once():
    results, barrier = {}, threading.Barrier(4)

    def serve(rows):
        barrier.wait()
        interpreter = opened(dense())
        results[rows] = [answer(interpreter, X[:each]) for each in (2, rows, 5, rows)][-1]

    threads = [threading.Thread(target=serve, args=(rows,)) for rows in range(1, 5)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for rows in range(1, 5):
        assert_right(results[rows], X[:rows])


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_plan_costs_a_rebuild(own_cache, seed):
    opened(dense()).close()
    (path,), rng = own_cache.iterdir(), np.random.default_rng(seed)
    content = bytearray(path.read_bytes())
    content[rng.integers(len(content))] ^= 1 << rng.integers(8)
    path.write_bytes(content if seed > 1 else path.read_bytes()[: seed * 1000])
    for is_stored in (False, True):
        with opened(dense()) as interpreter:
            assert is_quick(interpreter) == is_stored
            assert_right(answer(interpreter))


def test_later_options_share_the_stored_weights_and_survive_their_loss(own_cache):
    opened(dense()).close()
    (first,) = own_cache.iterdir()
    opened(dense(), num_threads=2).close()
    (second,) = set(own_cache.iterdir()) - {first}
    assert second.stat().st_size < WEIGHTS.nbytes < first.stat().st_size
    first.unlink()
    opened(dense(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF).close()
    assert_right(answer(interpreter := opened(dense(), num_threads=2)))
    assert not is_quick(interpreter)


def test_a_read_only_cache_is_used(own_cache, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    opened(dense()).close()
    os.utime(next(own_cache.iterdir()), (1, 1))
    for name in ("open", "utime", "unlink", "replace"):  # root would ignore the folder's mode
        monkeypatch.setattr(os, name, refuse)
    assert is_quick(opened(dense()))
    assert_right(answer(opened(dense(2 * WEIGHTS))), weights=2 * WEIGHTS)


def test_a_warm_start_imports_little(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(dense(3 * WEIGHTS))
    script = f"""
import sys
from litejit.interpreter import Interpreter
interpreter = Interpreter({str(path)!r})
interpreter.allocate_tensors()
interpreter.invoke()
print(*[name for name in sys.modules if name.startswith(("litejit.", "numba"))])
"""
    modules = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)][-1].split()
    assert {name.split(".")[1] for name in modules} == {"moved", "interpreter", "compiler", "jit"}
    assert not {"litejit.interpreter.runtime", "litejit.compiler.lowering", "litejit.jit.simd"} & {*modules}


def test_the_cache_prunes_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("LITEJIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("LITEJIT_CACHE_MB", "1")
    (other := tmp_path / "notes.txt").write_bytes(bytes(1 << 21))
    keys = [cache.key_for(str(number)) for number in range(30)]
    for number, key in enumerate(keys):
        cache.store(key, bytes(100_000))
        os.utime(tmp_path / key, (number, number))
        assert cache.load(keys[0])
        assert sum(path.stat().st_size for path in tmp_path.iterdir() if path != other) <= 1 << 20
    assert [key for key in keys if cache.load(key)][:2] in [[keys[0], key] for key in keys[-10:]]
    assert not cache.store_data(keys[1], [bytes(1 << 20)]) and cache.store_data(keys[1], [bytes(9)])
    assert "1 file of plans" in litejit("cache").out
    assert "0 kernels" in litejit("cache", "--clear").out and list(tmp_path.iterdir()) == [other]


def test_kept_plans_are_bounded_and_the_least_used_go_first():
    recent = Recent(100)
    for number in range(50):
        recent.put(number, str(number), 10)
        assert recent.get(0) == "0"
    kept = [number for number in range(50) if recent.get(number)]
    assert 8 <= len(kept) <= 10 and kept == [0, *range(51 - len(kept), 50)]


class TestMappedFiles:
    TABLE = random_array(RNG, (300, 40), np.float32)

    @pytest.fixture(autouse=True)
    def map_small_files(self, monkeypatch):
        monkeypatch.setattr(load, "LEAST_MAPPED_BYTES", 1)

    def model(self, table):
        builder = ModelBuilder()
        rows = builder.op("GATHER", [table, builder.input(Spec([6], np.int32))], ROWS)
        builder.output(builder.op("FULLY_CONNECTED", [rows, table[:40].copy(), None], ROWS))
        return builder.build()

    def assert_right(self, interpreter, table, count=6):
        rows = np.arange(300 - count, 300, dtype=np.int32)
        np.testing.assert_allclose(answer(interpreter, rows), table[rows] @ table[:40].T, atol=1e-3)

    def test_a_rewrite_in_place_with_the_same_size_and_time_is_seen(self, tmp_path):
        (path := tmp_path / "model.tflite").touch()
        for table in (self.TABLE, -self.TABLE[::-1], 2 * self.TABLE):
            with path.open("r+b") as file:
                file.write(self.model(table))
            os.utime(path, (1, 1))
            for is_stored in (False, True):
                with opened(path) as interpreter:
                    assert is_quick(interpreter) == is_stored
                    self.assert_right(interpreter, table)

    @pytest.mark.parametrize("is_stored", [False, True])
    def test_a_file_that_takes_the_name_changes_nothing(self, tmp_path, is_stored):
        (path := tmp_path / "model.tflite").write_bytes(self.model(self.TABLE))
        if is_stored:
            opened(path).close()
        interpreter = opened(path)
        (other := tmp_path / "other").write_bytes(b"no model")
        other.replace(path)
        self.assert_right(interpreter, self.TABLE, 3)

    @pytest.mark.parametrize("is_stored", [False, True])
    def test_rubbish_written_in_place_can_change_only_weights(self, tmp_path, is_stored):
        (path := tmp_path / "model.tflite").write_bytes(self.model(self.TABLE))
        if is_stored:
            opened(path).close()
        interpreter = opened(path)
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
        self.assert_right(interpreter, 0 * self.TABLE)
        with pytest.raises(ValueError, match="has been written to") if is_stored else contextlib.nullcontext():
            self.assert_right(interpreter, 0 * self.TABLE, 3)
        with pytest.raises(ValueError, match="has been written to"):
            pickle.dumps(interpreter)

    def test_indices_are_copied(self, tmp_path):
        indices = np.arange(8192, dtype=np.int32) % 6
        (path := tmp_path / "model.tflite").write_bytes(one_op("GATHER", [ROWS, indices], Spec([8192, 40])))
        interpreter = opened(path)
        with path.open("r+b") as file:
            file.write(b"\x7f" * path.stat().st_size)
        np.testing.assert_array_equal(answer(interpreter), X[indices])
