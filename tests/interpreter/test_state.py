import copy
import io
import json
import multiprocessing
import os
import pickle
import pickletools
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import stochastic
from stochastic import OPS, X, everything, opened, runs, sources

from litejit import Interpreter, Limits, Op, OpError, OpResolverType, State, custom_op
from litejit.models import ModelBuilder, Spec, one_op

STORED = Path(__file__).parents[1] / "data" / "state"
both_plans = pytest.mark.parametrize("dynamic", [False, True])


def advanced(interpreter, phase):
    """Not allocated (0), allocated (1), or invoked."""
    if phase:
        interpreter.allocate_tensors()
    runs(interpreter, X, times=max(phase - 1, 0))
    return interpreter


@both_plans
@pytest.mark.parametrize("seed", [None, 4])
@pytest.mark.parametrize("taken", [0, 1, 3])
@pytest.mark.parametrize("given", [0, 1, 2])
def test_a_state_resumes_at_any_point_of_the_lifecycle(dynamic, seed, taken, given, tmp_path):
    source = advanced(opened(everything(dynamic), seed=seed), taken)
    state = source.get_state()
    state.save(tmp_path / "state")
    expected = runs(source, X, times=2)
    target = advanced(opened(everything(dynamic), seed=9), given)
    target.set_state(State.load(tmp_path / "state"))
    assert runs(copy.deepcopy(target), X, times=2) == expected
    assert runs(target, X, times=2) == expected
    source.set_state(state)
    assert runs(source, X, times=2) == expected


@both_plans
def test_a_reseed_outlives_a_state_that_waits_for_prepare(dynamic):
    source, target = advanced(opened(everything(dynamic)), 3), opened(everything(dynamic))
    target.set_state(source.get_state())
    for interpreter in (source, target):
        interpreter.reseed(8)
    assert runs(target, X, times=2) == runs(source, X, times=2)


def test_a_state_is_a_copy_that_cannot_change():
    interpreter = advanced(opened(everything()), 2)
    state, twin = interpreter.get_state(), interpreter.get_state()
    runs(interpreter, X)
    assert state == twin == pickle.loads(pickle.dumps(state)) != interpreter.get_state()
    with pytest.raises(ValueError, match="read-only"):
        state['variable ["", "sum"]']["value"][0] = 1


@custom_op("Keeper")
class Keeper(Op):
    def init(self, options):
        self.held = {}

    def eval(self, node):
        node.output.assign(node.inputs[0].data)

    def get_state(self):
        return self.held

    def set_state(self, state):
        self.held = {"half": np.zeros(1)}
        if "poison" in state:
            raise KeyError("poison")
        self.held = dict(state)


def keeper(**held):
    main = ModelBuilder()
    main.output(main.op("Keeper", [stochastic.uniform(main)], Spec([4])), stochastic.uniform(main))
    interpreter = Interpreter(model_content=main.build(), custom_ops=[Keeper])
    interpreter.allocate_tensors()
    op = interpreter._graph.nodes[1].op
    op.held = held
    return interpreter, op


def test_any_keys_shapes_and_types_survive_a_file(tmp_path):
    held = {
        "../a/b": np.array([[b"a\0", b""], [b"\xff", b"long"]], object),
        "text": np.array(b"x", object),
        "none": np.empty((0, 3), object),
        "brain": np.array(1.5, ml_dtypes.bfloat16),
        "eight": np.ones((2, 3), ml_dtypes.float8_e5m2).T,
        "prepared": np.array(["words"]),
        "stream": np.arange(6, dtype=">i2").reshape(2, 3).T,
    }
    keeper(**held)[0].get_state().save(tmp_path / "state")
    interpreter, op = keeper(other=np.ones(9))
    interpreter.set_state(State.load(tmp_path / "state"))
    assert {key: (a.dtype, a.shape, a.tolist()) for key, a in op.held.items()} == {
        key: (a.dtype, a.shape, a.tolist()) for key, a in held.items()
    }
    interpreter.set_state(keeper()[0].get_state())
    assert op.held == {}


def test_a_failed_set_state_loses_nothing():
    interpreter, _ = keeper(kept=np.arange(3))
    runs(interpreter)
    before, twin = interpreter.get_state(), copy.deepcopy(interpreter)
    with pytest.raises(OpError, match=r"node 1 \(Keeper\), set_state: KeyError"):
        interpreter.set_state(keeper(poison=np.zeros(1))[0].get_state())
    assert interpreter.get_state() == before
    assert runs(interpreter) == runs(twin)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    state, path = keeper()[0].get_state(), tmp_path / "state"
    state.save(path)
    with pytest.raises(ValueError, match="cannot save 'op/thing' of node 0/1: it holds a dict"):
        keeper(thing=np.array([{}]))[0].get_state().save(path)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        keeper(new=np.ones(1))[0].get_state().save(path)
    assert State.load(path) == state
    assert list(tmp_path.iterdir()) == [path]


