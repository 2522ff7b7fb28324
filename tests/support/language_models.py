"""A tiny language model with a cache, the same in NumPy without one, tokenizers for it, and writers of bundles."""

import functools
import io
import json
import struct
import zipfile
import zlib

import flatbuffers
import numpy as np

from litejit.models import ModelBuilder, Spec
from litejit.schema import protobuf

VOCABULARY, DEPTH, CONTEXT = 264, 16, 48
START, END, USER, MODEL = range(256, 260)
SPECIAL = ["<s>", "<end>", "<user>", "<model>"]
AFFIXES = {1: ("<user>", "<end>"), 2: ("<model>", "<end>")}


def random_weights(seed=0):
    rng = np.random.default_rng(seed)
    shapes = {"token": (VOCABULARY, DEPTH), "place": (CONTEXT, DEPTH), "out": (VOCABULARY, DEPTH)}
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    weights |= {name: rng.standard_normal((DEPTH, DEPTH), np.float32) / 4 for name in "qkv"}
    weights["next"] = np.full((VOCABULARY, VOCABULARY), -1e3, np.float32)
    weights["next"][:, ord("a") : ord("z") + 1] = 0
    return weights


def scripted(*chains):
    """Each token of a chain follows the one before it, and END follows any other."""
    weights = random_weights()
    weights["out"][:], weights["next"][:], weights["next"][:, END] = 0, 0, 1
    for chain in chains:
        weights["next"][chain[:-1], chain[1:]] = 2
    return weights


def logits_of(weights, tokens):
    x = (weights["token"][tokens] + weights["place"][: len(tokens)]).astype(np.float64)
    shares = np.exp(x @ weights["k"].T @ (weights["q"] @ x[-1]))
    return weights["out"] @ (shares / shares.sum() @ x @ weights["v"].T) + weights["next"][tokens[-1]]


def greedy(weights, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_of(weights, tokens).argmax()))
    return tokens[len(prompt) :]


def language_model(weights, prefills=(8,), mask="float", cache="kv_cache_{}_0", embedded=False, extra=None):
    main = ModelBuilder()
    for at, (key, length) in enumerate([*((f"prefill_{each}", each) for each in prefills), ("decode", 1)]):
        graph, row, scores = main.subgraph() if at else main, Spec([length, DEPTH]), Spec([length, CONTEXT])
        specs = {"tokens": Spec([1, length], np.int32), "input_pos": Spec([length], np.int32)}
        specs |= {cache.format(side): Spec([1, CONTEXT, 1, DEPTH]) for side in "kv"}
        specs |= {"mask": Spec([1, 1, length, CONTEXT], bool if mask == "bool" else np.float32)} if mask else {}
        specs |= ({"embeddings": Spec([1, length, DEPTH])} if embedded else {}) | (extra or {})
        inputs, outputs = {name: graph.input(spec) for name, spec in specs.items()}, {}

        def shaped(tensor, *shape, dtype=np.float32, graph=graph):
            return graph.op("RESHAPE", [tensor, np.int32(shape)], Spec(shape, dtype))

        tokens, positions = shaped(inputs["tokens"], length, dtype=np.int32), inputs["input_pos"]
        x = (
            shaped(inputs["embeddings"], *row.shape)
            if embedded
            else graph.op("GATHER", [weights["token"], tokens], row)
        )
        x = graph.op("ADD", [x, graph.op("GATHER", [weights["place"], positions], row)], row)
        corners = np.int32([[0, first, 0, 0] for first in range(CONTEXT)])
        corner = graph.op("GATHER", [corners, positions], Spec([length, 4], np.int32))
        corner = graph.op("SLICE", [shaped(corner, 4 * length, dtype=np.int32), [0], [4]], Spec([4], np.int32))
        for side in "kv":
            name, new = cache.format(side), graph.op("FULLY_CONNECTED", [x, weights[side], None], row)
            update = [inputs[name], shaped(new, 1, length, 1, DEPTH), corner]
            outputs[name] = graph.op("DYNAMIC_UPDATE_SLICE", update, specs[name])
        if key == "decode":
            keys, values = (shaped(each, CONTEXT, DEPTH) for each in outputs.values())
            query = graph.op("FULLY_CONNECTED", [x, weights["q"], None], row)
            if not mask:
                closed = graph.op("GATHER", [np.triu(np.full((CONTEXT,) * 2, -np.inf, "f"), 1), positions], scores)
            elif mask == "bool":
                is_open = shaped(inputs["mask"], 1, CONTEXT, dtype=bool)
                closed = graph.op("SELECT_V2", [is_open, np.float32(0), np.float32(-np.inf)], scores)
            else:
                closed = shaped(inputs["mask"], 1, CONTEXT)
            shares = graph.op("ADD", [graph.op("BATCH_MATMUL", [query, keys], scores, {"adj_y": True}), closed], scores)
            attended = graph.op("BATCH_MATMUL", [graph.op("SOFTMAX", [shares], scores), values], row)
            logits = graph.op("FULLY_CONNECTED", [attended, weights["out"], None], every := Spec([1, VOCABULARY]))
            logits = graph.op("ADD", [logits, graph.op("GATHER", [weights["next"], tokens], every)], every)
            outputs["logits"] = shaped(logits, 1, 1, VOCABULARY)
        graph.output(*outputs.values())
        graph.signature(key, inputs, outputs)
    return main.build()


