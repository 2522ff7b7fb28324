import collections
import io
import itertools
import pickle
import struct
import sys

import numpy as np
import pytest
from image_and_text_cases import (
    BOXES,
    CASES,
    EXAMPLE_OPTIONS,
    IMAGES,
    LOGITS,
    NO_STRINGS,
    RECORDED,
    TRANSFORMS,
    UNIGRAM,
    Blob,
    Sentencepiece,
    Table,
    example,
    longs,
    operand,
    restored,
)
from PIL import Image
from scipy import special

import oracle
from litejit import Interpreter, Limits, OpError
from litejit.custom_ops.text.configs import joined
from litejit.interpreter.resolver import op_modules
from litejit.jit import padded_zeros
from litejit.kernels.lookup import tries
from litejit.models import ModelBuilder, Spec

HANDLE = Spec((), "RESOURCE")


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as file:
        return {key: restored(array) for key, array in file.items()}


def table_handle(model, key_dtype, value_dtype, form="flex", name="HashTableV2"):
    return model.op(
        name, [], HANDLE, {"shared_name": "t", "key_dtype": key_dtype, "value_dtype": value_dtype}, form=form
    )


def build(name, inputs, options, dtypes, blobs, form="flex", fed=None):
    """A model and its inputs. Those are the first `fed` arrays, and the rest are constants."""
    model, sources, arrays = ModelBuilder(), [], []
    for value in map(operand, inputs):
        if isinstance(value, Table):
            sources.append(table_handle(model, value.keys.dtype, value.values.dtype, form))
            model.op("LookupTableImportV2", [sources[-1], *value], [], form=form)
        elif isinstance(value, Sentencepiece):
            proto = blobs[value.model.name].item().decode(errors="surrogateescape")
            sources.append(model.op("SentencepieceOp", [], HANDLE, {"model": proto}, form=form))
        elif isinstance(value, Blob):
            sources.append(blobs[value.name])
        elif len(arrays) == fed:
            sources.append(value)
        else:
            sources.append(model.input(Spec(value.shape, value.dtype)))
            arrays.append(value)
    for output in model.op(name, sources, [Spec((), dtype) for dtype in dtypes], options, form=form):
        model.output(output)
    return model.build(), arrays


def assert_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=3e-6, atol=3e-6)
        else:
            assert result.tolist() == wanted.tolist()


@pytest.mark.parametrize("key", CASES)
def test_equals_tensorflow(key, recorded):
    name, inputs, attributes = CASES[key]
    expected = [array for place, array in recorded.items() if place.startswith(f"{key}/")]
    dtypes = [array.dtype for array in expected]
    for form, fed in (("flex", None), ("flex" if name.startswith("ParseExample") else "custom", 1)):
        model, arrays = build(name, inputs, attributes, dtypes, recorded, form, fed)
        assert_equal(oracle.run(model, *arrays), expected)


def test_every_text_op_is_tested():
    names = {name for ops in op_modules("litejit.custom_ops.text").values() for name in ops}
    in_handles = {"HashTableV2", "LookupTableImportV2", "SentencepieceOp"}
    changing = {"InitializeTableV2", "LookupTableExportV2", "LookupTableInsertV2", "LookupTableRemoveV2"}
    assert names - {case[0] for case in CASES.values()} == {*in_handles, *changing, "MutableHashTableV2"}


def invoke(interpreter, *arrays):
    for details, array in zip(interpreter.get_input_details(), arrays):
        interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), arrays):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


@pytest.mark.parametrize(
    "keys",
    [
        ("CombinedNonMaxSuppression-2", "CombinedNonMaxSuppression-5"),
        ("CTCBeamSearchDecoder-2", "CTCBeamSearchDecoder-2"),
        ("ParseExampleV2-0", "ParseExampleV2-3", "ParseExampleV2-1"),
        ("RaggedTensorToTensor-0", "RaggedTensorToTensor-2"),
        ("ResizeBicubic-0", "ResizeBicubic-6", "ResizeBicubic-3"),
        ("RegexReplace-0", "RegexReplace-1"),
    ],
)
def test_one_interpreter_serves_new_shapes_and_values(keys, recorded):
    expected = {key: [array for place, array in recorded.items() if place.startswith(f"{key}/")] for key in keys}
    model, _ = build(*CASES[keys[0]], [array.dtype for array in expected[keys[0]]], recorded)
    interpreter = Interpreter(model_content=model, num_threads=2)
    for key in keys * 2:
        assert_equal(invoke(interpreter, *CASES[key][1]), expected[key])


