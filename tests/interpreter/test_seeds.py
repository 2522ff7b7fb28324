import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sampling import philox_words
from scipy import stats
from stochastic import SEEDS, UNSEEDED, handle, initialise, next_seed, opened, repeat, runs, sources, stateless, uniform

from litejit import Interpreter, RandomNode
from litejit.models import ModelBuilder, Spec


def differ(first, second):
    """For each output of one invoke."""
    return [a != b for a, b in zip(first[0], second[0], strict=True)]


def test_a_seed_decides_every_draw():
    first = runs(opened(sources(), seed=5), times=3)
    assert first == runs(opened(sources(), seed=np.int8(5), num_threads=2), times=3)
    assert all(differ(first, runs(opened(sources(), seed=6))))
    assert all(differ(first, first[1:]))


def test_reseeding_works_before_and_after_call_once():
    expected, interpreter = runs(opened(sources(), seed=0), times=2), opened(sources())
    interpreter.allocate_tensors()
    for _ in range(2):
        interpreter.reseed(0)
        assert runs(interpreter, times=2) == expected


def test_nodes_and_seeds_are_independent():
    draws = np.concatenate([runs(opened(sources(4096), seed=seed))[0] for seed in (0, 1, 2**64)])
    assert min(stats.kstest(row, "uniform").pvalue for row in draws) > 1e-4
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4.5 / 64
    # Nor is one stream another at an offset.
    pairs = [set(itertools.pairwise(row)) for row in draws.tolist()]
    assert len(set().union(*pairs)) == sum(map(len, pairs))


@pytest.mark.parametrize("name", ["gaussian_noise_autoencoder_flex", "generator_normal_custom"])
def test_converted_keras_layers_and_generators_follow_the_seed(name):
    model = (Path(__file__).parents[1] / "data" / "seeds" / f"{name}.tflite").read_bytes()
    inputs = [np.ones(each["shape"], each["dtype"]) for each in opened(model).get_input_details()]
    results = [runs(opened(model, seed=seed), *inputs, times=2) for seed in (None, 1, 2, 1)]
    assert results[1] == results[3]
    assert len({str(invoke) for result in results for invoke in result}) == 6
    assert {node.source for node in opened(model).get_random_nodes()} == {"variable"}


def test_a_seed_variable_is_found_through_calls():
    """Its handle enters one loop, and its value another."""
    main, specs = ModelBuilder(), [Spec([], "RESOURCE"), Spec([2], np.int32)]
    initialise(main, seed=np.int64([7, 0]))
    _, seed = repeat(main, lambda g, h, _: (h, next_seed(g, h)), [handle(main, "seed"), np.int32([0, 0])], specs)
    loop = repeat(main, lambda g, s, _: (s, stateless(g, s)), [seed, np.zeros(4, np.float32)], [specs[1], Spec([4])])
    main.output(loop[1])
    model = main.build()
    assert runs(opened(model, seed=1), times=2) == runs(opened(model, seed=1), times=2)
    assert len({str(runs(opened(model, seed=seed))) for seed in (None, 1, 2)}) == 3
    assert [node.source for node in opened(model).get_random_nodes()] == ["variable"]


def test_each_call_of_a_subgraph_has_its_own_stream():
    main = ModelBuilder()
    branch = main.subgraph()
    branch.output(uniform(branch))
    options = {"then_subgraph_index": branch.index, "else_subgraph_index": branch.index}
    main.output(*(main.op("IF", [np.array(True)], Spec([4]), options) for _ in range(2)))
    ((first, second),) = runs(opened(main.build(), seed=1))
    assert first != second


def test_signatures_share_one_initialisation():
    main = ModelBuilder()
    init, other = initialise(main, seed=np.int64([7, 0])), main.subgraph()
    other.op("CALL_ONCE", [], [], {"init_subgraph_index": init.index})
    for key, graph in (("a", main), ("b", other)):
        graph.output(seed := next_seed(graph, handle(graph, "seed")))
        graph.signature(key, {}, {"seed": seed})
    interpreter = opened(main.build())
    assert [interpreter.get_signature_runner(key)()["seed"][1] for key in "aba"] == [0, 1, 2]


def mixed_model():
    main = ModelBuilder()
    initialise(main, seed=np.int64([7, 0]), steps=np.int64([3, 4]))
    steps = next_seed(main, handle(main, "steps"))
    drawn = main.op("RandomUniformInt", [[2], np.int32(0), np.int32(2**30)], Spec([2], np.int32), UNSEEDED)
    seeds = np.int32([1, 2]), Spec([2], np.int32), steps, next_seed(main, handle(main, "seed")), drawn
    main.output(main.op("CAST", [steps], Spec([2])), *(stateless(main, seed) for seed in seeds))
    main.output(uniform(main), main.op("Jitter", [np.float32([0])], Spec([1])))
    return main.build()


def test_constant_and_fed_seeds_and_variables_with_other_uses_are_left_alone():
    plain, seeded = (runs(opened(mixed_model(), seed=seed), np.int32([5, 6])) for seed in (None, 1))
    assert differ(plain, seeded) == [False] * 4 + [True] * 4


def test_random_nodes_are_listed():
    interpreter = opened(mixed_model())
    nodes = interpreter.get_random_nodes()
    assert nodes[0] == RandomNode("RandomUniformInt", 0, 7, "stream", False)
    assert [(node.source, node.seeded) for node in nodes[1:]] == [
        ("constant", True),
        ("input", True),
        ("variable", True),
        ("variable", True),
        ("stream", False),
        ("stream", True),
        ("stream", False),
    ]
    interpreter.reseed(3)
    assert all(node.seeded for node in interpreter.get_random_nodes())


@pytest.mark.parametrize(("like_tensorflow", "blocks"), [(False, 1), (True, 256 * 4)])
def test_builtins_can_advance_as_tensorflow_does(like_tensorflow, blocks):
    main = ModelBuilder()
    main.output(uniform(main))
    second = runs(opened(main.build(), advance_like_tensorflow=like_tensorflow), times=2)[1]
    assert second == ((philox_words(SEEDS["seed"], (SEEDS["seed2"] << 64) + blocks, 1) % 2**23) / 2**23).tolist()


@pytest.mark.parametrize(
    ("seed", "error"), [(-1, ValueError), (2**128, ValueError), (1.0, TypeError), (True, TypeError)]
)
def test_a_bad_seed_is_refused(seed, error):
    with pytest.raises(error, match="seed must be"):
        opened(sources(), seed=seed)


def test_a_closed_interpreter_refuses():
    with opened(sources(), seed=1) as interpreter:
        state = interpreter.get_state()
    for call in (interpreter.get_state, lambda: interpreter.set_state(state), lambda: interpreter.reseed(1)):
        with pytest.raises(RuntimeError, match="closed"):
            call()


def test_a_plain_invoke_imports_none_of_this(tmp_path):
    main = ModelBuilder()
    main.output(uniform(main))
    (tmp_path / "model.tflite").write_bytes(main.build())
    Interpreter(tmp_path / "model.tflite").allocate_tensors()
    script = (
        "import sys; from litejit.interpreter import Interpreter; it = Interpreter('model.tflite');"
        "it.allocate_tensors(); it.invoke(); print([n for n in sys.modules if '.state' in n or 'sampling' in n])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"
