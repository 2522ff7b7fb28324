"""Ops as users write them, and what they are told of their mistakes."""

import operator
import pickle
import struct
import traceback
import warnings

import numba
import numpy as np
import pytest
from toy_ops import INT, allocated, call, chain, counting_loop, ints

from litejit import Interpreter, Op, OpError, custom_op, kernel, state_array
from litejit.models import ModelBuilder, Spec, one_op
from oracle import run

ROW = Spec([3], name="y")
X = np.array([1, 2, 3], np.float32)


@custom_op("Scale")
def scale(x, *, by=1.0):
    return x * np.float32(by)


@kernel
def scale_kernel(part, x, out, by):
    for i in range(part.start, part.stop):
        out[i] = x[i] * by


def prepare_scale(node, *, by=1.0):
    (x,) = node.require(1)
    node.output.resize(x.shape)
    if x.dtype == np.float32:
        node.run_parallel(scale_kernel, x.size, x.flat, node.output.flat, np.float32(by))


def run_one(op, *arrays, outputs=ROW, options=None, **keywords):
    inputs = [None if array is None else Spec(array.shape, array.dtype) for array in arrays]
    model = one_op(op._litejit_op.name, inputs, outputs, options)
    return run(model, *(array for array in arrays if array is not None), custom_ops=[op], **keywords)


@pytest.mark.parametrize("form", ["custom", "flex"])
@pytest.mark.parametrize("rung", [{}, {"shape": lambda x: x.shape}, {"prepare": prepare_scale}])
def test_each_rung_serves_both_spellings(form, rung):
    op, x = custom_op("Scale", **rung)(scale), np.arange(2000, dtype=np.float32).reshape(2, -1)
    for options, by in (({"by": 2.5, "unused": 1}, 2.5), (None, 1)):
        model = one_op("Scale", [ROW], ROW, options, form=form)
        np.testing.assert_array_equal(run(model, x, custom_ops=[op], num_threads=2)[0], x * by, strict=True)


def test_the_function_runs_only_where_no_kernel_is_bound():
    op = custom_op("Scale", prepare=prepare_scale)(lambda x: -x)
    assert run_one(op, X)[0].tolist() == [1, 2, 3]
    assert run_one(op, ints(1), outputs=INT)[0].tolist() == [-1]
    with allocated(one_op("Scale", [ROW], ROW), op) as interpreter:
        assert [bool(step.kernel) for step in interpreter._graph.frame.stages[0].compiled.program.steps] == [True]


def test_a_decorated_function_is_still_itself():
    custom_op("Other")(scale)
    assert scale(X, by=2).tolist() == [2, 4, 6]
    assert pickle.loads(pickle.dumps(scale)) is scale
    assert run(one_op("Scale", [ROW], ROW), X, custom_ops=scale)[0].tolist() == [1, 2, 3]


def test_a_ufunc_and_a_bound_method_can_be_ops():
    class Table:
        def find(self, index):
            return X[index]

    assert run_one(custom_op("Hypot")(np.hypot), 3 * X, 4 * X, options={"out": 1})[0].tolist() == [5, 10, 15]
    assert run_one(custom_op("Find")(Table().find), ints(2, 0))[0].tolist() == [3, 1]


def test_a_function_sees_fresh_data_and_new_shapes():
    for op in (scale, custom_op("Scale", shape=lambda x: x.shape)(scale)):
        interpreter = allocated(one_op("Scale", [ROW], ROW, {"by": 2}), op)
        for size in (3, 3, 5, 0, 3):
            interpreter.resize_tensor_input(0, [size])
            interpreter.allocate_tensors()
            for x in np.random.default_rng(size).random((3, size), np.float32):
                np.testing.assert_array_equal(call(interpreter, x), 2 * x)