@pytest.mark.parametrize("name", ["text_wordpiece", "vectorization_bigrams", "vectorization_classifier"])
def test_a_converted_model_equals_tensorflow(name):
    interpreter = Interpreter(str(RECORDED.with_name(f"{name}.tflite")))
    with np.load(RECORDED.with_name(f"{name}.npz")) as file:
        arrays = {key: array.astype(object) if array.dtype.kind == "S" else array for key, array in file.items()}
    for run in (0, 1, 0):
        expected = [array for key, array in arrays.items() if key.startswith(f"run{run}_out")]
        assert_equal(invoke(interpreter, arrays[f"run{run}_in0"]), expected)
        interpreter = pickle.loads(pickle.dumps(interpreter))


def test_a_custom_node_takes_the_shapes_of_dense_features_from_its_outputs():
    model = ModelBuilder()
    inputs = [model.input(Spec([1], object)), *[NO_STRINGS] * 2, operand(["d"]), NO_STRINGS, operand([7.0, 8.0])]
    model.output(model.op("ParseExampleV2", inputs, Spec([1, 2]), {"num_sparse": 0}))
    assert oracle.run(model.build(), operand([example(d=[1.5, 2.5]), b""]))[0].tolist() == [[1.5, 2.5], [7, 8]]


@pytest.mark.parametrize("seed", range(5))
def test_a_full_beam_gives_each_labelling_the_sum_of_its_paths(seed):
    logits, sums = np.random.default_rng(seed).standard_normal((4, 1, 3), "f4"), collections.Counter()
    for path in itertools.product(range(3), repeat=4):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != 2)
        sums[labels] += special.softmax(logits[:, 0], 1)[range(4), path].prod()
    options = {"beam_width": 31, "top_paths": 3, "merge_repeated": False}
    model, arrays = build("CTCBeamSearchDecoder", [logits, [4]], options, ["i8"] * 9 + ["f4"], {})
    results, (labellings, odds) = oracle.run(model, *arrays), zip(*sums.most_common(3))
    assert tuple(map(tuple, results[3:6])) == labellings
    np.testing.assert_allclose(np.exp(results[-1][0]), odds, rtol=1e-5)


def test_a_zero_byte_does_not_end_a_string():
    model, arrays = build("StringLower", [["A\0Ö"]], {"encoding": "utf-8"}, [object], {})
    assert oracle.run(model, *arrays)[0].item().decode() == "a\0ö"


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_a_glimpses_noise_is_like_its_image_and_follows_the_seed(noise):
    image = np.random.default_rng(0).standard_normal((1, 30, 30, 2), "f4") + np.float32([0, 20])
    options = {"noise": noise, "uniform_noise": False, "centered": False, "normalized": False}
    model, arrays = build("ExtractGlimpseV2", [image, [100, 30], [[0.0, 0.0]]], options, ["f4"], {}, fed=1)
    one, twin = (Interpreter(model_content=model, seed=1) for _ in range(2))
    (first,), (second,), (again,) = (invoke(each, *arrays) for each in (one, one, twin))
    assert (first == again).all() and (first[:, :30] == image).all() and (first != second)[:, 30:].mean() > 0.99
    low, high = image.min(), image.max()
    flat = [(low + high) / 2] * 2, [(high - low) / 12**0.5] * 2
    mean, deviation = flat if noise == "uniform" else (image.mean((0, 1, 2)), image.std((0, 1, 2)))
    assert (abs(first[0, 30:].mean((0, 1)) - mean) < 0.1 * np.array(deviation)).all()
    np.testing.assert_allclose(first[0, 30:].std((0, 1)), deviation, 0.1)


def png(size, dtype):
    file = io.BytesIO()
    Image.fromarray(np.zeros((size, size), dtype)).save(file, "PNG")
    return file.getvalue()


