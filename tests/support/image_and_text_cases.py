"""Single image, decoding, ragged and text ops. Run this with tensorflow-text, Pillow and sentencepiece to record."""

import io
import itertools
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

RECORDED = Path(__file__).parents[1] / "data" / "tensorflow" / "images_and_text.npz"
CASES = {}
_rng = np.random.RandomState(0)


class Blob(NamedTuple):
    """A tokenizer's model, which is recorded with the results."""

    name: str


class Table(NamedTuple):
    keys: np.ndarray
    values: np.ndarray


class Sentencepiece(NamedTuple):
    model: Blob


def operand(value):
    """Python's integers become int32, its floats float32, and text UTF-8."""
    if isinstance(value, Blob | Table | Sentencepiece):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    array = np.array(value, object)
    if array.size and isinstance(array.flat[0], str | bytes):
        array.flat = [each.encode() if isinstance(each, str) else each for each in array.flat]
        return array
    array = np.array(value)
    return array.astype({"i": "i4", "f": "f4", "b": bool}[array.dtype.kind])


def case(names, *inputs, **attributes):
    for name in names.split():
        number = sum(key.startswith(f"{name}-") for key in CASES)
        CASES[f"{name}-{number}"] = name, list(map(operand, inputs)), attributes


def floats(*shape):
    return _rng.rand(*shape).astype("f4")


def longs(values):
    return np.array(values, "i8")


BOTH, NO_STRINGS = (False, True), np.zeros(0, object)

# Colours
PIXELS = np.concatenate([floats(13, 3) * 1.4 - 0.2, np.float32([[0, 0, 0], [1, 1, 1], [1, 0, 1], [0.5, 0.5, 0]])])[None]
case("RGBToHSV HSVToRGB", PIXELS)
for _amount in (0.0, 0.8, 1.7):
    case("AdjustHue AdjustSaturation", np.abs(PIXELS), _amount)
case("AdjustHue", PIXELS, -0.3)
case("AdjustContrastv2", floats(2, 3, 4, 2), 1.5)

# Resampling
IMAGES, DEEP = floats(2, 5, 4, 3), floats(1, 3, 2, 19)
BOXES = np.float32([[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.2], [-0.3, 0.2, 0.6, 1.4]])
for _method in ("bilinear", "nearest"):
    case("CropAndResize", IMAGES, BOXES, [1, 0, 1], [3, 18], method=_method, extrapolation_value=-1.0)
case("CropAndResize", DEEP, BOXES, [0, 0, 0], [1, 2], extrapolation_value=np.nan)
case("CropAndResize", IMAGES, BOXES[:0], np.zeros(0, "i4"), [2, 2])
TRANSFORMS = np.float32([[1.3, -0.7, -9.2, 0.9, 2.1, -6.4, 0.01, 0.02], [1, 0, 0.3, 0, 1, -0.6, -0.25, 0]])
for _kind, _mode in itertools.product(("NEAREST", "BILINEAR"), ("CONSTANT", "NEAREST", "REFLECT", "WRAP")):
    case("ImageProjectiveTransformV3", IMAGES, TRANSFORMS, [2, 18], 7.0, interpolation=_kind, fill_mode=_mode)
case("ImageProjectiveTransformV2", (IMAGES * 255).astype("u1"), TRANSFORMS[1:], [4, 3], interpolation="BILINEAR")
for _size in ([7, 3], [2, 9]):
    for _flags in ({}, {"align_corners": True}):
        case("ResizeBicubic ResizeArea", IMAGES[:1], _size, **_flags)
    case("ResizeBicubic", IMAGES[:1], _size, half_pixel_centers=True)
case("ResizeBicubic ResizeArea", DEEP, [2, 3])
for _kind in ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"):
    case("ScaleAndTranslate", floats(1, 12, 4, 1), [5, 7], [0.4, 1.5], [0.3, 1.0], kernel_type=_kind)
