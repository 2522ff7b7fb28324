import copy
import io
import os
import random
from unittest import mock

import numpy as np
import pytest
from checkpoint_cases import BUNDLE, RECORDED, TENSORS

import litejit
import oracle
from litejit import Interpreter, Limits
from litejit.custom_ops.checkpoints import bundles, table, tensors
from litejit.models import ModelBuilder, Spec, one_op

MODEL = RECORDED.with_name("save_restore.tflite")
PATH, ROW = Spec((), "STRING"), np.float32([1, 2, 3])


def text(value):
    return np.array(value if isinstance(value, list | bytes) else os.fsencode(value), object)


def save(path, named):
    model = one_op(
        "Save", [PATH, text(list(named)), *(Spec(x.shape, x.dtype) for x in named.values())], [], form="flex"
    )
    oracle.run(model, text(path), *named.values())


def restore(path, name, spec, **options):
    return oracle.run(one_op("Restore", [PATH, text(name)], spec, form="flex"), text(path), **options)[0]


def save_v2(prefix, named, slices=b""):
    lists = text(list(named)), text([slices] * len(named))
    model = one_op("SaveV2", [PATH, *lists, *(Spec(x.shape, x.dtype) for x in named.values())], [], form="flex")
    oracle.run(model, text(prefix), *named.values())


def restore_v2(prefix, named):
    lists = text(list(named)), text([b""] * len(named))
    model = one_op("RestoreV2", [PATH, *lists], [Spec(x.shape, x.dtype) for x in named.values()], form="flex")
    return dict(zip(named, oracle.run(model, text(prefix)), strict=True))


def call(interpreter, signature, **inputs):
    return interpreter.get_signature_runner(signature)(**inputs)


@pytest.mark.parametrize("name", TENSORS)
def test_restore_reads_what_tensorflow_saved(name):
    wanted = TENSORS[name]
    np.testing.assert_array_equal(restore(RECORDED, name, Spec(wanted.shape, wanted.dtype)), wanted, strict=True)


def test_save_writes_the_block_that_tensorflow_does(tmp_path):
    save(tmp_path / "ours", TENSORS)
    ours, theirs = (tmp_path / "ours").read_bytes(), RECORDED.read_bytes()
    end = theirs.rindex(bytes.fromhex("00000000 01000000 00 c0f2a1b0"))  # an empty block; the index follows
    assert ours[:end] == theirs[:end]


def test_many_blocks_come_back(tmp_path):
    named = {b"%d" % at: np.full(at * 3000, at, "f4") for at in range(40)}
    save(tmp_path / "large", named)
    with (tmp_path / "large").open("rb") as file:
        np.testing.assert_equal(tensors.read(file), named)


def test_a_converted_model_trains_saves_and_restores(tmp_path):
    arrays, first, second = np.load(MODEL.with_suffix(".npz")), Interpreter(MODEL), Interpreter(MODEL)
    for x, y, loss in zip(arrays["train_x"], arrays["train_y"], arrays["train_loss"], strict=True):
        np.testing.assert_allclose(call(first, "train", x=x, y=y)["loss"], loss, 1e-5)
    call(first, "save", path=np.array(str(tmp_path / "träined")))
    for path, key in ((tmp_path / "träined", "trained_logits"), (MODEL.with_suffix(".ckpt"), "checkpoint_logits")):
        call(second, "restore", path=text(path))
        np.testing.assert_allclose(call(second, "infer", in0=arrays["run0_in0"])["out0"], arrays[key], 1e-4, 1e-5)


def test_a_reused_interpreter_sees_a_new_file(tmp_path):
    model = one_op("Restore", [PATH, PATH], Spec([1], signature=[-1]), form="flex")
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, text(tmp_path / "file"))
    for size, name in enumerate([b"a", b"b", b"b"], 1):
        save(tmp_path / "file", {b"a": ROW[:size], b"b": ROW[:size]})
        interpreter.set_tensor(1, text(name))
        interpreter.invoke()
        np.testing.assert_array_equal(interpreter.get_tensor(2), ROW[:size])


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(RuntimeError, match="No space left"):
        save(tmp_path / "file", {b"a": ROW})
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(("path", "message"), [(b"", "is empty"), (b"a\0", "holds a NUL byte")])
def test_an_impossible_path_is_named(path, message):
    with pytest.raises(RuntimeError, match=message):
        save(path, {b"a": ROW})


