"""The random builtins against LiteRT, and the life of a stream."""

import os

import numpy as np
import pytest
from sampling import SEEDS, draws, invoke, loaded, multinomial, stateful

from litejit.builtin_ops.random.ops import OPS, FloatFill
from litejit.kernels.random import fills
from litejit.models import ModelBuilder, Spec, one_op
from litejit.opkit import Definition, Options
from oracle import peer

SEED_PAIRS = [(1, 2), (0, 9), (-5, 0), (2**31, -(2**31) - 1), (2**40 + 3, 2**63 - 1)]


@pytest.mark.parametrize(("name", "rtol"), [("RANDOM_UNIFORM", 0), ("RANDOM_STANDARD_NORMAL", 6e-7)])
@pytest.mark.parametrize(("seed", "seed2"), SEED_PAIRS)
def test_fills_equal_the_peers_on_every_invoke(name, rtol, seed, seed2):
    for shape in ([], [1], [5, 3], [2, 0, 3], [63], [65], [7, 1, 37], [100_001]):
        model = stateful(name, shape, np.float32, options={"seed": seed, "seed2": seed2})
        if 0 in shape:  # the peer cannot hand over an empty tensor
            assert draws(model).shape == (1, *shape)
        else:
            theirs = draws(model, times=3, runtime=peer.Interpreter)
            np.testing.assert_allclose(draws(model, times=3, num_threads=2), theirs, rtol=rtol)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_multinomial_equals_the_peers_on_every_invoke(dtype):
    rng = np.random.default_rng(0)
    for _ in range(40):
        rows, classes, samples = (int(np.exp(rng.uniform(0, limit))) for limit in (2, 10, 8))
        logits = (rng.standard_normal((rows, classes)) * 10 ** rng.uniform(-2, 2)).astype(np.float32)
        odd = rng.random(logits.shape) < rng.choice([0, 0.3, 0.99])
        logits[odd] = rng.choice([-np.inf, np.inf, np.nan, -3e38], odd.sum())
        model = multinomial(logits, samples, "MULTINOMIAL", dtype)
        theirs = draws(model, times=2, runtime=peer.Interpreter)
        np.testing.assert_array_equal(draws(model, times=2, num_threads=2), theirs, strict=True)


def test_a_fed_shape_and_a_fed_count_follow_the_peer():
    shaped = one_op("RANDOM_UNIFORM", [Spec([2], np.int32)], Spec([1, 1]), SEEDS)
    counted = one_op("MULTINOMIAL", [np.float32([[0, 1, 2]]), Spec([], np.int32)], Spec([1, 1], np.int64), SEEDS)
    for model, feeds in ((shaped, [[2, 3], [2, 3], [40, 9], [1, 1]]), (counted, [3, 3, 70, 1])):
        ours, theirs = loaded(model), loaded(model, peer.Interpreter)
        for feed in feeds:
            np.testing.assert_array_equal(*(invoke(each, np.array(feed, np.int32))[0] for each in (ours, theirs)))


def test_a_stream_runs_on_through_a_resize():
    model = one_op("MULTINOMIAL", [Spec([1, 50]), np.int32(30)], Spec([1, 30], np.int64), SEEDS)
    resized, steady = loaded(model), loaded(model)
    invoke(resized, np.zeros((1, 50), np.float32))
    invoke(steady, np.zeros((1, 50), np.float32))
    second = invoke(steady, np.zeros((1, 50), np.float32))[0]
    np.testing.assert_array_equal(invoke(resized, np.zeros((2, 50), np.float32))[0][:1], second)


def test_a_stream_runs_on_through_a_loop_and_its_invokes():
    builder, carried = ModelBuilder(), [Spec([1], np.int32), Spec([8])]
    test, body = builder.subgraph(), builder.subgraph()
    count, _ = map(test.input, carried)
    test.output(test.op("LESS", [count, np.int32([5])], Spec([1], np.bool_)))
    count, _ = map(body.input, carried)
    body.output(body.op("ADD", [count, np.int32([1])], carried[0]))
    body.output(body.op("RANDOM_UNIFORM", [np.int32([8])], carried[1], SEEDS))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    builder.output(builder.op("WHILE", [np.int32([0]), np.zeros(8, np.float32)], carried, options)[1])
    plain = draws(stateful("RANDOM_UNIFORM", [8], np.float32), times=10, runtime=peer.Interpreter)
    np.testing.assert_array_equal(draws(builder.build(), times=2), plain[4::5])