case("ScaleAndTranslate", floats(1, 12, 4, 1), [4, 2], [1 / 3, 0.5], [0.0, 0.0], antialias=False)

# Decoding
for _shared, _pad in itertools.product(BOTH, BOTH):
    _boxes = floats(2, 20, 1 if _shared else 3, 4) * 1.4 - 0.2
    case("CombinedNonMaxSuppression", _boxes, floats(2, 20, 3), 3, 11, 0.2, 0.3, pad_per_class=_pad, clip_boxes=_shared)
case("CombinedNonMaxSuppression", floats(1, 30, 1, 4), floats(1, 30, 2), 20, 5, 0.1, -1.0)
case("CombinedNonMaxSuppression", floats(1, 3, 1, 4), floats(1, 3, 2), 2, 2, 0.5, 1.0)
LOGITS = floats(14, 4, 4) * 3
for _merge in BOTH:
    case("CTCGreedyDecoder", LOGITS, [14, 0, 5, 1], merge_repeated=_merge, blank_index=1 if _merge else -1)
    for _width in (2, 3, 5, 30):
        case("CTCBeamSearchDecoder", LOGITS, [14, 9, 5, 1], beam_width=_width, top_paths=2, merge_repeated=_merge)
case("CTCBeamSearchDecoder", LOGITS, [3, 0, 0, 14], beam_width=1, top_paths=1)

# Ragged tensors and counts
OUTER, INNER, VALUES = longs([0, 2, 2, 3]), longs([0, 1, 4, 5]), floats(5, 2)
for _shape in (-1, [2, 3, 2, -1], [4, -1, 4, 2]):
    case(
        "RaggedTensorToTensor", longs(_shape), VALUES, [8.0, 9.0], OUTER, INNER, row_partition_types=["ROW_SPLITS"] * 2
    )
    _kinds, _ids = ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"], (longs([0, 0, 2]), longs([0, 1, 1, 1, 2]))
    case("RaggedTensorToTensor", longs(_shape), VALUES, 7.0, longs(4), *_ids, row_partition_types=_kinds)
case("RaggedTensorToTensor", [-1, 2], NO_STRINGS, "", [0, 0], row_partition_types=["ROW_SPLITS"])
case("RaggedTensorToSparse", OUTER, INNER, VALUES)
case("RaggedTensorToSparse", [0, 0, 2], ["a", "b"])
case("RaggedGather", OUTER, INNER, VALUES, [2, 0, 1, 0], OUTPUT_RAGGED_RANK=2)
case("RaggedGather", INNER, list("abcde"), [[2, 0], [1, 1]], OUTPUT_RAGGED_RANK=2)
case("RaggedRange", [0, 5, 8], [3, 3, 1], [2, 1, -3])
case("RaggedRange", 0.5, [2.0, 1.0], 0.25, Tsplits=np.dtype("i4"))
NUMBERS, NO_WEIGHTS = _rng.randint(0, 6, (3, 5)).astype("i4"), np.zeros(0, "i8")
case("Bincount DenseBincount", NUMBERS, 5, floats(3, 5))
for _binary in BOTH:
    case("DenseBincount", NUMBERS[0], 7, NO_WEIGHTS, binary_output=_binary)
    case("RaggedBincount", INNER, NUMBERS[1], 4, NO_WEIGHTS, binary_output=_binary)
case("SparseBincount", longs([[0, 1], [2, 0], [2, 3]]), [1, 3, 3], longs([4, 5]), 4, floats(3))
case("SparseBincount", longs([[0], [2], [3]]), [1, 9, 1], longs([5]), 3, NO_WEIGHTS)

