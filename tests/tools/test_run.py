import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from commands import echo, error_of, litejit, with_metadata
from PIL import Image

import litejit as api
from litejit.models import ModelBuilder, Spec, one_op
from litejit.tools.inputs.source import Inputs
from litejit.tools.model_file.model import ModelFile

TABLE = [[1.5, -2, 3], [4, 0.25, 6e-3]]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
QUANTIZED = {"scale": 0.5, "zero_point": 10}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def echoed(model, source, **options):
    """What the model was fed, and the notes on how."""
    report = api.run(model, [source], **options)
    return report.arrays["y"], "\n".join(report.notes)


def subtraction():
    model = ModelBuilder()
    a, b = (model.input(Spec((2,), name=f"serving_default_{name}:0")) for name in "ab")
    model.output(result := model.op("SUB", [a, b], Spec((2,))))
    model.signature("serving_default", {"a": a, "b": b}, {"file": result})
    return written("model.tflite", model.build())


@pytest.mark.parametrize(
    "inputs",
    [
        ["a.npy", "b=1.csv"],
        ["b=[1, 2]", "a.npy"],
        ["1=[1, 2]", "serving_default_a:0=a.npy"],
        ["[5, 9]", "[1, 2]"],
        ["named.NPZ"],
        ["positional.npz"],
        ["recording.npz"],
        ["named.json"],
    ],
)
def test_inputs_go_by_name_or_position(inputs):
    a, b = np.float32([5, 9]), np.float32([1, 2])
    np.save("a.npy", a.astype(">f4"))
    np.savez("positional.npz", a, b)
    np.savez("recording.npz", run0_in0=a, run0_in1=b, run0_out0=a)
    np.savez("named.npz", b=b, a=a)
    Path("named.npz").rename("named.NPZ")
    written("b=1.csv", "1,2")
    written("named.json", b'\xef\xbb\xbf{"b": [1, 2],\r\n"a": [5, 9]}')
    assert litejit("run", subtraction(), *inputs, "--out", "out.npz").code == 0
    assert np.load("out.npz")["file"].tolist() == [4, 7]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (["c=[1, 2]"], "no input 'c'; it has 'a', 'b'"),
        (["a=[1, 2]", "0=[1, 2]"], "given twice"),
        (["[1, 2]"] * 3, "one too many"),
        (["[[1, 2], [3, 4]]"], "its shape is [2, 2], and the input needs [2]"),
        (["[[1, 2], [3]]"], "rows differ"),
        (["[1, null]"], "null"),
        (["[1, 2"], "not a JSON list"),
        (['["x", "y"]'], "holds text"),
        (["[1e60, 1]"], "does not fit in float32"),
        (["absent.npy"], "absent.npy: No such file"),
        (["model.tflite"], "extension"),
        *(([f"junk.{suffix}"], f"junk.{suffix}: it") for suffix in ("npy", "npz", "json", "csv", "png", "wav")),
        (["pickled.npy"], "allow_pickle"),
    ],
)
def test_bad_inputs_are_named(inputs, cause):
    if inputs[0].startswith("junk"):
        written(inputs[0], "junk")
    np.save("pickled.npy", np.array([{}, {}]))
    assert cause in error_of("run", subtraction(), *inputs)