def test_several_outputs_of_which_one_depends_on_data():
    op = custom_op("Above", shape=lambda x, *, level: [x.shape, None])(lambda x, *, level: (x > level, x[x > level]))
    mask, kept = run_one(op, X, outputs=[Spec([], np.bool_), ROW], options={"level": 1.5})
    assert (mask.tolist(), kept.tolist()) == ([False, True, True], [2, 3])


def test_a_shape_rule_may_read_an_inputs_value():
    op = custom_op("Count", shape=lambda x: x.value)(lambda x: np.arange(x[0], dtype=np.int32))
    interpreter = allocated(chain("Increment", "Count"), op)
    assert [call(interpreter, ints(size)).tolist() for size in (1, 2, 0)] == [[0, 1], [0, 1, 2], [0]]


def test_a_shape_rule_keeps_a_loop_in_one_plan():
    op = custom_op("Ruled", shape=lambda x: x.shape)(lambda x: x % np.int32(1000))
    interpreter = allocated(counting_loop("Ruled"), op)
    assert not interpreter._graph.outputs[0].is_dynamic
    assert call(interpreter, ints(50)) == [50]


def test_optional_and_any_number_of_inputs():
    op = custom_op("Affine")(lambda x, gain=np.float32(2), bias=None: x * gain + (0 if bias is None else bias))  # noqa: B008
    assert run_one(op, X)[0].tolist() == [2, 4, 6]
    assert run_one(op, X, None, X)[0].tolist() == [3, 6, 9]
    assert run_one(op, X, X, None)[0].tolist() == [1, 4, 9]
    assert run_one(custom_op("Sum")(lambda *terms: sum(terms)), X, X, X)[0].tolist() == [3, 6, 9]


def test_all_options_and_no_inputs():
    op = custom_op("Names")(lambda **options: np.array([*options, "é"]))
    assert run_one(op, outputs=Spec([], "STRING"), options={"a": 1})[0].tolist() == [b"a", "é".encode()]


def test_quantization_raw_options_and_version_come_from_the_node():
    @custom_op("Real")
    def real(x, *, node):
        (shift,), source = struct.unpack("<f", node.options.raw), node.inputs[0]
        return ((x - source.zero_point) * source.scale + shift + node.version).astype(np.float32)

    model = one_op("Real", [Spec([2], np.int8, scale=0.5, zero_point=2)], ROW, struct.pack("<f", 10), version=3)
    assert run(model, np.array([2, 6], np.int8), custom_ops=[real])[0].tolist() == [13, 15]


def test_versions_choose_among_ops_of_one_name():
    ops = [custom_op("Which", versions=1)(lambda: ints(1)), custom_op("Which", versions=[2, 4])(lambda: ints(2))]
    assert [run(one_op("Which", [], INT, version=at), custom_ops=ops)[0] for at in (1, 2, 4)] == [1, 2, 2]
    with pytest.raises(RuntimeError, match="only for version 1, 2, 4"):
        run(one_op("Which", [], INT, version=3), custom_ops=ops)
    with pytest.raises(ValueError, match="several ops claim version 1 of Which"):
        run(one_op("Which", [], INT), custom_ops=[*ops, custom_op("Which")(lambda: ints(3))])


@pytest.mark.parametrize("pure", [False, True])
def test_only_a_pure_op_is_folded(pure):
    calls = []
    interpreter = allocated(one_op("Note", [X], ROW), custom_op("Note", pure=pure)(lambda x: calls.append(1) or -x))
    for _ in range(3):
        interpreter.invoke()
    assert (len(calls), interpreter.get_tensor(1).tolist()) == (1 if pure else 3, [-1, -2, -3])


def test_a_builtin_can_be_overridden_and_gets_its_options():
    op = custom_op("SOFTMAX")(lambda x, *, beta: x * np.float32(beta))
    assert run(one_op("SOFTMAX", [ROW], ROW, {"beta": 4}), X, custom_ops=[op])[0].tolist() == [4, 8, 12]