def touch(builder, name, path):
    inputs = [path, text([b"a"])] + [text([b""])] * name.endswith("V2")
    if name.startswith("Save"):
        return builder.op(name, [*inputs, ROW * 2], [], form="flex")
    return builder.output(builder.op(name, inputs, Spec([3]), form="flex"))


@pytest.mark.parametrize("name", ["Save", "Restore", "SaveV2", "RestoreV2"])
@pytest.mark.parametrize("way", ["constant", "joined", "overwritten input", "one of a batch", "callee's input"])
def test_a_model_cannot_choose_the_file(tmp_path, name, way):
    save(chosen := tmp_path / "given-other", {b"a": ROW})
    before, m = chosen.read_bytes(), ModelBuilder()
    path = given = m.input(Spec([2], "STRING") if way == "one of a batch" else PATH)
    if way == "callee's input":
        inner = m.subgraph()
        touch(inner, name, inner.input(PATH))
        options = {"name": "inner", "decomposition_subgraph_index": inner.index}
        m.output(*m.op("STABLEHLO_COMPOSITE", [text(chosen)], [Spec([3])] * name.startswith("Restore"), options))
    else:
        if way == "constant":
            path = text(chosen)
        elif way == "one of a batch":
            path = m.op("GATHER", [given, np.int32(0)], PATH)
        else:
            path = m.op("StringJoin", [given, text(b"-other")], PATH if way == "joined" else given, form="flex")
        touch(m, name, path)
    fed = text([bytes(chosen)] * 2) if way == "one of a batch" else text(tmp_path / "given")
    with pytest.raises(RuntimeError, match="a model may not choose files"):
        oracle.run(m.build(), fed)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_a_path_may_pass_through_nodes_and_subgraphs(tmp_path):
    m = ModelBuilder()
    inner = m.subgraph()
    touch(inner, "Save", inner.op("Identity", [PATH], PATH, form="flex"))
    m.op("STABLEHLO_COMPOSITE", [PATH], [], {"name": "inner", "decomposition_subgraph_index": inner.index})
    oracle.run(m.build(), text(tmp_path / "file"))
    np.testing.assert_array_equal(restore(tmp_path / "file", b"a", Spec([3])), ROW * 2)


def test_a_path_holds_only_for_the_signature_that_was_given_it(tmp_path):
    m = ModelBuilder()
    m.signature("look", {"path": m.input(PATH)}, {})
    other = m.subgraph()
    other.signature("write", {"x": other.input(Spec([3]))}, {})
    touch(other, "Save", text(tmp_path / "file"))
    interpreter = Interpreter(model_content=m.build())
    call(interpreter, "look", path=text(tmp_path / "file"))
    with pytest.raises(RuntimeError, match="a model may not choose files"):
        call(interpreter, "write", x=ROW)


def test_a_copy_does_not_inherit_a_path(tmp_path):
    m = ModelBuilder()
    touch(m, "Save", m.input(PATH))
    interpreter = Interpreter(model_content=m.build())
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, text(tmp_path / "file"))
    with pytest.raises(RuntimeError, match=r"a model may not choose files|is empty"):
        copy.deepcopy(interpreter).invoke()
    assert not list(tmp_path.iterdir())


def test_the_tools_make_up_no_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="give 'path' a value"):
        litejit.run(MODEL, signature="save")
    assert litejit.compile(MODEL).kernels
    m = ModelBuilder()
    touch(m, "SaveV2", m.input(PATH))
    with pytest.raises(ValueError, match="a value"):
        litejit.run(m.build())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path, content: path.write_bytes(content[:-1]), "cut short"),
        (lambda path, content: path.write_bytes(b""), "cut short"),
        (lambda path, content: path.write_bytes(content.replace(b"words", b"wordz")), "checksum does not match"),
        (lambda path, content: path.write_bytes(content[100:]), "out of place"),
        (lambda path, content: path.write_bytes(table.encode([(b"", b"")])), "lists no tensors"),
        (lambda path, content: os.mkfifo(path), "not a plain file"),
        (lambda path, content: None, "No such file"),
    ],
)
def test_a_bad_file_is_named(tmp_path, change, message):
    change(tmp_path / "file", RECORDED.read_bytes())
    with pytest.raises(RuntimeError, match=f"cannot restore from '.*file': .*{message}"):
        restore(tmp_path / "file", b"odd", Spec([1]))


