"""The same calls on litejit and on LiteRT give the same values and the same kinds of error."""

import inspect
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from litejit import interpreter as ours
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import Blockwise
from oracle import peer, random_array

pytestmark = [
    pytest.mark.skipif(peer.__name__.startswith("tflite_runtime"), reason="compares with LiteRT's newer API"),
    pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors"),
]

DATA = Path(__file__).parents[1] / "data" / "schema"
ROW = Spec([1, 3], name="row", signature=[-1, 3])
BIAS = np.array([1, 2, 3], np.float32)
X = np.array([[10, 20, 30]], np.float32)
ADD = one_op("ADD", [ROW, BIAS], Spec([1, 3], name="sum", signature=[-1, 3]))
KINDS = TypeError, ValueError, RuntimeError, AttributeError, OSError


def plain(value):
    """A form that compares equal only if types, dtypes and shapes do."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    return type(value), value


def outcome(call, *args, **kwargs):
    try:
        return plain(call(*args, **kwargs))
    except KINDS as error:
        return next(kind for kind in KINDS if isinstance(error, kind))


class Both:
    """Makes each call on two objects, and requires the same outcome."""

    def __init__(self, *pair):
        self.pair = pair

    @classmethod
    def load(cls, model, **keywords):
        keywords["model_content" if isinstance(model, bytes) else "model_path"] = model
        return cls(
            *(
                module.Interpreter(experimental_op_resolver_type=module.OpResolverType.BUILTIN_REF, **keywords)
                for module in (ours, peer)
            )
        )

    def do(self, action):
        actual, expected = (outcome(action, each) for each in self.pair)
        assert actual == expected
        return actual

    def ok(self, action):
        assert self.do(action) not in KINDS

    def fails(self, kind, action):
        assert self.do(action) is kind

    def run(self, *arrays):
        self.ok(lambda it: it.allocate_tensors())
        for at, array in enumerate(arrays):
            self.ok(lambda it, at=at, array=array: it.set_tensor(it.get_input_details()[at]["index"], array))
        self.ok(lambda it: it.invoke())
        self.ok(lambda it: [it.get_tensor(details["index"]) for details in it.get_output_details()])


def test_the_modules_have_the_same_names_and_arguments():
    assert [(kind.name, kind.value) for kind in ours.OpResolverType] == [(k.name, k.value) for k in peer.OpResolverType]
    compared = 0
    for name in ("Interpreter", "InterpreterWithCustomOps", "SignatureRunner", "Delegate"):
        for member, function in inspect.getmembers(getattr(peer, name), inspect.isfunction):
            if member == "__init__" or not member.startswith("_"):
                theirs = inspect.signature(function).parameters
                mine = inspect.signature(getattr(getattr(ours, name), member)).parameters
                assert list(mine)[: len(theirs)] == list(theirs)
                assert [str(mine[key].default) for key in theirs] == [str(each.default) for each in theirs.values()]
                compared += 1
    assert compared > 25


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        (ValueError, {}),
        (ValueError, {"model_content": b""}),
        (ValueError, {"model_content": ADD, "model_path": "model.tflite"}),
        (ValueError, {"model_content": ADD[: len(ADD) // 2]}),
        (ValueError, {"model_content": b"not a model at all"}),
        (ValueError, {"model_content": one_op("ADD", [ROW, BIAS], ROW, version=99)}),
        (ValueError, {"model_path": DATA / "missing.tflite"}),
        (ValueError, {"model_path": DATA}),
        (ValueError, {"model_content": ADD, "num_threads": 0}),
        (ValueError, {"model_content": ADD, "num_threads": 2.0}),
        (ValueError, {"model_content": ADD, "num_threads": np.int32(2)}),
        (ValueError, {"model_content": ADD, "experimental_op_resolver_type": 2}),
        (TypeError, {"model_content": bytearray(ADD)}),
        (TypeError, {"model_content": memoryview(ADD)}),
        (TypeError, {"model_content": "text"}),
        (TypeError, {"model_path": 3}),
    ],
)
def test_constructor_errors(kind, keywords):
    Both(ours, peer).fails(kind, lambda module: module.Interpreter(**keywords))


def test_files(tmp_path):
    path, labels = tmp_path / "model.tflite", io.BytesIO()
    with zipfile.ZipFile(labels, "w") as archive:
        archive.writestr("labels.txt", "cat")
    for content in (b"", labels.getvalue()):
        path.write_bytes(content)
        Both(ours, peer).fails(ValueError, lambda module: module.Interpreter(path))
    path.write_bytes(ADD + labels.getvalue())
    Both.load(path).run(X)
    Both.load(str(path), num_threads=2).run(X)


def test_unknown_registerers_and_missing_delegates():
    modules = Both(ours, peer)
    modules.fails(ValueError, lambda module: module.InterpreterWithCustomOps(["NoSuchSymbol"], model_content=ADD))
    modules.ok(lambda module: module.InterpreterWithCustomOps([], model_content=ADD).get_input_details())
    with pytest.raises(OSError, match="native delegates"):
        ours.load_delegate("libedgetpu.so.1", {"device": "usb"})
    with pytest.raises(ValueError, match="native delegates"):
        ours.Delegate("libedgetpu.so.1")
    with pytest.raises(ValueError, match="native delegates"):
        ours.Interpreter(model_content=ADD, experimental_delegates=[object()])


def tensors_of_every_kind():
    builder = ModelBuilder()
    types = "FLOAT16 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 STRING RESOURCE VARIANT"
    inputs = [builder.input(Spec([2], name=name.lower(), dtype=name)) for name in types.split()]
    inputs.append(builder.input(Spec([], np.uint8, scale=0.1, zero_point=128, name="naïve")))
    inputs.append(builder.tensor(Spec.constant(np.ones((2, 3), np.int8), scale=[1, 2, 3], zero_point=5, axis=1)))
    inputs.append(builder.tensor(Spec.constant(np.ones((2, 3), np.int8), scale=[1, 2], zero_point=[0, 1])))
    inputs.append(builder.tensor(Spec.constant([[-8, 7, 1]], "INT4", scale=0.5)))
    inputs.append(builder.tensor(Spec.constant(np.array([b"a", b"", b"\0b"], object))))
    scales = builder.tensor(np.array([[0.5, 2]], np.float16))
    inputs.append(builder.tensor(Spec.constant(np.ones((1, 64)), "INT4", block=Blockwise(scales, -1, 32))))
    builder.output(builder.op("Unknown", [*inputs, None], Spec([1, 2], signature=[-1, 2])))
    return builder.build()


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("model", [ADD, tensors_of_every_kind(), *sorted(DATA.glob("*.tflite"))], ids=lambda _: "")
def test_details_and_constants_need_no_allocation(model, compress):
    both = Both.load(model, experimental_compress_quantization_zero_points=compress)
    both.ok(lambda it: it.experimental_compress_quantization_zero_points)
    both.ok(lambda it: (it.get_input_details(), it.get_output_details()))
    # LiteRT cuts every Flex op's name down to "Flex".
    both.ok(lambda it: [op | {"op_name": re.sub("^Flex.*", "Flex", op["op_name"])} for op in it._get_ops_details()])
    both.ok(lambda it: (it.get_signature_list(), it._get_full_signature_list(), it.num_subgraphs()))
    for subgraph in range(both.pair[0].num_subgraphs()):
        # LiteRT appends its ops' temporaries.
        specs = both.pair[0]._runtime.model.subgraphs[subgraph].tensors
        both.ok(lambda it, at=subgraph, specs=specs: it.get_tensor_details(at)[: len(specs)])
        for index, spec in enumerate(specs):
            if spec.data is not None:
                both.ok(lambda it, at=subgraph, index=index: it.get_tensor(index, at))


def test_calls_before_allocation():
    both = Both.load(ADD)
    both.fails(RuntimeError, lambda it: it.invoke())
    for index in (0, 2):
        both.fails(ValueError, lambda it, index=index: it.set_tensor(index, X))
        both.fails(ValueError, lambda it, index=index: it.get_tensor(index))
        both.fails(ValueError, lambda it, index=index: it.tensor(index)())
    both.ok(lambda it: it.reset_all_variables())
    both.run(X)


def test_an_unresolved_op_fails_the_allocation():
    Both.load(tensors_of_every_kind()).fails(RuntimeError, lambda it: it.allocate_tensors())


def test_bad_indices():
    both = Both.load(ADD)
    both.run(X)
    for index, kind in ((3, ValueError), (-1, ValueError), ("0", TypeError), (1.0, TypeError), (None, TypeError)):
        both.fails(kind, lambda it, index=index: it.get_tensor(index))
        both.fails(kind, lambda it, index=index: it.set_tensor(index, X))
        both.ok(lambda it, index=index: callable(it.tensor(index)))
        both.fails(kind, lambda it, index=index: it.tensor(index)())
    for index in (3, -1):
        both.fails(ValueError, lambda it, index=index: it.get_tensor(0, index))
        both.fails(ValueError, lambda it, index=index: it.get_tensor_details(index))
        both.fails(ValueError, lambda it, index=index: it._get_op_details(index))
        both.fails(ValueError, lambda it, index=index: it._get_tensor_details(index, 0))
        both.fails(RuntimeError, lambda it, index=index: it.resize_tensor_input(index, [1]))
    both.ok(lambda it: it.get_tensor(np.int32(2)))
    both.ok(lambda it: it.set_tensor(np.array(0), X))
    both.ok(lambda it: it.get_tensor(np.array(2)))
    both.ok(lambda it: it.tensor(np.array(2))().copy())
    both.fails(TypeError, lambda it: it.set_tensor(0.0, X))


def test_set_tensor_copies_and_never_casts_or_broadcasts():
    both = Both.load(ADD)
    both.run(np.arange(6, dtype=np.float32).reshape(1, 6)[:, ::2])
    both.run([[np.float32(1), np.float32(2), np.float32(3)]])
    for value in (X.astype(np.float64), X.astype(np.int32), X.tolist(), X[0], X[:, :1], X.T, np.float32(1), "text"):
        both.fails(ValueError, lambda it, value=value: it.set_tensor(0, value))
    value = X.copy()
    both.run(value)
    value[...] = 0
    both.ok(lambda it: it.get_tensor(0).fill(7))
    both.ok(lambda it: (it.invoke(), it.get_tensor(0), it.get_tensor(2)))
    both.ok(lambda it: (it.set_tensor(2, value), it.get_tensor(2)))


def test_rank_zero_comes_back_as_a_scalar():
    both = Both.load(one_op("ADD", [Spec([]), Spec([])], Spec([])))
    both.run(np.float32(1), np.array(2, np.float32))
    both.ok(lambda it: it.tensor(2)())


def test_a_view_reads_and_writes_in_place():
    both = Both.load(ADD)
    both.run(X)
    both.ok(lambda it: (it.tensor(0)().fill(5), it.invoke(), it.tensor(2)().copy(), it.tensor(2)().flags.writeable))
    functions = Both(*(it.tensor(2) for it in both.pair))
    both.ok(lambda it: it.resize_tensor_input(0, [2, 3]))
    both.run(np.ones((2, 3), np.float32))
    functions.ok(lambda function: function().copy())


@pytest.mark.parametrize("part", [lambda view: view, lambda view: view[0, 1:], lambda view: view.T.view(np.int32)])
def test_a_held_view_blocks_what_could_change_it(part):
    both = Both.load(ADD)
    both.run(X)
    held = [part(it.tensor(2)()) for it in both.pair]
    both.fails(RuntimeError, lambda it: it.invoke())
    both.fails(RuntimeError, lambda it: it.allocate_tensors())
    both.fails(RuntimeError, lambda it: it.resize_tensor_input(0, [2, 3]))
    both.ok(lambda it: it.set_tensor(0, X))
    held.clear()
    both.run(X)


def test_resizing():
    both = Both.load(ADD)
    both.run(X)
    both.ok(lambda it: (it.resize_tensor_input(0, [1, 3]), it.invoke(), it.allocate_tensors(), it.get_tensor(0)))
    for shape, strict in (([4, 3], True), ([2, 2, 3], False), ([0, 3], False), ([], False), (np.array([1, 3]), False)):
        both.ok(lambda it, shape=shape, strict=strict: it.resize_tensor_input(0, shape, strict))
        both.ok(lambda it: (it.get_input_details(), it.get_output_details()))
        both.fails(RuntimeError, lambda it: it.invoke())
        both.run(random_array(np.random.default_rng(0), tuple(shape), np.float32))
        both.ok(lambda it: it.get_output_details())
    for shape in ([1, 4], [3], [1, 3, 1]):
        both.fails(RuntimeError, lambda it, shape=shape: it.resize_tensor_input(0, shape, strict=True))
    both.fails(ValueError, lambda it: it.resize_tensor_input(0, [[1, 3]]))
    both.fails(ValueError, lambda it: it.resize_tensor_input(0, 3))
    both.fails(RuntimeError, lambda it: it.resize_tensor_input(1, [4]))
    for shape in ([1, 4], [-1, 3]):
        both.fails(RuntimeError, lambda it, shape=shape: (it.resize_tensor_input(0, shape), it.allocate_tensors()))
        both.fails(RuntimeError, lambda it: it.invoke())
    both.ok(lambda it: (it.resize_tensor_input(0, [2, 3]), it.resize_tensor_input(2, [2, 3])))
    both.run(np.ones((2, 3), np.float32))


def test_a_dynamic_output_has_its_shape_after_an_invoke():
    both = Both.load(one_op("FILL", [Spec([2], np.int32), np.float32(7)], Spec([1, 1], signature=[-1, -1])))
    both.ok(lambda it: (it.allocate_tensors(), it.get_output_details()))
    both.fails(ValueError, lambda it: it.get_tensor(2))
    for shape in ([2, 3], [1, 5]):
        both.run(np.array(shape, np.int32))
        both.ok(lambda it: it.get_output_details())


def test_a_failed_invoke_leaves_it_usable():
    both = Both.load(one_op("GATHER", [BIAS, Spec([1], np.int32)], Spec([1])))
    both.ok(lambda it: it.allocate_tensors())
    for index in (3, -1):
        both.fails(RuntimeError, lambda it, at=index: (it.set_tensor(1, np.array([at], np.int32)), it.invoke()))
    both.run(np.array([2], np.int32))


def test_strings():
    both = Both.load(one_op("GATHER", [Spec([2], "STRING"), np.array([1, 0], np.int32)], Spec([2], "STRING")))
    for value in (np.array([b"a", b"bc"]), np.array(["é", ""]), np.array(["é", b"x\0"], object)):
        both.run(value)
    for value in ([b"a", b"b"], np.array([1, 2]), np.array([1, 2], object), np.array([b"a"])):
        both.fails(ValueError, lambda it, value=value: it.set_tensor(0, value))
    both = Both.load(one_op("RESHAPE", [Spec([], "STRING"), np.array([1], np.int32)], Spec([1], "STRING")))
    both.run(np.array(b"a"))
    both.ok(lambda it: it.get_tensor(0))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float32])
def test_variables(dtype):
    quantization = {} if dtype is np.float32 else {"scale": 1, "zero_point": 9}
    state = Spec([2], dtype, variable=True, **quantization)
    both = Both.load(one_op("RESHAPE", [state, np.array([1, 2], np.int32)], Spec([1, 2], dtype, **quantization)))
    both.fails(RuntimeError, lambda it: it.reset_all_variables())
    both.run()
    both.ok(lambda it: it.set_tensor(0, np.array([3, 4], dtype)))
    both.run()
    both.ok(lambda it: it.reset_all_variables())
    both.run()


def test_preserved_tensors():
    builder = ModelBuilder()
    x = builder.input(ROW)
    for name in ("MUL", "MUL", "ADD", "MUL"):
        x = builder.op(name, [x, BIAS], ROW)
    builder.output(x)
    both = Both.load(builder.build(), experimental_preserve_all_tensors=True)
    both.run(X)
    both.ok(lambda it: [it.get_tensor(details["index"]) for details in it.get_tensor_details()])


def two_signatures():
    main = ModelBuilder()
    for builder, key, name in ((main, "subtract", "SUB"), (main.subgraph(), "add", "ADD")):
        y, x = builder.input(ROW), builder.input(ROW)
        result, square = builder.op(name, [x, y], ROW), builder.op("MUL", [x, x], ROW)
        builder.output(square, result)
        builder.signature(key, {"y": y, "x": x}, {"square": square, "result": result})
    return main.build()


def test_signatures():
    both = Both.load(two_signatures())
    both.ok(lambda it: (it.get_signature_list(), list(it.get_signature_list()), it._get_full_signature_list()))
    both.fails(ValueError, lambda it: it.get_signature_runner())
    both.fails(ValueError, lambda it: it.get_signature_runner("divide"))
    Both.load(ADD).fails(ValueError, lambda it: it.get_signature_runner())
    for key in ("add", "subtract"):
        runners = Both(*(it.get_signature_runner(key) for it in both.pair))
        runners.fails(ValueError, lambda runner: runner(x=X))
        runners.fails(ValueError, lambda runner: runner(x=X, z=X))
        runners.fails(ValueError, lambda runner: runner(x=X, y=X.astype(np.float64)))
        runners.fails(TypeError, lambda runner: runner(X, X))
        runners.fails(AttributeError, lambda runner: runner(x=X, y=X.tolist()))
        for y in (2 * X, np.ones((4, 1, 3), np.float32), np.float32(2)):
            runners.ok(lambda runner, y=y: list(runner(x=X, y=y).items()))
            runners.ok(lambda runner: (runner.get_input_details(), runner.get_output_details()))


def test_the_only_signature_needs_no_key():
    builder = ModelBuilder()
    x = builder.input(ROW)
    builder.output(y := builder.op("ADD", [x, BIAS], ROW))
    builder.signature("serving_default", {"x": x}, {"y": y})
    Both.load(builder.build()).ok(lambda it: it.get_signature_runner()(x=X))


def loaded(module, **keywords):
    return module.Interpreter(model_content=ADD, **keywords)


@pytest.mark.parametrize(
    ("kind", "phrase", "action"),
    [
        (ValueError, "Looking up symbol 'No' failed", lambda m: m.InterpreterWithCustomOps(["No"], model_content=ADD)),
        (ValueError, "num_threads should >= 1", lambda m: loaded(m, num_threads=-1)),
        (ValueError, "type of num_threads should be int", lambda m: loaded(m, num_threads=4.2)),
        (ValueError, "passed in op resolver type: test", lambda m: loaded(m, experimental_op_resolver_type="test")),
        (ValueError, "The model is not a valid Flatbuffer buffer", lambda m: m.Interpreter(model_content=b"short")),
        (ValueError, "not a valid Flatbuffer buffer", lambda m: m.Interpreter(model_content=b"wrong_identifier")),
        (ValueError, "not a valid Flatbuffer buffer", lambda m: m.Interpreter(model_content=ADD[:99])),
        (ValueError, "Could not open 'no_such_file'", lambda m: m.Interpreter(model_path="no_such_file")),
        (ValueError, "`model_path` or `model_content` must be specified.", lambda m: m.Interpreter()),
        (RuntimeError, "Invoke called on model that is not ready", lambda m: loaded(m).invoke()),
        (ValueError, "tensor index 4 exceeds max tensor index 3", lambda m: loaded(m)._get_tensor_details(4, 0)),
        (ValueError, "Invalid node index", lambda m: loaded(m)._get_op_details(4)),
        (ValueError, "subgraph_index is out of range", lambda m: loaded(m).get_tensor_details(subgraph_index=1)),
        (ValueError, "subgraph_index is out of range", lambda m: loaded(m).get_tensor_details(subgraph_index=-1)),
    ],
)
def test_messages_hold_the_phrases_that_programs_look_for(kind, phrase, action):
    for module in (ours, peer):
        with pytest.raises(kind, match=re.escape(phrase)):
            action(module)


def test_a_held_view_makes_a_run_unsafe():
    for interpreter in map(loaded, (ours, peer)):
        interpreter.allocate_tensors()
        view = interpreter.tensor(0)()
        assert not interpreter._safe_to_run()
        with pytest.raises(RuntimeError, match="There is at least 1 reference"):
            interpreter.invoke()
        del view
        assert interpreter._safe_to_run()


def test_the_genai_registerer_is_accepted():
    registerers = ["pywrap_genai_ops.GenAIOpsRegisterer"]
    assert ours.InterpreterWithCustomOps(registerers, model_content=ADD).get_input_details()[0]["name"] == "row"


def holder(module, shape, kind):
    builder = ModelBuilder()
    builder.output(x := builder.input(Spec(shape, kind)))
    builder.signature("hold", {"x": x}, {"x": x})
    interpreter = module.Interpreter(model_content=builder.build())
    interpreter.allocate_tensors()
    return interpreter


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *((kind, np.frombuffer(b"\x38\xb0", t)) for kind in ("FLOAT8_E4M3FN", "FLOAT8_E5M2") for t in ("u1", "i1")),
        ("STRING", np.array(b"\x08\x01\x10\x00")),
        ("STRING", np.array([b"a", b"bcd"])),
        ("STRING", np.array([b"a\0"], object)),
    ],
)
def test_set_tensor_stores_the_same_bytes(kind, value):
    stored = []
    for module in (ours, peer):
        interpreter = holder(module, value.shape, kind)
        interpreter.set_tensor(0, value)
        result = interpreter.get_tensor(0)
        stored.append(result.tolist() if kind == "STRING" else result.tobytes())
    assert stored[0] == stored[1]


@pytest.mark.parametrize(
    ("kind", "dtype", "low", "high"), [("INT4", "i1", -8, 7), ("UINT4", "u1", 0, 15), ("INT2", "i1", -2, 1)]
)
def test_small_integers_must_fit_their_bits(kind, dtype, low, high):
    interpreter = holder(ours, [2], kind)
    interpreter.set_tensor(0, np.array([low, high], dtype))
    for misfit in (np.array([0, value]).astype(dtype) for value in (low - 1, high + 1)):
        with pytest.raises(ValueError, match=f"between {low} and {high}"):
            interpreter.set_tensor(0, misfit)
        with pytest.raises(ValueError, match=f"between {low} and {high}"):
            interpreter.get_signature_runner()(x=misfit)
    assert interpreter.get_tensor(0).tolist() == [low, high]


@pytest.mark.parametrize("as_option", [False, True])
def test_a_resize_that_fails_in_reshape_blames_the_model(as_option):
    inputs, options = ([ROW], {"new_shape": [3]}) if as_option else ([ROW, np.int32([3])], None)
    interpreter = ours.Interpreter(model_content=one_op("RESHAPE", inputs, Spec([3]), options))
    interpreter.resize_tensor_input(0, [2, 3])
    with pytest.raises(RuntimeError, match=r"cannot reshape 'row' \[2, 3\] to \[3\]: the model fixes that shape"):
        interpreter.allocate_tensors()