@pytest.mark.parametrize("name", ["PAD", "CONV_2D", "ADD", "RELU"])
def test_an_overridden_builtin_is_not_fused_away(name):
    builder, image = ModelBuilder(), Spec([1, 4, 4, 8])
    x = builder.input(image)
    y = builder.op("PAD", [x, ints([0, 0], [1, 1], [1, 1], [0, 0])], Spec([1, 6, 6, 8]))
    y = builder.op(
        "CONV_2D", [y, np.ones((8, 3, 3, 8), np.float32), np.ones(8, np.float32)], image, {"padding": "VALID"}
    )
    builder.output(builder.op("RELU", [builder.op("ADD", [y, x], image)], image))

    def sevens(*inputs, node):
        return np.full(node.output.shape, 7, np.float32)

    op = custom_op(name, prepare=lambda node: None)(sevens)
    (result,) = run(builder.build(), np.ones(image.shape, np.float32), custom_ops=[op])
    assert np.unique(result).tolist() == [{"PAD": 7 * 72 + 2, "CONV_2D": 8}.get(name, 7)]


@kernel
def accumulate(x, total, out):
    total[0] += x[0]
    out[0] = total[0]


@custom_op("Total")
class Total(Op):
    def init(self, options):
        self.total = state_array([1], np.int32)

    def prepare(self, node):
        node.run(accumulate, node.inputs[0], self.total, node.output)

    def reset(self):
        self.total[:] = 0


def test_state_lasts_through_invokes_and_resizes_until_a_reset():
    interpreter = allocated(chain("Total", "Total"), Total)
    assert [call(interpreter, ints(1))[0] for _ in range(3)] == [1, 3, 6]
    interpreter.resize_tensor_input(0, [2])
    interpreter.allocate_tensors()
    assert call(interpreter, ints(1, 0)) == [10]
    interpreter.reset_all_variables()
    assert call(interpreter, ints(1, 0)) == [1]


def test_an_authors_exception_keeps_its_traceback_and_gains_the_node():
    @custom_op("Broken")
    def broken(x):
        return {}["missing"]

    with pytest.raises(OpError, match=r"^node 1 \(Broken\), invoke: KeyError: 'missing'") as caught:
        allocated(chain("Increment", "Broken"), broken).invoke()
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "broken"


def write_to_input(x):
    x[0] = 1


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (lambda x: x.astype(float), {}, "'y' is float64, but the model says float32"),
        (lambda x: x[:2], {"shape": lambda x: x.shape}, r"has the shape \[2\], but Prepare said \[3\]"),
        (lambda x: x[:1], {"shape": lambda x: x.shape}, r"has the shape \[1\]"),
        (lambda x: None, {}, "returned None"),
        (lambda x: (x, x), {}, "1 outputs, and <lambda> returned 2"),
        (write_to_input, {}, "must not write to its inputs"),
        (lambda x: np.negative(x, out=x), {}, "must not write to its inputs"),
        (lambda: X, {}, "prepare: it has 1 inputs, and <lambda> takes 0"),
        (lambda x, y: x, {}, "prepare: it has no input 1 for the parameter 'y'"),
        (lambda x, by=1: x, {}, r"'by' is an option, so it must come after a `\*`"),
        (lambda x, *, gain: x, {}, r"needs the option 'gain'; the node has \['by'\]"),
        (lambda x: x, {"shape": lambda x: 3}, "shape rule returned 3; it must return a shape"),
        (lambda x: x, {"shape": lambda x: [x.shape]}, "it must return a shape"),
        (lambda x: x, {"shape": lambda x: (1.5,)}, "it must return a shape"),
        (lambda x: x, {"shape": lambda x: (-1,)}, "a size is negative"),
        (lambda x: x, {"shape": lambda x: x.data.shape}, "no `data` until eval"),
    ],
)
def test_mistakes_in_a_function(function, keywords, message):
    with pytest.raises(OpError, match=message):
        run_one(custom_op("Faulty", **keywords)(function), X, options={"by": 2})


