"""A small file that asks for too much is refused before the memory is taken, and a loop cannot escape the clock."""

import tracemalloc

import numpy as np
import pytest
from toy_ops import INT, allocated, ints

from litejit import Interpreter, Limits, Op, custom_op, kernel
from litejit.compiler import program
from litejit.jit import padded_zeros
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import SparseDimension, Sparsity

MB = 1 << 20
FLOAT = Spec([1])


def many(count, add):
    builder = ModelBuilder()
    builder.output(*(add(builder) for _ in range(count)))
    return builder.build()


def sparse_zeros(builder):
    levels = (SparseDimension(1, segments=ints(0, 0), indices=ints()),)
    zeros = Spec([MB // 4], data=np.zeros(0, np.float32), sparsity=Sparsity((0,), (), levels))
    return builder.op("DENSIFY", [zeros], FLOAT)


def outer_product(builder, side):
    return builder.op("BATCH_MATMUL", [Spec([side, 1, 1, 1]), Spec([1, side, 1, 1])], FLOAT)


def calls(depth, width, tensors=0):
    """Each subgraph calls the next one `width` times."""
    main = caller = ModelBuilder()
    for _ in range(depth):
        callee = main.subgraph()
        for _ in range(width):
            caller.op("CALL_ONCE", [], [], {"init_subgraph_index": callee.index})
        caller = callee
    for _ in range(tensors):
        caller.tensor(FLOAT)
    return main.build()


def transposed(strides, window):
    options = {"stride_h": strides[0], "stride_w": strides[1]}
    return one_op("TRANSPOSE_CONV", [ints(1, *strides, 1), Spec([1, *window, 1]), Spec([1, 1, 1, 1])], FLOAT, options)


GREEDY = {
    "inputs": ("arena_bytes", lambda: many(100, lambda b: b.input(Spec([MB // 4])))),
    "variables": ("arena_bytes", lambda: many(100, lambda b: b.tensor(Spec([MB // 4], variable=True)))),
    "sparse constants": ("arena_bytes", lambda: many(100, sparse_zeros)),
    "folded fills": ("arena_bytes", lambda: many(100, lambda b: b.op("FILL", [ints(MB // 4), np.float32(1)], FLOAT))),
    "tables of many nodes": ("arena_bytes", lambda: many(100, lambda b: outer_product(b, 128))),
    "tables of one node": ("arena_bytes", lambda: many(1, lambda b: outer_product(b, 10_000))),
    "a padding": ("tensor_bytes", lambda: one_op("PAD", [Spec([1, 1]), np.int32([[0, 1 << 30]] * 2)], FLOAT)),
    "an empty tensor": ("tensor_bytes", lambda: one_op("FILL", [ints(0, 1 << 30, 1 << 30), np.float32(1)], FLOAT)),
    "copies of nodes": ("nodes", lambda: calls(30, 2)),
    "copies of tensors": ("nodes", lambda: calls(2, 150, tensors=1000)),
    "a window": ("window", lambda: one_op("CONV_2D", [Spec([1, 1, 1, 1]), Spec([1, 1, MB, 1])], FLOAT)),
    "strides": ("strides is", lambda: transposed((256, 256), (1, 1))),
    "strides and weights": ("strides and", lambda: transposed((64, 64), (1024, 1024))),
}


@pytest.mark.parametrize(("limit", "make"), GREEDY.values(), ids=GREEDY)
def test_a_greedy_file_is_refused_before_it_takes_much(limit, make):
    def attempt():
        with pytest.raises((ValueError, RuntimeError), match=limit):
            Interpreter(model_content=file, limits=Limits(arena_bytes=5 * MB)).allocate_tensors()

    file = make()
    attempt()  # imports and compiles
    tracemalloc.start()
    try:
        attempt()
        assert tracemalloc.get_traced_memory()[1] < 12 * MB
    finally:
        tracemalloc.stop()


def test_the_files_own_weights_do_not_count():
    weights = np.ones((1000, 1000), np.float32)
    allocated(one_op("FULLY_CONNECTED", [Spec([1, 1000]), weights], FLOAT), limits=Limits(arena_bytes=10_000))


def test_preparing_again_does_not_count_twice():
    interpreter = allocated(one_op("NEG", [FLOAT], FLOAT), limits=Limits(arena_bytes=3 * MB))
    for extra in range(20):
        interpreter.resize_tensor_input(0, [MB // 4 + extra])
        interpreter.allocate_tensors()


def test_shapes_that_come_from_data_are_counted_too():
    model = many(100, lambda b: b.op("FILL", [b.op("ABS", [INT], INT), np.float32(1)], FLOAT))
    interpreter = allocated(model, limits=Limits(arena_bytes=5 * MB))
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], ints(MB // 4))
    with pytest.raises(RuntimeError, match="arena_bytes"):
        interpreter.invoke()


def folded(model):
    with allocated(model) as interpreter:
        return [each.node.output.is_constant for each in interpreter._graph.nodes]


def test_a_chain_of_folds_stops_growing():
    builder = ModelBuilder()
    x = builder.tensor(np.ones(256, np.float32))
    for _ in range(5):
        x = builder.op("TILE", [x, ints(15)], FLOAT)
    builder.output(x)
    assert folded(builder.build()) == [True] * 4 + [False]


def test_a_long_fold_is_left_to_the_invoke():
    image = np.ones((1, 400, 400, 1), np.float32)
    assert folded(one_op("CONV_2D", [image, image], FLOAT)) == [False]


@kernel
def count_kernel(part, passes, go_on):
    passes[0] += 1
    go_on[0] = True


def test_a_budget_earned_on_light_steps_is_not_spent_on_as_many_heavy_ones(monkeypatch):
    passes = padded_zeros(1, np.int64)

    @custom_op("Heavy")
    class Heavy(Op):
        def prepare(self, node):
            node.run_parallel(count_kernel, 1, passes, node.output, cycles=1e7)

    main = ModelBuilder()
    test, body = main.subgraph(), main.subgraph()
    test.output(test.op("Heavy", [], Spec([1], np.bool_)))
    main.op("WHILE", [], [], {"cond_subgraph_index": test.index, "body_subgraph_index": body.index})
    interpreter = allocated(main.build(), Heavy, time_limit=0.05)
    run_for_a_while, counts = program.Program._run_for_a_while, []

    def counted(self, at):
        passes[0] = 0
        at = run_for_a_while(self, at)
        counts.append(passes[0])
        return at

    # These steps only claim to be heavy, so the budget grows as far as it can.
    monkeypatch.setattr(program.Program, "_run_for_a_while", counted)
    with pytest.raises(TimeoutError):
        interpreter.invoke()
    assert max(counts) < 20
