import threading
import tracemalloc

import numpy as np
import pytest
from commands import error_of
from commands import litejit as command
from distributed import Client, LocalCluster
from PIL import Image
from scipy import stats
from stochastic import (
    OPS,
    SEEDS,
    X,
    dropout,
    everything,
    handle,
    initialise,
    opened,
    repeat,
    rnn,
    runs,
    sources,
    uniform,
)

import litejit
from litejit.compiler.program import Program
from litejit.models import ModelBuilder, Spec, one_op
from litejit.random import stateless_uniform
from litejit.tools.demo import MODEL
from litejit.tools.ops_file import load_ops


def bits(samples, stacked=True):
    arrays = [array for each in samples.outputs.values() for array in (each.mean, each.variance, each.frequencies)]
    arrays += samples.arrays.values() if stacked else ()
    return [array.tolist() if array.dtype.hasobject else array.tobytes() for array in arrays if array is not None]


def assert_equals_fresh_interpreters(model, *inputs, state=None, ops=OPS):
    samples = litejit.sample(model, list(inputs), count=5, start=7, seed=3, custom_ops=ops, state=state)
    for at in range(5):
        interpreter = litejit.Interpreter(model_content=model, custom_ops=ops)
        if state:
            interpreter.set_state(state)
        interpreter.reseed(3, sample=7 + at)
        assert [[array[at].tolist() for array in samples.arrays.values()]] == runs(interpreter, *inputs)


def test_every_kind_of_stream_follows_the_sample_number():
    assert_equals_fresh_interpreters(sources())
    assert_equals_fresh_interpreters(dropout(), X)


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_sample_starts_from_the_same_state(dynamic):
    model = everything(dynamic)
    assert_equals_fresh_interpreters(model, X)
    runs(used := opened(model), X, times=2)
    assert_equals_fresh_interpreters(model, X, state=used.get_state())


def random_graph(rng):
    """Random and plain nodes, variables, loops and random shapes, in any order."""
    main, spec = ModelBuilder(), Spec([4])
    init = initialise(main, a=X, b=-X)
    if rng.random() < 0.2:
        init.op("ASSIGN_VARIABLE", [handle(init, "b"), uniform(init)], [])
    values = [main.input(spec), uniform(main)]
    for kind in rng.integers(9, size=14):
        x, y = map(int, rng.choice(values, 2))
        variable = handle(main, "ab"[rng.integers(2)])
        if kind < 2:
            values.append(main.op(("ADD", "SUB")[kind], [x, y], spec))
        elif kind == 2:
            values.append(main.op("TANH", [x], spec))
        elif kind < 5:
            values.append(main.op("READ_VARIABLE", [variable], spec))
        elif kind == 5:
            main.op("ASSIGN_VARIABLE", [variable, x], [])
        elif kind == 6:
            values.append(main.op("RESHAPE", [rnn(main, x), [4]], spec))
        elif kind == 7:
            values += repeat(main, lambda graph, v: [graph.op("ADD", [v, uniform(graph)], spec)], [x], [spec])
        else:
            distinct, _ = main.op("UNIQUE", [main.op("ROUND", [x], spec)], [spec, Spec([4], np.int32)])
            values.append(main.op("ADD", [main.op("SUM", [distinct, [0]], Spec([])), y], spec))
    main.output(*values[-3:], int(rng.choice(values[:-3])))
    return main.build()


@pytest.mark.parametrize("seed", range(25))
def test_moving_nodes_out_of_the_loop_changes_no_result(seed):
    assert_equals_fresh_interpreters(random_graph(np.random.default_rng(seed)), X)


@pytest.mark.parametrize("shape", [lambda x: x.shape, None])
def test_nodes_that_no_random_op_feeds_run_once(shape):
    calls = []

    def spy(x, *, label):
        calls.append(label)
        return x

    main, spec = ModelBuilder(), Spec([4])
    initialise(main, weights=X)
    noise = uniform(main)
    before = main.op("Pure", [main.op("READ_VARIABLE", [handle(main, "weights")], spec)], spec, {"label": "before"})
    main.output(main.op("Pure", [main.op("ADD", [before, noise], spec)], spec, {"label": "after"}))
    main.output(main.op("Unknown", [before], spec, {"label": "unknown"}))
    ops = [litejit.custom_op("Pure", pure=True, shape=shape)(spy), litejit.custom_op("Unknown", shape=shape)(spy)]
    samples = litejit.sample(main.build(), count=50, custom_ops=ops)
    assert [calls.count(label) for label in ("before", "after", "unknown")] == [1, 50, 50]
    assert "(Unknown) runs for every sample" in samples.notes[0]