def test_a_mutable_table_lasts_and_is_pickled():
    model = ModelBuilder()
    added, removed = model.input(Spec([1], object)), model.input(Spec([1], object))
    table = table_handle(model, np.dtype(object), np.int32, name="MutableHashTableV2")
    lengths = model.op("StringLength", [added], Spec([1], np.int32))
    model.op("LookupTableInsertV2", [table, added, lengths], [])
    model.op("LookupTableRemoveV2", [table, removed], [])
    for output in model.op("LookupTableExportV2", [table], [Spec((), object), Spec((), np.int32)]):
        model.output(output)
    interpreter = Interpreter(model_content=model.build())
    invoke(interpreter, operand(["a", "bb"]), operand(["none"]))
    for each in (pickle.loads(pickle.dumps(interpreter)), interpreter):
        assert dict(zip(*invoke(each, operand(["ccc"]), operand(["a"])))) == {b"bb": 2, b"ccc": 3}


def test_a_static_table_keeps_its_first_values_and_refuses_others():
    model = ModelBuilder()
    values, table = model.input(Spec([1], np.int64)), table_handle(model, np.int64, np.int64)
    model.op("InitializeTableV2", [table, longs([4]), values], [])
    model.output(model.op("LookupTableFindV2", [table, longs([4, 5]), longs(0)], Spec((), np.int64)))
    interpreter = Interpreter(model_content=model.build())
    assert [invoke(interpreter, longs([value]))[0].tolist() for value in (7, 8)] == [[7, 0]] * 2
    model.op("LookupTableInsertV2", [table, longs([4]), values], [])
    with pytest.raises(OpError, match="cannot be changed"):
        oracle.run(model.build(), longs([1]))