# Strings
LINES = ["The  CAT, sat.\t", "", " ", " Größe ΟΔΟΣ İ ǅ", "a,b,,c,", "unaffable 中文\u3000cats!", "ﬁ\xad①e\u0301", "a\0"]
NO_ZEROS = LINES[:-1]  # some of TensorFlow's ops drop all that follows a zero byte
BROKEN = [b"a\xffB", b"\xe2\x82 \xf0\x9f\x98", b"\xed\xa0\x80\xc0\x80"]
case("StringLower StringUpper StringStrip StringLength", LINES + BROKEN)
case("StringLower StringUpper", NO_ZEROS + BROKEN, encoding="utf-8")
case("StringLength", [LINES], unit="UTF8_CHAR")
for _separator, _most in itertools.product(("", ",", "at"), (-1, 0, 1, 3)):
    case("StringSplitV2", LINES, _separator, maxsplit=_most)
for _marks, _skip in itertools.product(("", ",", " ,"), BOTH):
    case("StringSplit", LINES[:5], _marks, skip_empty=_skip)
case("StringSplit StringSplitV2", NO_STRINGS, " ")
GRID = operand(list("abcdefghijkl")).reshape(2, 3, 2)
case("StringJoin", GRID, "-", GRID[::-1], separator=" ")
for _axes in (-1, [0, 2], [2, 0], np.zeros(0, "i4")):
    case("ReduceJoin", GRID, _axes, separator=",", keep_dims=np.size(_axes) == 2)