def test_an_op_that_writes_to_its_input_starts_afresh():
    @litejit.custom_op("AddInto")
    class AddInto(litejit.Op):
        def eval(self, node):
            node.output.data[...] += node.inputs[1].data

    main = ModelBuilder()
    doubled = main.op("ADD", [x := main.input(Spec([4])), x], Spec([4]))
    for target in (x, doubled):
        main.op("AddInto", [target, uniform(main)], target)
    main.output(main.op("MUL", [x, doubled], Spec([4])))
    assert_equals_fresh_interpreters(main.build(), X, ops=[AddInto])


def test_many_samples_take_one_call_into_native_code(monkeypatch):
    entries = []
    monkeypatch.setattr(Program, "_run_for_a_while", lambda *a, f=Program._run_for_a_while: entries.append(1) or f(*a))
    litejit.sample(dropout(), [X], count=10_000)
    assert 0 < len(entries) < 500


def test_samples_are_independent():
    first, second = (litejit.sample(sources(2), count=2500, seed=seed, custom_ops=OPS).arrays for seed in (0, 1))
    columns = np.concatenate([*first.values(), *second.values()], axis=1)
    assert min(stats.kstest(column, "uniform").pvalue for column in columns.T) > 1e-4
    # Between nodes, seeds, positions, and a sample and the next two.
    lagged = np.hstack([columns[2:], columns[1:-1], columns[:-2]])
    assert np.abs(np.corrcoef(lagged.T) - np.eye(lagged.shape[1])).max() < 5 / 50


def test_threads_and_ranges_give_the_same_bits():
    whole = litejit.sample(dropout(), [X], count=3001, seed=1)
    assert bits(litejit.sample(dropout(), [X], count=3001, seed=1, num_threads=2)) == bits(whole)
    assert bits(litejit.sample(dropout(), [X], count=3001, seed=1, num_threads=3, stack=False), False) == bits(
        whole, False
    )
    part = litejit.sample(dropout(), [X], count=10, start=2000, seed=1)
    np.testing.assert_array_equal(part.arrays["scores"], whole.arrays["scores"][2000:2010])
    unseeded = litejit.sample(dropout(), [X], count=10)
    assert bits(litejit.sample(dropout(), [X], count=10, seed=unseeded.seed)) == bits(unseeded)
    assert litejit.sample(dropout(), [X], count=1).seed != unseeded.seed


def test_statistics_are_numpys():
    samples = litejit.sample(dropout(), [X], count=5000, seed=2)
    for name, array in samples.arrays.items():
        chosen = array.argmax(-1) if name == "scores" else array
        np.testing.assert_allclose(samples.outputs[name].mean, array.mean(0, np.float64), rtol=1e-12)
        np.testing.assert_allclose(samples.outputs[name].variance, array.var(0, np.float64), rtol=1e-12)
        np.testing.assert_allclose(samples.outputs[name].frequencies, np.eye(3)[chosen].mean(0))
    np.testing.assert_allclose(samples.outputs["classes"].frequencies[:, 0], samples.outputs["scores"].mean, atol=0.03)


def test_statistics_of_unusual_outputs():
    main = ModelBuilder()
    noise = uniform(main)
    main.output(main.op("QUANTIZE", [noise], Spec([4], np.int8, 1 / 256, -128, name="levels")))
    main.output(
        main.op("ADD", [main.op("CAST", [noise], Spec([4], "f8")), np.float64(1e9)], Spec([4], "f8", name="far"))
    )
    main.output(main.op("LESS", [noise, np.float32(0.25)], Spec([4], bool, name="flags")))
    main.output(main.op("SUM", [noise, [0]], Spec([], name="scalar")), main.input(Spec([0], name="empty")))
    main.output(main.op("RandomUniformInt", [[2], np.int32(-5), np.int32(5)], Spec([2], "i4", name="signed"), SEEDS))
    main.output(main.op("DIV", [np.float32(1), main.op("FLOOR", [noise], Spec([4]))], Spec([4], name="infinite")))
    outputs = litejit.sample(main.build(), count=20_000, seed=0, stack=False).outputs
    np.testing.assert_allclose(outputs["levels"].mean, 0.5, atol=0.01)
    np.testing.assert_allclose(outputs["far"].variance, 1 / 12, rtol=0.03)
    np.testing.assert_allclose(outputs["flags"].frequencies, [[0.75, 0.25]] * 4, atol=0.015)
    np.testing.assert_allclose(outputs["scalar"].mean, 2, atol=0.02)
    assert outputs["empty"].mean.shape == (0,)
    assert outputs["signed"].frequencies is outputs["scalar"].frequencies is None
    assert (outputs["infinite"].mean == np.inf).all()