@pytest.mark.parametrize(
    ("name", "spec", "limits", "message"),
    [
        (b"absent", Spec([1]), Limits(), "no tensor named b'absent'"),
        (b"layer/float32", Spec([3, 2]), Limits(), r"float32 \[2, 3\] in .* needs float32 \[3, 2\]"),
        (b"layer/int32", Spec([2, 3]), Limits(), "int32 .* needs float32"),
        (b"odd", Spec([1]), Limits(arena_bytes=1000), "limit `arena_bytes`"),
    ],
)
def test_a_checkpoint_must_fit_the_model(name, spec, limits, message):
    with pytest.raises(RuntimeError, match=message):
        restore(RECORDED, name, spec, limits=limits)


def test_damage_behind_a_right_checksum_is_a_value_error():
    rng, refused = random.Random(0), 0
    values = [value for _, value in table.entries_in(io.BytesIO(RECORDED.read_bytes()))]
    for _ in range(150):
        damaged = [bytearray(each) for each in values]
        victim = damaged[rng.choice([0, rng.randrange(len(damaged))])]
        victim[rng.randrange(len(victim))] = rng.randrange(256)
        try:
            tensors.read(io.BytesIO(table.encode((bytes([at]), bytes(each)) for at, each in enumerate(damaged))))
        except ValueError:
            refused += 1
    assert refused > 75


@pytest.mark.parametrize("path", [BUNDLE, RECORDED])
def test_the_second_restore_reads_either_format(path):
    wanted = dict(reversed(TENSORS.items()))
    for name, array in restore_v2(path, wanted).items():
        np.testing.assert_array_equal(array, wanted[name], strict=True)


def test_the_second_save_writes_what_tensorflow_does(tmp_path):
    save_v2(tmp_path / BUNDLE.name, TENSORS)
    data, index = sorted(tmp_path.iterdir())
    assert data.read_bytes() == BUNDLE.with_name(data.name).read_bytes()
    with index.open("rb") as ours, BUNDLE.with_name(index.name).open("rb") as theirs:
        assert list(table.entries_in(ours)) == list(table.entries_in(theirs))


def test_a_failure_in_the_second_file_keeps_both_old_ones(tmp_path, monkeypatch):
    save_v2(tmp_path / "file", {b"a": ROW})
    monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=[None, OSError(28, "No space left on device")]))
    with pytest.raises(RuntimeError, match=r"No space left.*file\.index"):
        save_v2(tmp_path / "file", {b"a": ROW * 2})
    assert len(list(tmp_path.iterdir())) == 2
    np.testing.assert_array_equal(restore_v2(tmp_path / "file", {b"a": ROW})[b"a"], ROW)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data, index: data.write_bytes(data.read_bytes()[:-1]), "00001': b'a' lies outside its file"),
        (lambda data, index: data.write_bytes((ROW * 2).tobytes()), "00001': the checksum of b'a' does not match"),
        (lambda data, index: data.unlink(), "00001': No such file"),
        (lambda data, index: index.unlink(), "index': No such file"),
        (lambda data, index: index.write_bytes(RECORDED.read_bytes()), "index': it lists no tensors"),
        (lambda data, index: index.write_bytes(bundles.encode({b"b": ROW})[1]), "no tensor named b'a'"),
    ],
)
def test_a_bad_bundle_is_named(tmp_path, change, message):
    save_v2(tmp_path / "file", {b"a": ROW})
    change(*sorted(tmp_path.iterdir()))
    with pytest.raises(RuntimeError, match=message):
        restore_v2(tmp_path / "file", {b"a": ROW})


def test_slices_are_refused(tmp_path):
    with pytest.raises(RuntimeError, match="asks for a slice"):
        save_v2(tmp_path / "file", {b"a": ROW}, b"6 0,3")


def test_a_damaged_index_is_a_value_error_or_gives_the_saved_bytes():
    rng, (data, index), refused = random.Random(0), bundles.encode(TENSORS), 0
    entries = dict(table.entries_in(io.BytesIO(index)))
    for name in list(TENSORS) * 20:
        entry = bytearray(entries[name])
        entry[rng.randrange(len(entry))] = rng.randrange(256)
        try:
            damaged = bundles.Index(io.BytesIO(table.encode({**entries, name: bytes(entry)}.items())))
            array = damaged.read(name, io.BytesIO(data))
        except ValueError:
            refused += 1
        else:
            assert array.dtype.hasobject or array.tobytes() == TENSORS[name].tobytes()
    assert refused > 200


def test_keys_cannot_expand_without_bound(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(table, "_RESTART_INTERVAL", 1000)
        file = table.encode((b"k" * 999 + bytes([at]), b"") for at in range(200))
    with pytest.raises(ValueError, match="keys share more"):
        list(table.entries_in(io.BytesIO(file)))