def untyped(x, out):
    out[0] = x.no_such_attribute


def returning(x, out):
    return x[0]


def allocating(x, out):
    out[:] = np.zeros(3)


def backwards(x, out):
    x[0] = out[0]


def splitting(part, x, out):
    out[part.start] = 0


def overrunning(x, out):
    out[x.size] = 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (kernel(untyped), r"(?s)prepare: .*kernel untyped\(readonly float32\[:\], float32\[:\]\).*no_such_attribute"),
        (kernel(lambda x, out: print(x[0])), "it calls into Python"),
        (kernel(numba.njit(backwards)), "it writes to an input"),
        (kernel(returning), "it returns a value"),
        (kernel(allocating), r"use node.scratch\(\)"),
        (kernel(backwards), "it writes to an input"),
        (kernel(splitting), r"run_parallel\(\) passes a Part first"),
        (kernel(overrunning), "invoke of kernel overrunning: IndexError"),
        (overrunning, "decorate it with @kernel"),
    ],
)
def test_mistakes_in_a_kernel(function, message):
    op = custom_op("Faulty", prepare=lambda node: node.run(function, node.inputs[0], node.output))(lambda x: x)
    with pytest.raises(OpError, match=message):
        run_one(op, X, debug=True)


def test_mistakes_in_a_class():
    class Idle(Op):
        def evaluate(self, node):
            node.output.assign(X)

    class Returning(Op):
        def eval(self, node):
            return X

    class Late(Op):
        def eval(self, node):
            node.output.resize([5])

    for authored, message in ((Idle, "has no `eval`"), (Returning, r"output\.assign"), (Late, r"set_dynamic\(\)")):
        with pytest.raises(OpError, match=message):
            run_one(custom_op("Faulty")(authored), X)


@pytest.mark.parametrize(
    ("decorate", "message"),
    [
        (lambda: custom_op(scale), "needs the name"),
        (lambda: custom_op("A")(dict), "must derive from litejit.Op"),
        (lambda: custom_op("A", pure=True)(Total), "are for functions"),
        (lambda: custom_op("A")(scale_kernel), "is not a whole op"),
        (lambda: custom_op("A", shape=len, prepare=len), "not both"),
        (lambda: custom_op("A", shape=(1, 2))(scale), "are functions"),
        (lambda: allocated(chain("Total"), Total()), "is not an op"),
        (lambda: allocated(chain("Total"), type("Child", (Total,), {})), "is not an op"),
    ],
)
def test_mistakes_in_decorating(decorate, message):
    with pytest.raises(TypeError, match=message):
        decorate()


def test_two_outputs_that_may_overwrite_one_input_stay_apart():
    @kernel
    def both(x, more, double):
        for i in range(x.size):
            more[i], double[i] = x[i] + 1, x[i] * 2

    def prepare(node):
        for output in node.outputs:
            output.may_overwrite(*node.inputs)
        node.run(both, *node.inputs, *node.outputs)

    builder = ModelBuilder()
    builder.output(*builder.op("Both", [builder.op("NEG", [ROW], ROW)], [ROW, ROW]))
    results = run(builder.build(), X, custom_ops=[custom_op("Both", prepare=prepare)(lambda x: None)])
    np.testing.assert_array_equal(results, [1 - X, -2 * X])


@pytest.mark.parametrize(
    ("method", "mistake", "message"),
    [
        ("prepare", lambda node: scale_kernel((0, 3, 0), *node.inputs, node.output, 2), r"bind it with node\.run"),
        ("eval", lambda node: node.run_parallel(scale_kernel, 3, *node.inputs, node.output, 2), "only `prepare` can"),
        ("eval", lambda node: node.output.assign(node.inputs[0]), "is a Tensor; it must be an array"),
        ("eval", lambda node: operator.setitem(node.outputs, 0, X), "does not support item assignment"),
    ],
)
def test_work_in_the_wrong_place_is_an_error(method, mistake, message):
    with pytest.raises(OpError, match=message):
        run_one(custom_op("Faulty")(type("Faulty", (Op,), {method: staticmethod(mistake)})), X)