def test_statistics_alone_take_constant_memory():
    model = one_op("RANDOM_UNIFORM", [[1000]], Spec([1000]), SEEDS)
    litejit.sample(model, count=1)
    tracemalloc.start()
    samples = litejit.sample(model, count=10_000, stack=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4_000_000  # a tenth of the samples
    with pytest.raises(ValueError, match="stack=False"):
        samples.arrays  # noqa: B018


def test_a_signature_is_sampled():
    main = ModelBuilder()
    other = main.subgraph()
    other.output(y := uniform(other))
    other.signature("draw", {}, {"y": y})
    drawn = litejit.sample(main.build(), count=2, seed=1, signature="draw").arrays["y"]
    np.testing.assert_array_equal(drawn[0], opened(main.build(), seed=1).get_signature_runner("draw")()["y"])


@pytest.mark.parametrize("is_native", [True, False])
def test_a_seed_input_changes_with_each_sample(is_native):
    model = ModelBuilder()
    seed = model.input(Spec((2,), np.int32, name="seed"))
    noise = model.op("StatelessRandomUniform", [[3], seed], Spec((3,), name="noise"), {})
    model.output(noise, model.op("SQUEEZE" if is_native else "Copy", [seed], Spec((2,), np.int32, name="used")))
    content, ops = model.build(), [litejit.custom_op("Copy")(lambda x: x.copy())]
    assert "--seed-input" in litejit.sample(content, count=2, custom_ops=ops).notes[-1]
    arrays = litejit.sample(content, count=40, seed=1, seed_input="seed", custom_ops=ops).arrays
    assert len(np.unique(arrays["used"])) == 80 and arrays["used"].min() >= 0
    np.testing.assert_array_equal(arrays["noise"], [stateless_uniform([3], each) for each in arrays["used"]])
    later = litejit.sample(content, count=10, start=30, seed=1, seed_input=0, custom_ops=ops, num_threads=2)
    np.testing.assert_array_equal(later.arrays["used"], arrays["used"][30:])
    with pytest.raises(ValueError, match="given twice"):
        litejit.sample(content, {"seed": [1, 2]}, count=1, seed_input="seed", custom_ops=ops)


def test_progress(capsys):
    reports = []
    litejit.sample(dropout(), [X], count=1000, progress=lambda *report: reports.append(report))
    assert reports == sorted(set(reports)) and len(reports) > 10 and reports[-1] == (1000, 1000)
    litejit.sample(dropout(), [X], count=1000)
    assert capsys.readouterr().err == ""
    litejit.sample(dropout(), [X], count=1000, progress=True)
    assert "1,000 of 1,000 samples (100%)" in capsys.readouterr().err


def test_an_interrupt_stops_the_threads():
    def interrupt(done, total):
        raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        litejit.sample(dropout(), [X], count=10**15, stack=False, num_threads=2, progress=interrupt)
    assert threading.active_count() <= before


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failure_names_its_sample(threads):
    main = ModelBuilder()
    index = main.op("RandomUniformInt", [[1], np.int32(0), np.int32(51)], Spec([1], np.int32), SEEDS)
    main.output(main.op("GATHER", [np.zeros(50, np.float32), index], Spec([1])))
    with pytest.raises(litejit.OpError, match=r"node 1 \(GATHER\)") as caught:
        litejit.sample(main.build(), count=2000, seed=1, num_threads=threads)
    failed = int(caught.value.__notes__[0].split()[2])
    litejit.sample(main.build(), count=failed, seed=1)
    (interpreter := opened(main.build())).reseed(1, sample=failed)
    with pytest.raises(litejit.OpError):
        runs(interpreter)


def test_outputs_of_random_shape_are_refused():
    main = ModelBuilder()
    rounded = main.op("ROUND", [uniform(main, 2)], Spec([2]))
    main.output(main.op("UNIQUE", [rounded], [Spec([2], name="kinds"), Spec([2], np.int32)])[0])
    with pytest.raises(ValueError, match=r"'kinds' is \[.\] in one sample and \[.\] in another"):
        litejit.sample(main.build(), count=100)


@pytest.mark.parametrize("bad", [{"count": 0}, {"count": 1e3}, {"start": -1}, {"num_threads": 0}, {"client": "host"}])
def test_bad_arguments_are_refused(bad):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(bad))} must be"):
        litejit.sample(dropout(), [X], **{"count": 1, **bad})