def test_another_models_state_is_refused_by_name(tmp_path):
    (tmp_path / "first.tflite").write_bytes(sources(4))
    (tmp_path / "second.tflite").write_bytes(sources(5))
    state = Interpreter(tmp_path / "first.tflite", custom_ops=OPS).get_state()
    with pytest.raises(ValueError, match=r"the model 'first.tflite' .* this one is 'second.tflite'"):
        Interpreter(tmp_path / "second.tflite", custom_ops=OPS).set_state(state)
    opened(sources(4)).set_state(state)
    with pytest.raises(ValueError, match="other custom ops"):
        Interpreter(tmp_path / "first.tflite", custom_ops=[custom_op("Jitter")(np.negative)]).set_state(state)
    with pytest.raises(TypeError, match=r"State\.load"):
        opened(sources(4)).set_state("a path")


def rewritten(content, name, change):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return result.getvalue()


def test_bad_files_are_refused(tmp_path):
    content, path, pickled = (STORED / "version1.state").read_bytes(), tmp_path / "state", io.BytesIO()
    np.save(pickled, np.array([{}]))
    flipped = bytearray(content)
    flipped[content.index(b"\x93NUMPY") + 129] ^= 1
    for damaged in (b"", content[:-30], flipped, sources(), rewritten(content, "0.npy", lambda _: pickled.getvalue())):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="state: it is not a litejit state, or it is damaged"):
            State.load(path)
    path.write_bytes(rewritten(content, "state.json", lambda text: json.dumps({**json.loads(text), "version": 99})))
    with pytest.raises(ValueError, match="format version 99"):
        State.load(path)


def test_what_version_1_stored_still_opens():
    """Never make these files again: they stand for those that users have."""
    expected = json.loads((STORED / "version1.json").read_text())
    loaded = Interpreter(STORED / "version1.tflite", custom_ops=OPS)
    loaded.set_state(State.load(STORED / "version1.state"))
    seeded = Interpreter(STORED / "version1.tflite", custom_ops=OPS, seed=1)
    runs(seeded, X, times=2)
    for interpreter in (loaded, pickle.loads((STORED / "version1.pickle").read_bytes()), seeded):
        ((*numbers, words),) = runs(interpreter, X)
        for ours, theirs in zip(numbers, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6)
        assert words == [b"zero\0", b"", b"?"]


def test_a_pickle_names_only_public_things():
    interpreter = advanced(opened(everything(), limits=Limits(rank=9)), 2)
    assert interpreter.__getstate__()["attributes"] == {}
    stored = pickle.dumps((interpreter, interpreter.get_state()), 3)
    names = {argument for code, argument, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    assert names == {"litejit.interpreter Interpreter", "litejit State", "stochastic Jitter", "stochastic Total"}
    with pytest.raises(ValueError, match="version 2"):
        Interpreter.__new__(Interpreter).__setstate__({"version": 2})


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_has_the_shapes_inputs_options_and_state(clone):
    options = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF, "time_limit": 9, "limits": Limits(rank=9)}
    original = Interpreter(model_content=one_op("Total", [Spec([1])], Spec([1])), custom_ops=stochastic, **options)
    original.label = "mine"
    runs(original, X)
    twin = clone(original)
    twin.invoke()
    assert twin.get_tensor(1).tolist() == (2 * X).tolist()
    settings = twin._runtime.settings
    assert (twin.label, settings.reference, settings.time_limit, settings.limits.rank) == ("mine", True, 9, 9)
    assert runs(original, X) == [[(2 * X).tolist()]]
    original.resize_tensor_input(0, [2])
    twin = clone(original)
    with pytest.raises(RuntimeError, match="allocate_tensors"):
        twin.invoke()
    assert runs(twin, X[:2]) == runs(original, X[:2]) == [[X[:2].tolist()]]


def test_a_signature_runner_pickles():
    main = ModelBuilder()
    other = main.subgraph()
    other.output(y := other.op("Total", [x := other.input(Spec([1]))], Spec([1])))
    other.signature("add", {"x": x}, {"y": y})
    runner = opened(main.build()).get_signature_runner("add")
    runner(x=X)
    assert pickle.loads(pickle.dumps(runner))(x=X)["y"].tolist() == (2 * X).tolist()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_works_in_another_process(method):
    interpreter = opened(sources(1 << 15), seed=3, num_threads=2)
    runs(interpreter)
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=stochastic.send_runs, args=(interpreter, theirs))
    child.start()
    theirs.close()
    assert ours.recv() == runs(interpreter)
    child.join()