for _widths, _pads, _short in (([1, 2], 0, False), ([3], -1, False), ([4, 2], 1, False), ([6], 1, True), ([], 0, True)):
    _options = {"separator": "|", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": _short}
    case("StringNGrams", list("abcdef"), longs([0, 1, 1, 6]), ngram_widths=_widths, pad_width=_pads, **_options)
case("StringToHashBucketFast", [_rng.bytes(size) for size in (*range(6), 3, 9, 20, 40, 70)], num_buckets=1 << 40)
case("AsString", longs([0, -12, 1 << 40]))
case("AsString", [5, -12], width=4, fill="0")
case("StringToNumber", ["1.5", " -2e3 ", ".5", "inf", "1e60"])
case("StringToNumber", ["12", "-7"], out_type=np.dtype("i8"))
for _errors in ("replace", "ignore"):
    _options = {"errors": _errors, "replacement_char": 63}
    case(
        "UnicodeDecodeWithOffsets", LINES + BROKEN, input_encoding="UTF-8", replace_control_characters=True, **_options
    )
    case(
        "UnicodeEncode", [97, 0x1F600, 0xD800, -1, 0xFFFF, 0x110000], [0, 2, 2, 6], output_encoding="UTF-8", **_options
    )
case("UnicodeDecode", [LINES], input_encoding="UTF-8", errors="strict")
case("UnicodeEncode", [97, 0x1F600], [0, 2], output_encoding="UTF-16-BE")
case("CaseFoldUTF8", LINES + BROKEN)
for _form in ("NFD", "nfkc"):
    case("NormalizeUTF8", LINES + BROKEN, normalization_form=_form)

# Regular expressions
for _pattern, _rewrite in ((r"(\pL)(x)?\b", r"<\1\2\\\0>"), ("a*", "-"), ("^.|$", "_"), ("[[:punct:]]", "")):
    case("StaticRegexReplace", LINES + BROKEN, pattern=_pattern, rewrite=_rewrite)
    case("RegexReplace", LINES, _pattern, _rewrite, replace_global=False)
case("StaticRegexFullMatch", LINES, pattern="a.*|")
case("RegexFullMatch", LINES, r"\s*")
case("RegexSplitWithOffsets", NO_ZEROS, r"(\s+|\pP|^a)", r"\pP")
case("RegexSplitWithOffsets", NO_ZEROS, "(,|a)t?", "")

# Tables
case("LookupTableFindV2", Table(operand(["a", "b", "a"]), operand([1.5, 2.5, 1.5])), [["b", "c"]], -1.0)
case("LookupTableFindV2", Table(longs([4, 2]), operand(["x", "y"])), longs([2, 3]), "?")
case("LookupTableSizeV2", Table(longs([4, 2, 4]), longs([1, 2, 1])))


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def example(**features):
    """Integers must be below 128."""

    def feature(values):
        if values and isinstance(values[0], bytes):
            return field(1, b"".join(field(1, each) for each in values))
        if values and isinstance(values[0], float):
            return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
        return field(3, b"".join(bytes([8, each]) for each in values)) if values else b""

    return field(
        1, b"".join(field(1, field(1, key.encode()) + field(2, feature(each))) for key, each in features.items())
    )


EXAMPLES = [
    example(s=[3, 4], d=[1.5, 2.5], v=[1, 2, 3, 4], r=[b"x", b""]),
    b"",
    example(s=[], r=[b"y"], v=[5, 6], other=[1]) + example(d=[0.5, 0.25], r=[b"z"]),
]
EXAMPLE_OPTIONS = {
    "num_sparse": 1,
    "sparse_types": [np.dtype("i8")],
    "dense_shapes": [(2,), (-1, 2)],
    "ragged_value_types": [np.dtype(object)],
    "ragged_split_types": [np.dtype("i4")],
}
for _records in (EXAMPLES, EXAMPLES[0], EXAMPLES[1], NO_STRINGS):
    case("ParseExampleV2", _records, NO_STRINGS, ["s"], ["d", "v"], ["r"], [7.0, 8.0], longs(9), **EXAMPLE_OPTIONS)

# Tokenizers
VOCABULARY = ["[UNK]", "un", "##aff", "##able", "##a", "cat", "##s", "s", "##at", "The", ",", "中", "##文", "a", "#"]
WORDS = ["unaffable", "unaffa", "unafx", "cats", "", "中文", "xs", "##s", "##", "#", "catssssssssss", "sat", b"a\xff"]
TEXTS = [*LINES, *BROKEN, "the cats sat on a mat", "a##s ## unafx,catssssssssss. a"]
case("TFText>WhitespaceTokenizeWithOffsetsV2", TEXTS, Blob("spaces"))
for _unknown, _split in itertools.product(BOTH, BOTH):
    case(
        "WordpieceTokenizeWithOffsets",
        WORDS,
        Table(operand(VOCABULARY), np.arange(len(VOCABULARY), dtype="i8")),
        suffix_indicator="##",
        max_bytes_per_word=10,
        max_chars_per_token=3 * _split,
        use_unknown_token=_unknown,
        unknown_token="[UNK]",
        split_unknown_characters=_split,
        output_row_partition_type="row_splits" if _unknown else "row_lengths",
    )
case("FastWordpieceTokenizeWithOffsets", WORDS, Blob("wordpiece"))
case("FastWordpieceTokenizeWithOffsets", TEXTS, Blob("wordpiece_of_text"))
case("TFText>FastWordpieceDetokenize", [1, 2, 3, 5, 6, 0, 4, 5], longs([0, 6, 6, 8]), Blob("wordpiece"))
for _offsets in BOTH:
    case("FastBertNormalize", TEXTS, Blob("normalizer"), get_offsets=_offsets)
UNIGRAM, IDS = Sentencepiece(Blob("unigram")), ([1, 5, 9, 0, 3, 12, 2], longs([0, 4, 4, 7]))
for _flags in ((False, False, False), (True, True, False), (True, False, True)):
    case("SentencepieceTokenizeOp SentencepieceTokenizeWithOffsetsOp", UNIGRAM, TEXTS, 0, 1.0, *_flags)
    case("TFText>FastSentencepieceTokenize", Blob("encoder"), TEXTS, 0, 1.0, *_flags)
    case("SentencepieceDetokenizeOp", UNIGRAM, *IDS, *_flags)
case("SentencepieceTokenizeOp", UNIGRAM, TEXTS, 1, 1.0, True, True, False, out_type=np.dtype(object))
case("SentencepieceTokenizeOp", UNIGRAM, ["the cat", "sat"], 2, 1.0, False, True, False, return_nbest=True)
case("SentencepieceDetokenizeOp", UNIGRAM, ["▁the", "▁", "x"], [0, 3], False, False, False)
case("SentencepieceIdToStringOp", UNIGRAM, IDS[0])
case("SentencepieceStringToIdOp", UNIGRAM, ["▁the", "none", "</s>"])
case("SentencepieceVocabSizeOp", UNIGRAM)
case("TFText>FastSentencepieceDetokenize", Blob("decoder"), IDS[0], [0, 4, 4, 7])


# More forms of suppression. On a grid, some overlaps equal the limit and some scores tie.
SEARCH = np.round(floats(30, 4) * 3), np.round(floats(30) * 9) / 9, 20, 0.5
case("NonMaxSuppressionV2", *SEARCH)
case("NonMaxSuppressionV3", *SEARCH, 0.4)
case("NonMaxSuppressionWithOverlaps", floats(30, 30) ** 4, *SEARCH[1:], 0.4)
for _pad in BOTH:
    case("NonMaxSuppressionV4", *SEARCH, 0.6, pad_to_max_output_size=_pad)
    case("NonMaxSuppressionV5", SEARCH[0], floats(30), 20, 0.1, 0.5, 0.3 * _pad, pad_to_max_output_size=_pad)

# Dilation and picture files
case("Dilation2D", IMAGES, floats(3, 2, 3), strides=[1, 2, 1, 1], rates=[1, 1, 3, 1], padding="SAME")
case("Dilation2D", IMAGES, floats(2, 2, 3), strides=[1, 1, 2, 1], rates=[1, 2, 1, 1], padding="VALID")
case("ResizeArea", IMAGES[:1, :1], [3, 2], align_corners=True)
for _channels in (0, 1, 3):
    case("DecodeJpeg", Blob("jpeg"), channels=_channels, dct_method="INTEGER_ACCURATE")
    case("DecodePng", Blob("png"), channels=_channels)
case("DecodePng", Blob("palette"), dtype=np.dtype("u2"))
case("DecodeImage", Blob("png"), channels=3, dtype=np.dtype("f4"))

# Sparse features
PLACES = longs([[2, 1], [0, 2], [2, 0]])
case("SparseReshape", PLACES, longs([4, 3]), longs([2, -1, 2]))
case("SparseReshape", PLACES[:0], longs([4, 0]), longs([0]))
case("SparseFillEmptyRows", PLACES, list("abc"), longs([4, 3]), "-")
case("SparseFillEmptyRows", PLACES[:0], floats(0), longs([2, 3]), 1.0)
for _fold in ("Sum", "Mean", "SqrtN"):
    case(f"SparseSegment{_fold}", VALUES, [4, 0, 0, 2], [0, 0, 0, 2])
    case(f"SparseSegment{_fold}WithNumSegments", VALUES[:, 0], longs([4, 0, 1]), [1, 1, 2], 4)
_options = {"Nsparse": 1, "Ndense": 2, "sparse_types": [np.dtype("i8")], "dense_shapes": [(2,), (-1, 2)]}
case("ParseExample", EXAMPLES, NO_STRINGS, "s", "d", "v", [7.0, 8.0], longs(9), **_options)

# Cutting, joining and converting
for _most in (0, 3):
    _segments = longs(range(5)), longs(range(6)), longs([0, 4, 4, 5]), longs([0, 2, 2, 6])
    case("TFText>RoundRobinTrim TFText>RoundRobinGenerateMasks", _most, *_segments, N=2)
for _inputs in ([GRID], [list("abcde"), OUTER, INNER]):
    case("TFText>NgramsStringJoin", *_inputs, width=2, axis=-1, string_separator="+")
case("UnsortedSegmentJoin", [["", "a"], ["b", "c"], ["d", ""]], [2, 0, 2], 4, separator="-")
case("TFText>ByteSplitWithOffsets", LINES[:4])
case("Substr", ["abcö", "中文a"], -3, 2, unit="UTF8_CHAR")
case("Substr", ["abcö", "中文a"], [[1], [5]], [[-1], [2]])
case("StringToHashBucketStrong", LINES + ["8 bytes."], num_buckets=1 << 40, key=[-3, 1 << 40])
case("CaseFoldUTF8", ["\u0345\u0301"])
case("AsString", [True, False])
for _options in ({}, {"scientific": True, "precision": 2}, {"shortest": True, "width": 8, "fill": "0"}):
    case("AsString", [0.1, -1e20, np.inf], **_options)
for _flag in BOTH:
    case("EncodeBase64", LINES + BROKEN, pad=_flag)
    case("DecodeRaw", [[b"abcd"], [b"\0\1\2\xff"]], out_type=np.dtype("i2"), little_endian=_flag)
case("DecodeBase64", ["", "YQ", "YQ==", "YWI-_w"])

# Glimpses. On a grid of halves, some corners are whole and some round towards zero from either side.
for _centred, _normalized in itertools.product(BOTH, BOTH):
    _offsets = np.float32([[0, 0], [0.5, -0.5], [-1, 1], [0.3, 0.8], [2.5, -1.5], [-9, 1e6]])
    _options = {"centered": _centred, "normalized": _normalized, "noise": "zero", "uniform_noise": False}
    case("ExtractGlimpse ExtractGlimpseV2", floats(6, 5, 4, 2), [3, 2], _offsets, **_options)
case("ExtractGlimpseV2", IMAGES, [9, 7], floats(2, 2) / 4, noise="zero", uniform_noise=False)
case("ExtractGlimpseV2", IMAGES, [2, 2], floats(2, 2) / 4, uniform_noise=False)

# Where rounding could lead astray
case("DecodePng", Blob("srgb"), channels=1)
case("DecodePng", Blob("gamma"), channels=1)
case("RaggedRange", longs([(1 << 60) + 1, 7]), longs([(1 << 60) + 6, -(1 << 60) + 6]), longs([2, -(1 << 59)]))
for _exclusive, _reverse in itertools.product(BOTH, BOTH):
    _logs = [[-np.inf, -np.inf, 1.0, 200.0], [0.5, 2.0, -np.inf, 1.5]]
    case("CumulativeLogsumexp", _logs, int(_exclusive != _reverse), exclusive=_exclusive, reverse=_reverse)
_scores = floats(2, 300, 3) * np.float32([0.1, 1, 0.3])  # classes fill long before their boxes run out
case("CombinedNonMaxSuppression", floats(2, 300, 1, 4), _scores, 4, 11, 0.4, 0.05)


def stored(array):
    """NumPy's own strings drop trailing zeros, so each gets a mark at its end."""
    return (
        np.array([each + b"." for each in array.flat], bytes).reshape(array.shape) if array.dtype == object else array
    )


def restored(array):
    return (
        np.array([each[:-1] for each in array.flat], object).reshape(array.shape) if array.dtype.kind == "S" else array
    )


def small_normalizer(rules):
    """TensorFlow Text's own model takes 115 KB. In this trie, each node has a block of 256 units for its children."""
    import flatbuffers

    units, blocks, pool = np.full(1 << 13, 1 << 31, "u4"), {b"": 256}, b" "
    units[0] = 256 << 10
    for old, new in ((old.encode(), new.encode()) for old, new in rules.items()):
        for end in range(1, len(old) + 1):
            node, block = blocks[old[: end - 1]] ^ old[end - 1], blocks.setdefault(old[:end], 256 * (len(blocks) + 1))
            units[node] = (node ^ block) << 10 | (end == len(old)) << 8 | old[end - 1]
        units[block], pool = 3 << 30 | len(pool) << 6 | len(new), pool + new
    builder = flatbuffers.Builder()
    trie, strings = builder.CreateNumpyVector(units), builder.CreateByteVector(pool)
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(1, trie, 0)
    builder.PrependInt32Slot(2, 1 << 30 | 1, 0)
    builder.PrependUOffsetTRelativeSlot(3, strings, 0)
    builder.Finish(builder.EndObject())
    return np.array(builder.Output(), "u1")


def picture(mode, kind, *chunk):
    from PIL import Image, PngImagePlugin

    file, chunks = io.BytesIO(), PngImagePlugin.PngInfo()
    if chunk:
        chunks.add(*chunk)
    image = Image.fromarray(np.random.RandomState(0).randint(0, 256, (3, 5, 4), "u1"))
    image.convert(mode).save(file, kind, pnginfo=chunks)
    return operand(file.getvalue())


def make_blobs():
    import sentencepiece
    import tensorflow_text as text

    lines = ["the cat sat on the mat", "a cat and the rat sat", "the size of the cats", "that is the unaffable cat"]
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.write("54\t74\nFB01\t66 69\nAD\t\n65 301\t65\n")  # the usual rules take 240 KB
        rules.flush()
        options = {"vocab_size": 28, "hard_vocab_limit": False, "normalization_rule_tsv": rules.name}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **options)
    fast = text.FastSentencepieceTokenizer(model.getvalue())
    options = {"max_bytes_per_word": 10, "support_detokenization": True}
    return {
        "jpeg": picture("RGB", "JPEG"),
        "png": picture("RGBA", "PNG"),
        "palette": picture("P", "PNG"),
        "srgb": picture("RGB", "PNG", b"sRGB", b"\0"),
        "gamma": picture("P", "PNG", b"gAMA", struct.pack(">I", 70_000)),
        "spaces": operand(text.WhitespaceTokenizer()._config),
        "wordpiece": np.array(text.FastWordpieceTokenizer(VOCABULARY, no_pretokenization=True, **options)._model),
        "wordpiece_of_text": np.array(text.FastWordpieceTokenizer(VOCABULARY, **options)._model),
        "normalizer": small_normalizer({"T": "t", "ö": "o", "ß": "ss", "\xad": "", "中": " 中 "}),
        "unigram": operand(model.getvalue()),
        "encoder": np.array(fast._converted_model),
        "decoder": np.array(fast._converted_model_detokenizer),
    }


