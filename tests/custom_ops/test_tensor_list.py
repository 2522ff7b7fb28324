import numpy as np
import pytest

import oracle
from litejit.custom_ops.tensor_list.value import TensorList
from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec

LIST, FLOATS, INT, BOOL = Spec((), "VARIANT"), Spec(()), Spec((), "i4"), Spec((), bool)
ROWS = np.arange(12, dtype="f4").reshape(4, 3)
UNKNOWN = np.int32(-1)


class Lists(ModelBuilder):
    def __call__(self, name, *inputs, gives=LIST, **options):
        return self.op(f"TensorList{name}", inputs, gives, {"element_dtype": "FLOAT32", **options}, form="flex")

    def rows(self, shape=(3,)):
        return self("FromTensor", Spec(ROWS.shape), np.array(shape, "i4"))

    def stack(self, items, shape=UNKNOWN, **options):
        return self("Stack", items, shape, gives=FLOATS, **options)

    def run(self, *outputs, arrays=(ROWS,)):
        self.output(*outputs)
        return oracle.run(self.build(), *arrays[: len(self._inputs)])


def assert_all_equal(results, expected):
    for result, values in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, np.asarray(values, result.dtype), strict=True)


def test_every_version_of_a_list_keeps_its_items():
    rng = np.random.default_rng(0)
    versions = [(TensorList((), 0), [])]
    for step in range(600):
        items, plain = versions[-rng.integers(1, min(len(versions), 3) + 1)]
        if not plain or step % 9 == 0:
            length = int(rng.choice([1, 31, 32, 33, 64, 1024, 1100]))
            versions.append((items.resized(length), (plain + [None] * length)[:length]))
        else:
            at, item = int(rng.choice([0, len(plain) - 1, rng.integers(len(plain))])), np.array(step)
            versions.append((items.with_item(at, item), [*plain[:at], item, *plain[at + 1 :]]))
    for items, plain in versions[::7]:
        assert [items.get(at) for at in range(items.length)] == plain
        assert list(items.items()) == [(at, item) for at, item in enumerate(plain) if item is not None]


def test_setting_an_item_leaves_the_old_list_alone():
    m = Lists()
    old = m.rows()
    new = m("SetItem", old, np.int32(1), [7.0, 8.0, 9.0])
    results = m.run(m.stack(new), m.stack(old), m("GetItem", new, np.int32(1), [3], gives=FLOATS))
    assert_all_equal(results, [[ROWS[0], [7, 8, 9], *ROWS[2:]], ROWS, [7, 8, 9]])


def test_unset_items_are_zeros_shaped_like_the_rest():
    m = Lists()
    items = m("SetItem", m("Reserve", UNKNOWN, np.int32(3)), np.int32(1), Spec(ROWS.shape))
    unset = m("GetItem", items, np.int32(2), UNKNOWN, gives=FLOATS)
    picked = m("Gather", items, [1, 0], [-1, 3], gives=FLOATS)
    assert_all_equal(m.run(m.stack(items), unset, picked), [[0 * ROWS, ROWS, 0 * ROWS], 0 * ROWS, [ROWS, 0 * ROWS]])


def test_push_pop_and_resize():
    m = Lists()
    shorter, last = m("PopBack", m.rows((-1,)), [3], gives=[LIST, FLOATS])
    pushed = m("PushBack", m("Resize", m("Resize", shorter, np.int32(1)), np.int32(2)), last)
    grown = m("SetItem", shorter, np.int32(5), last, resize_if_index_out_of_bounds=True)
    results = m.run(m.stack(pushed), m("Length", grown, gives=INT), m("ElementShape", grown, gives=INT))
    assert_all_equal(results, [[ROWS[0], [0, 0, 0], ROWS[3]], 6, [-1]])


def test_scatter():
    m = Lists()
    rows = m.input(Spec(ROWS.shape))
    sized = m("ScatterV2", rows, [4, 0, 2, 1], [3], np.int32(6))
    merged = m("ScatterIntoExistingList", m("Scatter", rows, [3, 2, 1, 0], UNKNOWN), -ROWS[:2], [4, 0])
    zero = [0, 0, 0]
    expected = [[ROWS[1], ROWS[3], ROWS[2], zero, ROWS[0], zero], [-ROWS[1], *ROWS[2::-1], -ROWS[0]]]
    assert_all_equal(m.run(m.stack(sized), m.stack(merged)), expected)