def test_random_inputs_follow_the_seed_and_are_stated():
    first, again, other = (Inputs(ModelFile(echo((8,))), None, seed) for seed in (None, None, 1))
    assert first.draw()[0].tolist() == again.draw()[0].tolist() != other.draw()[0].tolist()
    assert other.notes == ["x: random values from seed 1"]
    division = written("model.tflite", one_op("DIV", [np.int32(1), Spec((64,), np.int32)], Spec((64,), np.int32)))
    assert "were random" in error_of("run", division)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3\n4,.25,6e-3",
        "\ufeff1.5, -2, 3\r\n4, 0.25, 6E-03\r\n\r\n",
        "1.5,-2,3\r4,0.25,0.006\r",
        "Readings of 2024\n\na,b,c\n1.5,-2,3\n,,\n4,0.25,0.006,\n",
        "a;b;c\n1,5;-2;3\n4;0,25;0,006\n",
        '"1,5","-2","3"\n"4","0,25","0,006"\n',
        "1.5\t\N{MINUS SIGN}2\t3\n4\t0.25\t0.006\n",
        "# saved by NumPy\n  1.5  -2 3\n  4  0.25 0.006\n",
        "0,1,2\n1.5,-2.0,3.0\n4.0,0.25,0.006\n",
        b"Gr\xf6\xdfe,b,c\n1.5,-2,3\n4,0.25,0.006\n",
    ],
)
def test_tables_as_people_save_them(text):
    np.testing.assert_array_equal(echoed(echo((2, 3)), written("x.CSV", text))[0], np.float32(TABLE))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,x,3\n4,5,6", "line 1, column 2: 'x'"),
        ("1,2,3\n4,,6", "line 2, column 2: the cell is empty"),
        ("1,2,3\n4,5", "line 2 has 2 values, but line 1 has 3"),
        ("1,234;2;3\n4;5;6", "decimals or thousands"),
        ("1,2,3\n4,5,6".encode("utf-16"), "UTF-16"),
        ("a,b,c\n", "no numbers"),
    ],
)
def test_unclear_tables_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        echoed(echo((2, 3)), written("x.csv", text))


def test_rows_become_a_batch_and_that_is_stated():
    values, notes = echoed(echo((1, 3)), written("x.json", json.dumps(TABLE)))
    np.testing.assert_array_equal(values, np.float32(TABLE))
    assert "resized from [1, 3] to [2, 3]" in notes
    values, notes = echoed(echo((1, 2, 3)), np.ravel(TABLE))
    assert values.shape == (2, 3) and "reshaped from [6] to [1, 2, 3]" in notes
    with pytest.raises(ValueError, match="its shape is"):
        echoed(echo((1, 2, 3)), np.transpose(TABLE))


def test_real_values_are_quantized_and_stored_ones_are_not():
    model = echo((4,), np.int8, **QUANTIZED)
    values, notes = echoed(model, [1, -0.25, 0.2, 100])
    assert values.tolist() == [12, 9, 10, 127]
    assert "quantized to int8 with scale 0.5 and zero point 10" in notes and "1 of 4 values" in notes
    assert echoed(model, np.int8([1, 2, 3, 4]))[0].tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"1\.5, which does not fit in int32"):
        echoed(echo((2,), np.int32), [1, 1.5])


def test_pictures_are_scaled_as_the_user_or_the_model_says():
    Image.fromarray(PIXELS).save("x.PNG")
    plain = echo((1, 6, 8, 3))
    described = with_metadata(plain, mean=[10, 20, 30], std=[2])
    for model, options, expected, note in (
        (plain, {}, PIXELS / 255, "scaled to 0..1"),
        (described, {}, (PIXELS - [10, 20, 30]) / 2, "mean 10, 20, 30 and std 2"),
        (described, {"pixels": (-1, 1)}, PIXELS / 127.5 - 1, "scaled to -1..1"),
        (echo((1, 6, 8, 3), np.int8, **QUANTIZED), {}, PIXELS - 128.0, "stored as -128..127"),
        (echo((1, 3, 6, 8), np.uint8), {}, PIXELS.transpose(2, 0, 1), "channels moved first"),
    ):
        values, notes = echoed(model, "x.PNG", **options)
        np.testing.assert_allclose(values, expected, atol=1e-6)
        assert note in notes


def test_pictures_as_people_save_them():
    model, grey = echo((1, 6, 8, 3), np.uint8), PIXELS[..., :1]
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save("turned.png", exif=turned)
    Image.fromarray(grey[..., 0]).save("grey.png")
    Image.fromarray(grey[..., 0].astype(np.uint16) * 257).save("deep.png")
    Image.new("RGBA", (8, 6)).save("clear.png")
    Image.new("RGB", (80, 30), (1, 2, 3)).save("large.bmp")
    for name, expected, note in (
        ("turned.png", PIXELS, "upright"),
        ("grey.png", grey, "from grey to RGB"),
        ("deep.png", grey, "16 bits"),
        ("clear.png", 255, "white"),
        ("large.bmp", [1, 2, 3], "resized from 80x30 to 8x6"),
    ):
        values, notes = echoed(model, name)
        np.testing.assert_array_equal(values, np.broadcast_to(expected, (6, 8, 3)))
        assert note in notes