@pytest.mark.parametrize("seeds", [{"seed": 0, "seed2": 0}, {"seed": 2**32, "seed2": 2**33}])
def test_unseeded_nodes_differ(seeds):
    model = stateful("RANDOM_UNIFORM", [8], np.float32, options=seeds)
    assert (draws(model) != draws(model)).any()


def with_op(op, options=SEEDS):
    """An interpreter for eight uniforms, whose one node is served by `op`."""
    model = stateful("RANDOM_UNIFORM", [8], np.float32, options=options)
    return loaded(model, custom_ops=[Definition("RANDOM_UNIFORM", lambda: op)])


def test_state_can_be_saved_restored_and_reseeded():
    op = OPS[0].create()
    interpreter = with_op(op, {"seed": 0, "seed2": 0})
    assert not op.is_seeded
    state, first = op.get_state(), invoke(interpreter)
    op.set_state(state)
    np.testing.assert_array_equal(invoke(interpreter), first)
    op.reseed(SEEDS["seed"], SEEDS["seed2"] << 64)
    assert op.is_seeded
    np.testing.assert_array_equal(invoke(interpreter), draws(stateful("RANDOM_UNIFORM", [8], np.float32)))
    for bad in ({}, {"stream": np.zeros(2, np.uint64)}, {"stream": np.zeros(3)}):
        with pytest.raises(ValueError, match="three uint64 words"):
            op.set_state(bad)


def test_builtins_can_advance_as_tensorflow_does():
    op = OPS[0].create()
    prepare = op.prepare

    def prepare_like_tensorflow(node):
        node.shared["advance_like_tensorflow"] = True
        prepare(node)

    op.prepare = prepare_like_tensorflow
    interpreter = with_op(op)
    ours = [invoke(interpreter)[0] for _ in range(3)]
    np.testing.assert_array_equal(ours, draws(stateful("RandomUniform", [8], np.float32), times=3))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_only_unseeded_streams_change_in_a_forked_child():
    seeded, unseeded = FloatFill(fills.uniform), FloatFill(fills.uniform)
    seeded.init(Options(SEEDS))
    unseeded.init(Options({}))
    before = [op.get_state()["stream"].tolist() for op in (seeded, unseeded)]
    if not (child := os.fork()):
        os._exit(10 + 2 * (seeded.state.tolist() == before[0]) + (unseeded.state.tolist() == before[1]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 12
    assert unseeded.state.tolist() == before[1]


ROW, ONE = np.float32([[0, 1]]), np.int32(1)


@pytest.mark.parametrize(
    ("name", "inputs", "dtype", "message"),
    [
        ("RANDOM_UNIFORM", [np.int32([2, -1])], np.float32, "negative"),
        ("RANDOM_UNIFORM", [np.int64([2**40, 2**40])], np.float32, "over the limit"),
        ("RANDOM_UNIFORM", [np.float32([2])], np.float32, "must be int32 or int64"),
        ("RANDOM_UNIFORM", [np.int32([[2]])], np.float32, "rank 1"),
        ("RANDOM_UNIFORM", [], np.float32, "0 inputs"),
        ("RANDOM_STANDARD_NORMAL", [np.int32([2])], np.int32, "is int32; it must be float16"),
        ("MULTINOMIAL", [ROW[0], ONE], np.int64, "rank 2"),
        ("MULTINOMIAL", [ROW[:, :0], ONE], np.int64, "at least one class"),
        ("MULTINOMIAL", [ROW, np.int32(-1)], np.int64, "negative"),
        ("MULTINOMIAL", [ROW, np.int32([1])], np.int64, "rank 0"),
        ("MULTINOMIAL", [ROW, None], np.int64, "left out"),
        ("MULTINOMIAL", [ROW, ONE], np.float32, "must be int32 or int64"),
        ("MULTINOMIAL", [Spec([1, 2], np.int8, scale=0.5), ONE], np.int64, "quantized"),
    ],
)
def test_bad_nodes_are_refused(name, inputs, dtype, message):
    with pytest.raises(RuntimeError, match=message):
        loaded(one_op(name, inputs, Spec([1], dtype), SEEDS))