def tokenizer_json():
    """Token n is the byte n. A start token goes before a text."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = iter(range(256, 512))
    vocabulary = {chr(byte if byte in shown else next(moved)): byte for byte in range(256)}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    single = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    post = {"single": single, "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}]}
    post["special_tokens"] = {"<s>": {"id": "<s>", "ids": [START], "tokens": ["<s>"]}}
    document = {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [{"id": START + at, "content": name, **flags} for at, name in enumerate(SPECIAL)],
        "pre_tokenizer": level,
        "post_processor": {"type": "TemplateProcessing", **post},
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    return json.dumps(document).encode()


@functools.cache
def sentencepiece_model():
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the cat sat on the mat", "a dog ran to the door Ġ Ã ©"] * 8),
        model_writer=(file := io.BytesIO()),
        model_type="bpe",
        vocab_size=48,
        character_coverage=1,
        user_defined_symbols=SPECIAL[1:],
        minloglevel=2,
        num_threads=1,
    )
    return file.getvalue()


def proto(*fields):
    """Of pairs of a number and a value."""
    out = b""
    for number, value in fields:
        if isinstance(value, int):
            out += protobuf.integer_field(number, value)
        elif isinstance(value, float):
            out += protobuf.fixed32_field(number, struct.pack("<f", value))
        else:
            out += protobuf.sized_field(number, value.encode() if isinstance(value, str) else value)
    return out


def llm_metadata(*more, stops=("<end>",)):
    affixes = proto(*((role, proto((1, prefix), (2, suffix))) for role, (prefix, suffix) in AFFIXES.items()))
    return proto((1, proto((1, proto((1, START))))), *((2, proto((2, each))) for each in stops), (3, affixes), *more)


def packed_tokenizer(content=None):
    content = content or tokenizer_json()
    return len(content).to_bytes(8, "little") + zlib.compress(content)


def litertlm(sections, version=1, moved=None):
    """Of (type, role, content). `moved` changes the list of the sections' spans."""
    block, spans, body = 1024, [], b""
    for _, _, content in sections:
        body += bytes(-len(body) % block)
        spans.append((block + len(body), block + len(body) + len(content)))
        body += content
    builder = flatbuffers.Builder()

    def table(offsets, numbers=()):
        builder.StartObject(4)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for prepend, slot, number in numbers:
            prepend(slot, number, 0)
        return builder.EndObject()

    def vector(items):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    objects, byte, long = [], builder.PrependUint8Slot, builder.PrependUint64Slot
    for (kind, role, _), (start, end) in zip(sections, moved(spans) if moved else spans):
        value = table({0: builder.CreateString(role or "")})
        items = vector([table({0: builder.CreateString("model_type"), 2: value}, [(byte, 1, 9)])] if role else [])
        objects.append(table({0: items}, [(long, 1, start), (long, 2, end), (byte, 3, kind)]))
    builder.Finish(table({1: table({0: vector(objects)})}))
    header = bytes(builder.Output())
    return (b"LITERTLM" + struct.pack("<3I4xQ", version, 7, 0, 32 + len(header)) + header).ljust(block, b"\0") + body


def bundle(model, metadata=None, more=(), **options):
    sections = [(5, None, metadata or llm_metadata()), (6, None, packed_tokenizer())]
    return litertlm([*sections, (3, "tf_lite_prefill_decode", model), *more], **options)


def task(files, compression=zipfile.ZIP_STORED):
    """As MediaPipe's bundler does, it starts with zeros."""
    file = io.BytesIO()
    file.write(bytes(4))
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()