@pytest.mark.parametrize(("rate", "subtype"), [(8000, "PCM_16"), (44100, "PCM_24"), (4000, "FLOAT")])
def test_sound_is_mixed_resampled_and_padded(rate, subtype):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)

    soundfile.write("x.WAV", np.stack([1.5 * tone(rate), 0.5 * tone(rate)], axis=1), rate, subtype)
    values, notes = echoed(with_metadata(echo((1, 5000)), rate=8000), "x.WAV")
    np.testing.assert_allclose(values, np.pad(tone(8000), (0, 1000)), atol=1e-3)
    assert "2 channels" in notes and "from 4000 samples to 5000" in notes and ("resampled" in notes) == (rate != 8000)
    values, notes = echoed(echo((100,), np.int16), "x.WAV")
    np.testing.assert_allclose(values, tone(rate)[:100] * 32768, atol=2)
    assert f"kept at {rate} Hz" in notes and "cut" in notes


def test_classes_take_their_labels():
    names = ["cat", "dog", "éel"]
    scores = with_metadata(echo((3,), np.uint8, **QUANTIZED), labels=names)
    top = api.run(scores, [[1, 2, 7]], top=2).outputs[0].top
    assert [(each.label, each.index, each.score) for each in top] == [("éel", 2, 7), ("dog", 1, 2)]
    numbers = with_metadata(echo((3,)), labels=names, of_values=True)
    assert api.run(numbers, [[2, 0, 9]]).outputs[0].labels == ["éel", "cat", ""]
    top = api.run(with_metadata(echo((2, 2, 3)), labels=names), [np.eye(3)[[[1, 1], [0, 1]]]]).outputs[0].top
    assert [(each.label, each.share) for each in top] == [("dog", 0.75), ("cat", 0.25)]
    model, labels = written("model.tflite", echo((2,))), written("labels.txt", "\ufeffno\r\nyes\r\n")
    assert "0.9000  yes (1)" in litejit("run", model, "[0.1, 0.9]", "--labels", labels).out


def test_damaged_labels_do_not_stop_a_run():
    report = api.run(with_metadata(echo((2,)), labels=["a", "b"])[:-30], [[1, 2]])
    assert report.outputs[0].values == [1, 2] and "labels cannot be read" in report.notes[-1]


def test_outputs_in_each_format():
    api.run(echo((2,), np.int8, **QUANTIZED), [[1, 2]], out="y.json")
    assert json.loads(Path("y.json").read_text()) == {"y": [1, 2]}
    api.run(echo((2,)), [[np.nan, -np.inf]], out="y.json")
    np.testing.assert_array_equal(echoed(echo((2,)), "y.json")[0], [np.nan, -np.inf])
    api.run(echo((2,), "STRING"), [["é", "b"]], out="y.npy")
    assert np.load("y.npy").tolist() == ["é".encode(), b"b"]
    api.run(echo((6, 8, 3)), [PIXELS / 255], out="y.png")
    with Image.open("y.png") as picture:
        np.testing.assert_array_equal(picture, PIXELS)


def test_a_failed_run_leaves_the_earlier_file(monkeypatch):
    model = written("model.tflite", echo((2,)))
    assert "shape of a picture" in error_of("run", model, "--out", written("y.png", "earlier"))
    assert "its shape" in error_of("run", model, "[[1, 2], [3, 4]]", "--out", written("y.json", "earlier"))
    assert "name it .npz" in error_of("run", model, "--out", "y.xlsx")
    assert "absent/y.npz: No such file" in error_of("run", model, "--out", "absent/y.npz")

    def fill_the_disk(path, content, write=Path.write_bytes):
        write(path, content[:3])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    assert "y.json: No space" in error_of("run", model, "--out", "y.json")
    assert {path.name: path.read_text() for path in Path().iterdir() if path.name != model} == {
        "y.png": "earlier",
        "y.json": "earlier",
    }