def run_tensorflow(name, inputs, attributes, blobs):
    import tensorflow as tf
    from tensorflow.python.framework import op_def_library, op_def_registry

    def tensor(value):
        if isinstance(value, Table):
            table = tf.compat.v1.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(*value), value.values.flat[0]
            )
            session.run(table.initializer)
            return table.resource_handle
        if isinstance(value, Sentencepiece):
            defaults = dict.fromkeys(("container", "shared_name", "use_node_name_sharing"))
            return op_def_library.apply_op("SentencepieceOp", model=blobs[value.model.name].item(), **defaults)
        array = blobs[value.name] if isinstance(value, Blob) else value
        return tf.constant(array, array.dtype, array.shape)

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        definition = op_def_registry.get(name)
        rest, parameters = list(map(tensor, inputs)), definition.input_arg
        inferred = {key for each in parameters for key in (each.type_attr, each.number_attr, each.type_list_attr)}
        keywords = {each.name: attributes.get(each.name) for each in definition.attr if each.name not in inferred}
        if "dense_shapes" in keywords:
            keywords["dense_shapes"] = [[None if n < 0 else n for n in shape] for shape in keywords["dense_shapes"]]
        for each in parameters:
            is_list = each.number_attr or each.type_list_attr
            count = attributes.get(each.number_attr or "Ndense", len(inputs) - len(parameters) + 1)
            keywords[each.name] = [rest.pop(0) for _ in range(count)] if is_list else rest.pop(0)
        outputs = session.run(tf.nest.flatten(op_def_library.apply_op(name, **keywords)))
    return [np.asarray(each, object if isinstance(each, bytes) else None) for each in outputs]


def record():
    blobs = make_blobs()
    results = dict(blobs)
    for key, each in CASES.items():
        results |= {f"{key}/{at}": array for at, array in enumerate(run_tensorflow(*each, blobs))}
    np.savez_compressed(RECORDED, **{key: stored(array) for key, array in results.items()})


if __name__ == "__main__":
    record()