@pytest.mark.parametrize(
    ("library", "key"), [("re2", "RegexFullMatch-0"), ("sentencepiece", "SentencepieceVocabSizeOp-0")]
)
def test_a_missing_library_names_the_extra(library, key, recorded, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    model, arrays = build(*CASES[key], [recorded[f"{key}/0"].dtype], recorded)
    with pytest.raises(OpError, match=rf"needs {library}.*litejit\[text\]"):
        oracle.run(model, *arrays)


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    model, arrays = build("StaticRegexFullMatch", [["a" * 200]], {"pattern": "(a+)+b"}, [bool], {})
    assert oracle.run(model, *arrays)[0].tolist() == [False]


N_GRAMS = {"separator": "", "left_pad": "", "right_pad": "", "pad_width": -1}
SPLITS = {"row_partition_types": ["ROW_SPLITS"]}
PARSED = "i8 i8 i8 f4 i8 O i4"
KEYS = NO_STRINGS, ["s"], ["d", "v"], ["r"]


@pytest.mark.parametrize(
    ("name", "inputs", "options", "dtypes", "message"),
    [
        ("RGBToHSV", [BOXES], {}, "f4", "must have 3 channels"),
        ("CropAndResize", [IMAGES, BOXES, [0, 2, 0], [2, 2]], {}, "f4", "outside the batch"),
        ("CropAndResize", [IMAGES, BOXES * np.nan, [0, 0, 0], [2, 2]], {}, "f4", "not finite"),
        ("ResizeBicubic", [IMAGES[:, :0], [2, 2]], {}, "f4", "each side must be from 1"),
        ("ImageProjectiveTransformV2", [IMAGES, TRANSFORMS[:, :6], [2, 2]], {}, "f4", "row of 8"),
        ("ScaleAndTranslate", [IMAGES, [2, 2], [0.0, 1.0], [0.0, 0.0]], {}, "f4", "must be positive"),
        ("ScaleAndTranslate", [np.ones((1, 999, 1, 1), "f4"), [999, 1], [1e-9, 1.0], [0.0, 0.0]], {}, "f4", "limit"),
        ("CombinedNonMaxSuppression", [BOXES[None, :, None], BOXES[None], 1, 1, 2.0, 0.0], {}, "f4 f4 f4 i4", "0 to 1"),
        ("NonMaxSuppressionV2", [BOXES, BOXES[:, 0], 2, 1.5], {}, "i4", "0 to 1"),
        ("ExtractGlimpseV2", [IMAGES, [2, 2], BOXES[:2, :2] * np.nan], {}, "f4", "holds a NaN"),
        ("DecodeImage", [b"GIF89a"], {}, "u1", "not a JPEG or PNG"),
        ("DecodePng", [png(99, "u1")[:50]], {}, "u1", "cannot be read"),
        ("DecodePng", [png(2, "u2")], {}, "u2", "16 bits"),
        ("DecodePng", [png(300, "u1")], {}, "u1", "limit `tensor_bytes`"),
        ("DecodeJpeg", [Blob("jpeg")], {"ratio": 2}, "u1", "only with their defaults"),
        ("SparseReshape", [longs([[1]]), longs([4]), longs([3, -1])], {}, "i8 i8", "cannot become"),
        ("SparseFillEmptyRows", [longs([[0]]), [1], longs([1 << 40]), 0], {}, "i8 i4 ? i8", "limit"),
        ("SparseSegmentSum", [BOXES, [3], [0]], {}, "f4", "outside the 3 rows"),
        ("SparseSegmentSum", [BOXES, [0, 0], [1, 0]], {}, "f4", "must be sorted"),
        ("Substr", [["ab"], 3, 1], {}, "O", "outside a string"),
        ("DecodeRaw", [["a", "bc"]], {}, "u1", "one length"),
        ("DecodeBase64", [["a+/b"]], {}, "O", "not base64"),
        ("RegexSplitWithOffsets", [["a"], "b", ""], {}, "O i8 i8 i8", "first group"),
        ("CTCGreedyDecoder", [LOGITS, [15, 0, 0, 0]], {}, "i8 i8 i8 f4", "lengths from 0"),
        (
            "CTCBeamSearchDecoder",
            [LOGITS, [-1] * 4],
            {"beam_width": 2, "top_paths": 1},
            "i8 i8 i8 f4",
            "lengths from 0",
        ),
        ("CTCBeamSearchDecoder", [LOGITS, [0] * 4], {"beam_width": 2, "top_paths": 2}, "i8 " * 6 + "f4", "fewer paths"),
        ("RaggedTensorToTensor", [-1, [1, 2], 0, [0, 3]], SPLITS, "i4", "rise from 0 to 2"),
        ("RaggedTensorToTensor", [[1 << 30] * 2, [1, 2], 0, [0, 2]], SPLITS, "i4", "limit"),
        ("RaggedTensorToTensor", [-1, [1, 2], [0, 0], [0, 2]], SPLITS, "i4", "does not fit a row"),
        ("SentencepieceDetokenizeOp", [UNIGRAM, [99], [0, 1], False, False, False], {}, "O", "not in the vocabulary"),
        ("RaggedGather", [[0, 2], [1, 2], [1]], {}, "i4 i4", "outside the 1 rows"),
        ("RaggedRange", [0, 3, 0], {}, "i8 i4", "no end"),
        ("RaggedRange", [0, 1 << 30, 1], {}, "i8 i4", "limit"),
        ("DenseBincount", [[-1], 2, [1]], {}, "i4", "negative"),
        ("StringLower", [[1]], {}, "O", "must be string"),
        ("StringLower", [["a"]], {"encoding": "latin-1"}, "O", "'encoding' is 'latin-1'"),
        ("StringJoin", [["a" * 40_000]] * 2, {}, "O", "limit `tensor_bytes`"),
        ("StringNGrams", [["a"], [0, 1]], {"ngram_widths": [1 << 30], **N_GRAMS}, "O i4", "limit `tensor_bytes`"),
        ("StringToNumber", [["1_0"]], {}, "f4", "not a decimal number"),
        ("StringToNumber", [["3000000000"]], {}, "i4", "not a decimal number"),
        ("UnicodeDecode", [[b"\xff"]], {"input_encoding": "UTF-8", "errors": "strict"}, "i8 i4", "not UTF-8"),
        ("UnicodeDecode", [["a"]], {"input_encoding": "UTF-16"}, "i8 i4", "must be UTF-8"),
        ("RegexReplace", [["a" * 300], "a", "b" * 300], {}, "O", "limit `tensor_bytes`"),
        ("RegexReplace", [["a"], r"(a)\1", ""], {}, "O", "is not valid"),
        ("RegexReplace", [["a"], "a", r"\1"], {}, "O", "a group's number"),
        ("RegexSplitWithOffsets", [["a"], "(b*)", ""], {}, "O i8 i8 i8", "matches an empty string"),
        ("LookupTableSizeV2", [Table(longs([1, 1]), longs([1, 2]))], {}, "i8", "two different values"),
        ("LookupTableSizeV2", [UNIGRAM], {}, "i8", "not the handle of a hash table"),
        ("ParseExampleV2", [[b"\n\x05"], *KEYS, [0.0, 0.0], longs(0)], EXAMPLE_OPTIONS, PARSED, "not an Example"),
        ("ParseExampleV2", [[b""], *KEYS, np.zeros(0, "f4"), longs(0)], EXAMPLE_OPTIONS, PARSED, "has no default"),
        ("ParseExampleV2", [[example(d=[1, 2])], *KEYS, [0.0, 0.0], longs(0)], EXAMPLE_OPTIONS, PARSED, "type float32"),
        ("ParseExampleV2", [[example(v=[1])], *KEYS, [0.0, 0.0], longs(0)], EXAMPLE_OPTIONS, PARSED, "do not fill"),
        ("SentencepieceTokenizeOp", [UNIGRAM, ["a"], -1, 0.1, False, False, False], {}, "i4 i8", "random split"),
        ("SentencepieceIdToStringOp", [UNIGRAM, [99]], {}, "O", "not in the vocabulary"),
        ("TFText>FastWordpieceDetokenize", [[-1], [0, 1], Blob("wordpiece")], {}, "O", "not in the vocabulary"),
        ("FastWordpieceTokenizeWithOffsets", [["a"], np.full(9, 255, "u1")], {}, "O i8 i8 i8 i8", "not a sound model"),
    ],
)
def test_bad_nodes_and_data_are_refused(name, inputs, options, dtypes, message, recorded):
    model, arrays = build(name, inputs, options, list(map(np.dtype, dtypes.split())), recorded)
    with pytest.raises(OpError, match=message):
        oracle.run(model, *arrays, limits=Limits(tensor_bytes=1 << 16))


def test_a_cycle_in_a_tokenizers_links_is_refused(recorded):
    blob = recorded["wordpiece"].copy()
    root = blob[:4].view("<u4")[0]
    pointer = root + struct.unpack_from("<H", blob, root - struct.unpack_from("<i", blob, root)[0] + 6)[0]
    links = blob[pointer + struct.unpack_from("<I", blob, pointer)[0] :][:12].view("<u4")
    links[1:] = 0  # the root falls back to itself
    model, arrays = build("FastWordpieceTokenizeWithOffsets", [["x"], blob], {}, [object] + ["i8"] * 4, {})
    with pytest.raises(OpError, match="more pieces than there are bytes"):
        oracle.run(model, *arrays)


def test_a_cycle_in_a_trie_is_refused():
    trie = padded_zeros(128, "u4")
    trie[ord("a")] = ord("a") << 10 | ord("a")  # it is its own child
    with pytest.raises(ValueError, match="a key of more than 4096 bytes"):
        tries.match_longest(trie, 0, *joined([b"a" * 5000]), padded_zeros(5000, "i8"))


@pytest.mark.parametrize(
    "key", ["FastWordpieceTokenizeWithOffsets-1", "FastBertNormalize-1", "TFText>FastSentencepieceTokenize-0"]
)
def test_a_damaged_tokenizer_runs_or_is_refused(key, recorded):
    (name, inputs, options), rng, refused = CASES[key], np.random.default_rng(0), 0
    dtypes = [array.dtype for place, array in recorded.items() if place.startswith(f"{key}/")]
    (blob,) = (each.name for each in inputs if isinstance(each, Blob))
    for _ in range(20):
        damaged = recorded[blob].copy()
        damaged[rng.integers(100, damaged.size, damaged.size // 20)] = rng.integers(256)
        model, arrays = build(name, inputs, options, dtypes, {blob: damaged})
        try:
            oracle.run(model, *arrays)
        except OpError as error:
            assert "sound" in str(error)
            refused += 1
    assert refused
