"""What goes to the GPU, what is copied, and that whole models still give the CPU's results."""

import numpy as np
import pytest
from sampling import SEEDS, draws, invoke, loaded, stateful
from typer.testing import CliRunner

import litejit
from litejit import custom_op
from litejit.models import ModelBuilder, Spec
from litejit.tools.cli import app

COUNT, FLAG, ROWS = Spec([], np.int32), Spec([], np.bool_), Spec([4, 6])
X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 6)


def uniform(builder, shape=(4, 6), seed=SEEDS):
    return builder.op("RANDOM_UNIFORM", [np.array(shape, np.int32)], Spec(shape), seed)


def assert_same(model, *inputs, **options):
    on_gpu, on_cpu = loaded(model, device="cuda", **options), loaded(model, **options)
    for _ in range(2):
        for got, want in zip(invoke(on_gpu, *inputs), invoke(on_cpu, *inputs), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def placement(model):
    return [(each.node.split("(")[1][:-1], each.work) for each in litejit.inspect(model, device="cuda").placement]


def noisy_maximum():
    builder = ModelBuilder()
    x = builder.input(ROWS)
    builder.output(builder.op("NEG", [builder.input(ROWS)], ROWS))
    noisy = builder.op("ADD", [builder.op("ABS", [x], ROWS), uniform(builder)], ROWS)
    best = builder.op("REDUCE_MAX", [noisy, np.array([1], np.int32)], Spec([4]))
    builder.output(builder.op("SOFTMAX", [best], Spec([4])))
    return builder.build()


def test_neighbours_follow_a_sampler_and_only_borders_copy():
    assert placement(noisy_maximum()) == [
        ("NEG", "cpu"),
        ("ABS", "copy to cuda"),
        ("ABS", "cuda"),
        ("RANDOM_UNIFORM", "cuda"),
        ("ADD", "cuda"),
        ("REDUCE_MAX", "cuda"),
        ("REDUCE_MAX", "copy to cpu"),
        ("SOFTMAX", "cpu"),
    ]


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"experimental_preserve_all_tensors": True}])
def test_a_mixed_model(options):
    assert_same(noisy_maximum(), X, X, **options)


def test_the_command_line_shows_the_placement(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(noisy_maximum())
    lines = CliRunner().invoke(app, ["inspect", str(path), "--device", "cuda"]).output.splitlines()
    assert any("(REDUCE_MAX)" in line and "copy to cpu" in line and "16" in line for line in lines)


def test_a_fused_chain_is_one_kernel(launched):
    builder, big = ModelBuilder(), Spec([700, 6])
    noise = uniform(builder, (700, 6))
    scaled = builder.op("MUL", [noise, X[0]], big)
    shifted = builder.op("ADD", [scaled, np.float32(0.3)], big, {"fused_activation_function": "RELU_N1_TO_1"})
    builder.output(builder.op("SUB", [builder.op("LEAKY_RELU", [shifted], big, {"alpha": 0.1}), noise], big))
    np.testing.assert_array_equal(draws(builder.build(), device="cuda"), draws(builder.build()))
    assert launched == ["fill", "elementwise"]


def test_views_and_python_ops_see_the_newest_values():
    @custom_op("Flip")
    def flip(x):
        return x[::-1]

    builder = ModelBuilder()
    noise = uniform(builder)
    rows = builder.op("SLICE", [noise, np.array([1, 0], np.int32), np.array([2, 6], np.int32)], Spec([2, 6]))
    flipped = builder.op("Flip", [noise], ROWS, {})
    builder.output(builder.op("ABS", [rows], Spec([2, 6])), builder.op("ADD", [flipped, noise], ROWS), noise)
    assert_same(builder.build(), custom_ops=[flip])


def test_a_loop_carries_values_and_streams(launched):
    main = ModelBuilder()
    test, body, specs = main.subgraph(), main.subgraph(), [COUNT, ROWS, ROWS]
    test.output(test.op("LESS", [*[test.input(spec) for spec in specs][:1], np.int32(3)], FLAG))
    count, walk, step = (body.input(spec) for spec in specs)
    walk = body.op("ADD", [body.op("ADD", [walk, step], ROWS), uniform(body, seed={"seed": 5})], ROWS)
    body.output(body.op("ADD", [count, np.int32(1)], COUNT), walk, step)
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    _, end, _ = main.op("WHILE", [np.int32(0), main.input(ROWS), uniform(main)], specs, options)
    main.output(main.op("ABS", [end], ROWS))
    assert_same(main.build(), X)
    assert launched.count("fill") == 8


def test_a_key_from_the_gpu_reaches_the_host():
    builder, words, shape = ModelBuilder(), Spec([2], np.uint64), np.array([2], np.int32)
    key = np.array([7], np.uint64)
    counter = builder.op("StatelessRandomUniformFullIntV2", [shape, key, np.ones(2, np.uint64), np.int32(1)], words, {})
    builder.output(builder.op("StatelessRandomUniformV2", [shape, key, counter, builder.input(COUNT)], Spec([2]), {}))
    for alg in (1, 2):
        assert_same(builder.build(), np.int32(alg))


def test_seeds_and_state_carry_over():
    model = stateful("RandomUniform", [9], np.float32)
    expected = draws(model, times=3, seed=5)
    on_gpu, on_cpu = loaded(model, device="cuda", seed=5), loaded(model)
    np.testing.assert_array_equal(invoke(on_gpu)[0], expected[0])
    on_cpu.set_state(on_gpu.get_state())
    np.testing.assert_array_equal(invoke(on_cpu)[0], expected[1])
    on_gpu.set_state(on_cpu.get_state())
    np.testing.assert_array_equal(invoke(on_gpu)[0], expected[2])


def test_the_arena_limit_holds_on_the_gpu():
    builder = ModelBuilder()
    builder.output(builder.op("SUM", [uniform(builder, (100, 100)), np.array([0, 1], np.int32)], Spec([])))
    with pytest.raises(RuntimeError, match="GPU arena"):
        loaded(builder.build(), device="cuda", limits=litejit.Limits(arena_bytes=10_000))
