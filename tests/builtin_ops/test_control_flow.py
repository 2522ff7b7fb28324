import numpy as np
import pytest
from movement import ints, native_steps

from litejit import OpError
from litejit.models import ModelBuilder, Spec
from oracle import assert_matches_peer, random_array, run

COUNT, FLAG, ROW, ROWS = Spec([], np.int32), Spec([], np.bool_), Spec([1, 3]), Spec([5, 3])
X = random_array(np.random.default_rng(0), (5, 3), np.float32)


def repeat(builder, times, values, specs, step):
    """Adds a WHILE that runs `values = step(body, count, *values)`, and returns the last values."""
    test, body = builder.subgraph(), builder.subgraph()
    specs = [COUNT, COUNT, *specs]
    test.output(test.op("LESS", [test.input(spec) for spec in specs][:2], FLAG))
    count, limit, *inner = (body.input(spec) for spec in specs)
    body.output(body.op("ADD", [count, ints(1)], COUNT), limit, *step(body, count, *inner))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    return builder.op("WHILE", [ints(0), times, *values], specs, options)[2:]


def choose(builder, condition, x, spec, *arms):
    """Adds an IF whose arms are `arm(branch, x)`."""
    branches = [builder.subgraph() for _ in arms]
    for branch, arm in zip(branches, arms):
        branch.output(arm(branch, branch.input(spec)))
    options = {"then_subgraph_index": branches[0].index, "else_subgraph_index": branches[1].index}
    return builder.op("IF", [condition, x], spec, options)


def looped(step):
    main = ModelBuilder()
    main.output(*repeat(main, main.input(COUNT), [main.input(ROWS)], [ROWS], step))
    return main.build()


def doubled(builder, x):
    return builder.op("ADD", [x, x], ROWS)


def add_first_row(body, count, x):
    corner = body.op("PACK", [count, ints(0)], Spec([2], np.int32))
    row = body.op("SLICE", [x, corner, [1, 3]], ROW)
    summed = body.op("ADD", [row, body.op("GATHER", [x, ints([0])], ROW)], ROW)
    return [body.op("DYNAMIC_UPDATE_SLICE", [x, summed, corner], ROWS)]


def rotate_rows(body, count, x):
    head, tail = body.op("SPLIT_V", [x, [1, 4], ints(0)], [ROW, Spec([4, 3])])
    return [body.op("CONCATENATION", [tail, head], ROWS)]


def double_count_times(body, count, x):
    return repeat(body, count, [x], [ROWS], lambda inner, _, y: [doubled(inner, y)])


def double_at_first(body, count, x):
    early = body.op("LESS", [count, ints(2)], FLAG)
    return [choose(body, early, x, ROWS, doubled, lambda branch, y: branch.op("REVERSE_V2", [y, [0]], ROWS))]


@pytest.mark.parametrize("step", [add_first_row, rotate_rows, double_count_times, double_at_first])
@pytest.mark.parametrize("times", [0, 1, 5])
def test_loops_with_fixed_shapes_are_native_and_match_litert(step, times):
    assert native_steps(looped(step)) > 0
    assert_matches_peer(looped(step), ints(times), X)


@pytest.mark.parametrize("times", [0, 1, 3])
def test_a_growing_loop_matches_litert(times):
    assert_matches_peer(looped(lambda body, _, x: [body.op("CONCATENATION", [x, x], ROWS)]), ints(times), X)


def test_a_loop_whose_shapes_follow_its_count_matches_litert():
    def drop_rows(body, count, x):
        corner = body.op("PACK", [count, ints(0)], Spec([2], np.int32))
        return [body.op("SLICE", [x, corner, [-1, 3]], Spec([], np.float32))]

    assert_matches_peer(looped(drop_rows), ints(3), X)


@pytest.mark.parametrize("other", [lambda branch, x: x, lambda branch, x: branch.op("TILE", [x, [2, 1]], ROWS)])
@pytest.mark.parametrize("condition", [True, False])
def test_if_matches_litert(other, condition):
    main = ModelBuilder()
    main.output(doubled(main, choose(main, main.input(FLAG), main.input(ROWS), ROWS, doubled, other)))
    assert_matches_peer(main.build(), np.array(condition), X)


def test_a_variable_set_up_once_counts_inside_a_loop():
    def variable(builder):
        return builder.op("VAR_HANDLE", [], Spec([], "RESOURCE"), {"shared_name": "total"})

    def accumulate(body, count, x):
        handle = variable(body)
        total = body.op("ADD", [body.op("READ_VARIABLE", [handle], ROWS), x], ROWS)
        body.op("ASSIGN_VARIABLE", [handle, total], [])
        return [total]

    main = ModelBuilder()
    init = main.subgraph()
    init.op("ASSIGN_VARIABLE", [variable(init), X], [])
    main.op("CALL_ONCE", [], [], {"init_subgraph_index": init.index})
    main.output(*repeat(main, ints(4), [main.input(ROWS)], [ROWS], accumulate))
    main.output(main.op("READ_VARIABLE", [variable(main)], ROWS))
    assert native_steps(main.build()) > 0
    assert_matches_peer(main.build(), X + 1)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_composite_called_twice_matches_litert(is_dynamic):
    main = ModelBuilder()
    inner = main.subgraph()
    x, counts = inner.input(ROWS), inner.input(Spec([2], np.int32))
    inner.output(inner.op("TILE", [doubled(inner, x), counts if is_dynamic else ints([1, 2])], ROWS))
    x, counts = main.input(ROWS), main.input(Spec([2], np.int32))
    options = {"name": "test.tiled", "decomposition_subgraph_index": inner.index, "composite_attributes": b"\0\0\0\0"}
    for _ in range(2):
        x = main.op("STABLEHLO_COMPOSITE", [x, counts], ROWS, options)
    main.output(x)
    assert_matches_peer(main.build(), X, ints([2, 1]))


def test_mismatched_subgraphs_are_refused():
    with pytest.raises(OpError, match="its subgraph returns"):
        run(looped(lambda body, count, x: [count]), ints(1), X)
    main = ModelBuilder()
    main.output(choose(main, main.input(ROWS), X, ROWS, doubled, doubled))
    with pytest.raises(OpError, match="must be one bool"):
        run(main.build(), X)