def test_split_and_concat():
    m, gives = Lists(), [FLOATS, Spec((), "i8")]
    pieces = m("Split", Spec(ROWS.shape), [-1, 3], np.array([1, 0, 3]))
    padded = m("ConcatV2", m("Resize", pieces, np.int32(4)), UNKNOWN, np.array([9, 9, 9, 2]), gives=gives)
    results = m.run(*m("Concat", pieces, gives=gives), *padded)
    assert_all_equal(results, [ROWS, [1, 0, 3], np.pad(ROWS, [(0, 2), (0, 0)]), [1, 0, 3, 2]])


def test_lists_add_up():
    m = Lists()
    items = m.rows()
    terms = [m("Reserve", [3], np.int32(4)), items, m.op("VariantZerosLike", [items], LIST), items]
    assert_all_equal(m.run(m.stack(m.op("VariantAddN", terms, LIST))), [2 * ROWS])


def test_lists_hold_strings():
    m = Lists()
    items = m("Resize", m("FromTensor", Spec([2], "STRING"), UNKNOWN), np.int32(3))
    (result,) = m.run(m("Stack", items, UNKNOWN, gives=Spec((), "STRING")), arrays=[np.array([b"a", b"bc"], object)])
    assert result.tolist() == [b"a", b"bc", b""]


@pytest.mark.parametrize("element_shape", [[3], [-1]])
def test_a_loop_sums_rows_of_any_count(element_shape):
    m = Lists()
    rows = m.input(Spec(ROWS.shape))
    source = m("FromTensor", rows, element_shape)
    sums = m.op("EmptyTensorList", [element_shape, UNKNOWN], LIST, form="flex")
    specs = [INT, Spec([3]), LIST, LIST]
    test, body = m.subgraph(), m.subgraph()
    at, _, items, _ = map(test.input, specs)
    test.output(test.op("LESS", [at, Lists.__call__(test, "Length", items, gives=INT)], BOOL))
    at, total, items, totals = map(body.input, specs)
    total = body.op("ADD", [total, Lists.__call__(body, "GetItem", items, at, element_shape, gives=FLOATS)], FLOATS)
    body.output(body.op("ADD", [at, np.int32(1)], INT), total, items, Lists.__call__(body, "PushBack", totals, total))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    m.output(m.stack(m.op("WHILE", [np.int32(0), np.zeros(3, "f4"), source, sums], specs, options)[3], [3]))
    interpreter = Interpreter(model_content=m.build())
    for count in (4, 1100, 0, 2):
        values = np.arange(3 * count, dtype="f4").reshape(count, 3)
        interpreter.resize_tensor_input(rows, values.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(rows, values)
        interpreter.invoke()
        assert_all_equal([interpreter.get_tensor(interpreter.get_output_details()[0]["index"])], [values.cumsum(0)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: m("GetItem", m.rows(), np.int32(4), [3], gives=FLOATS), "index 4 is outside a list of 4"),
        (lambda m: m("GetItem", m.rows(), np.int32(0), [3], gives=INT), "is float32"),
        (lambda m: m.stack(m("SetItem", m.rows(), np.int32(4), ROWS[0])), "index 4 is outside"),
        (lambda m: m.stack(m("SetItem", m.rows(), np.int32(0), [1.0])), r"\[3\] and \[1\] do not agree"),
        (lambda m: m.stack(m.rows(), [3], num_elements=2), "has 4 items, and the node expects 2"),
        (lambda m: m.stack(m("Reserve", [-1], np.int32(2))), "not fully known"),
        (lambda m: m.stack(m("Reserve", [1], np.int32(-2))), "would have -2 items"),
        (lambda m: m.stack(m("Reserve", [1 << 20], np.int32(1 << 30))), "over the limit"),
        (lambda m: m.stack(m("PushBack", m.op("EmptyTensorList", [[1], np.int32(0)], LIST), [1.0])), "0 to 0"),
        (lambda m: m("PopBack", m("Reserve", [1], np.int32(0)), [1], gives=[LIST, FLOATS])[1], "empty list"),
        (lambda m: m.stack(m("Split", ROWS, UNKNOWN, [1, 1])), "cannot split"),
        (lambda m: m.stack(ROWS), "must be a list"),
    ],
)
def test_misuse_is_explained(build, message):
    m = Lists()
    with pytest.raises(RuntimeError, match=message):
        m.run(build(m))