def test_a_helper_under_njit_follows_an_edit(monkeypatch):
    def inner(x):
        return x * X[0]

    compiled = numba.njit(inner)
    outer = numba.njit(lambda x: compiled(x))

    @kernel
    def apply(x):
        x[0] = outer(x[0])

    for factor in np.random.default_rng().random(2, np.float32):  # new values, so that the cache has neither
        monkeypatch.setitem(globals(), "X", np.array([factor]))
        apply(x := np.ones(1, np.float32))
        assert x[0] == factor


def warnings_from(model, op, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        interpreter = Interpreter(model_content=model, custom_ops=[op])
        interpreter.resize_tensor_input(0, x.shape)
        interpreter.allocate_tensors()
        for _ in range(2):
            call(interpreter, x)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("function", "shape", "options", "stray"),
    [
        (lambda x, *, factor=1: x, None, {"factr": 3}, "factr"),
        (lambda x, *, factor=1: x, None, {"gain": 3}, "gain"),
        (lambda x, *, factor=1: x, None, {"Factor": 3}, "Factor"),
        (lambda x, *, factor=1, node: x, None, {"factr": 3}, "factr"),
        (lambda x: x, lambda x, *, factor=1: x.shape, {"factr": 3}, "factr"),
        (lambda x, *, factor=1: x, None, {"factor": 3, "gain": 3}, None),
        (lambda x, *, factor=1: x, None, {"T": 0, "_output_quantized": True}, None),
        (lambda x, *, factor=1: x, lambda x, *, gain: x.shape, {"gain": 3}, None),
        (lambda x, *, factor=1, **_: x, None, {"gain": 3}, None),
        (lambda x, *, factor=1, node: x, None, {"gain": 3}, None),
    ],
)
def test_an_option_that_nothing_takes_beside_a_default_draws_one_warning(function, shape, options, stray):
    said = warnings_from(one_op("Op", [ROW], ROW, options), custom_op("Op", shape=shape)(function), X)
    assert [repr(stray) in each and "'factor'" in each for each in said] == [True] * bool(stray)


@pytest.mark.parametrize("shape", [None, lambda x: x.shape])
@pytest.mark.parametrize(
    ("declared", "x", "is_wrong"),
    [
        (Spec([3, 1]), X, True),
        (Spec([4]), X, True),
        (Spec([1, 1], signature=[-1, 1]), X, True),
        (Spec([3]), X, False),
        (Spec([]), X, False),
        (Spec([1], signature=[-1]), X, False),
        (Spec([3]), X[:2], False),
    ],
)
def test_a_shape_that_the_model_rules_out_draws_one_warning(shape, declared, x, is_wrong):
    said = warnings_from(one_op("Op", [ROW], declared), custom_op("Op", shape=shape)(lambda x: x), x)
    assert ["the shape [3], but the model declares" in each for each in said] == [True] * is_wrong


def test_strings_are_copied_into_the_shape_that_prepare_ends_with():
    @custom_op("Echo")
    class Echo(Op):
        def prepare(self, node):
            node.copy(node.inputs[0], node.output)
            node.output.resize(node.inputs[0].shape)

    model, words = one_op("Echo", [Spec([2], "STRING")], Spec([], "STRING")), np.array([b"a", b"bc"], object)
    assert run(model, words, custom_ops=[Echo])[0].tolist() == words.tolist()


def test_a_node_warns_once_however_many_shapes_it_gives():
    interpreter = allocated(one_op("Op", [ROW], Spec([1])), custom_op("Op")(lambda x: x[x > 0]))
    with pytest.warns(UserWarning, match="but the model declares") as caught:
        for shift in (0, 1, 0, 3):
            call(interpreter, X - shift)
    assert len(caught) == 1