# On a cluster


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        yield client


def test_a_cluster_gives_the_same_bits(client):
    for model, count in ((dropout(), 400), (everything(dynamic=True), 30)):
        options = {"count": count, "seed": 1, "custom_ops": OPS}
        assert bits(litejit.sample(model, [X], client=client, **options)) == bits(litejit.sample(model, [X], **options))


def test_the_command_sends_its_ops_to_a_cluster(client, tmp_path):
    (tmp_path / "ops.py").write_text("import litejit\n@litejit.custom_op('Twice')\ndef twice(x):\n    return 2 * x\n")
    main = ModelBuilder()
    main.output(main.op("Twice", [uniform(main)], Spec([4])))
    (tmp_path / "model.tflite").write_bytes(main.build())
    arguments = "sample", tmp_path / "model.tflite", "--ops", tmp_path / "ops.py", "-n", 20, "--seed", 1, "--json"
    assert command(*arguments, "--scheduler", client.scheduler.address).json == command(*arguments).json


def test_an_op_that_the_workers_lack_is_an_error(client, tmp_path):
    (tmp_path / "here.py").write_text("import litejit\n@litejit.custom_op('Twice')\ndef twice(x):\n    return 2 * x\n")
    with pytest.raises(ModuleNotFoundError):
        litejit.sample(dropout(), [X], count=4, client=client, custom_ops=load_ops(tmp_path / "here.py"))


def test_losing_a_worker_changes_nothing(client):
    killed = []

    def kill_one(done, total):
        if done > total // 4 and not killed:
            holders = {address for key, held in client.who_has().items() if "Parcel" in key for address in held}
            nanny = next(each for each in client.cluster.workers.values() if each.worker_address in holders)
            killed.append(nanny.worker_address)
            nanny.process.process._process.kill()

    samples = litejit.sample(dropout(), [X], count=2500, seed=1, client=client, progress=kill_one)
    assert bits(samples) == bits(litejit.sample(dropout(), [X], count=2500, seed=1))
    assert killed[0] not in client.nthreads()


# On the command line


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").write_bytes(dropout())
    np.save("x.npy", X)


def test_the_command_shows_histograms_and_saves_samples(folder):
    expected = litejit.sample(dropout(), [X], count=500, seed=4)
    arguments = "sample", "model.tflite", "x.npy", "-n", 500, "--seed", 4
    text = command(*arguments, "--out", "samples.npz", "--element", 1, "--threads", 2).out
    np.testing.assert_array_equal(np.load("samples.npz")["scores"], expected.arrays["scores"])
    assert text.count("the value at [0, 1]") == 2
    for name, title in (("scores", "the best class"), ("classes", "the value at [0, 1]")):
        first_bar = text.rpartition(title)[2].splitlines()[1].split()
        assert first_bar[:2] == ["0", f"{expected.outputs[name].frequencies.reshape(-1, 3)[-1, 0]:.1%}"]
    report = command(*arguments, "--json", "--no-stack", "--output", "classes").json
    assert list(report["outputs"]) == ["classes"]
    assert report["outputs"]["classes"]["mean"] == expected.outputs["classes"].mean.tolist()


def test_the_command_draws_a_grid(folder):
    assert command("sample", MODEL, "[7]", "-n", 4, "--seed", 1, "--out", "grid.png").code == 0
    pictures = litejit.sample(MODEL, [[7]], count=4, seed=1).arrays["pictures"]
    grid = np.asarray(Image.open("grid.png"))[::30, ::30]
    np.testing.assert_allclose(grid[9:, :8], 255 * pictures[2, 0], atol=0.51)


def test_the_commands_errors(folder):
    assert "no output has the shape of a picture" in error_of("sample", "model.tflite", "--out", "grid.png")
    assert "--no-stack" in error_of("sample", "model.tflite", "--out", "a.npz", "--no-stack")
    assert "has no element 9" in error_of("sample", "model.tflite", "--element", 9)
    opened(sources()).get_state().save("other.state")
    assert "this one is 'model.tflite'" in error_of("sample", "model.tflite", "--state", "other.state")
