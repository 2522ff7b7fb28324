"""Tensors as boards, logs and spreadsheets save them, as inputs and as expected outputs."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from commands import echo, error_of, litejit
from PIL import Image

from litejit import run, validate
from litejit.models import ModelBuilder, Spec, one_op

STORED = np.int8([-128, 5, 127, -3, 0, 64])
FLOATS = np.float32([0.5, -1.25, 3, 0, 1e-3, 7])
INT8, FLOAT = echo((1, 6), np.int8, scale=0.1, zero_point=3), echo((1, 6))
CLASSES = ["silence", "unknown", "yes", "no", "up", "down"]

# Each takes the values as text.
TEXTS = {
    "array.h": lambda v: f"// 3 frames\n#define N 6\nconst T x[N] = {{ {', '.join(v)}, /* 9 */ }};\nint x_len = 6;",
    "nested.cc": lambda v: f'const char *names[] = {{"a"}};\nalignas(16) T x[1][6] = {{{{{",".join(v)}}}}};',
    "braces.cpp": lambda v: f"std::array<T, 6> x{{{','.join(v)}}};",
    "macro.h": lambda v: f"#define X {{{','.join(v[:3])}, \\\n  {','.join(v[3:])}}}\n#define N 6\n",
    "bare.h": lambda v: f"  {', '.join(v)}\n",
    "esp.log": lambda v: f"rst:0x1,boot:0x13\r\n\x1b[0;32mI (1532) kws: x[6]: {', '.join(v)}\x1b[0m\r\ntook 34 ms\r\n",
    "zephyr.log": lambda v: f"[00:00:01.234,000] <inf> main: {','.join(v)},\n",
    "arduino.txt": lambda v: f"12:34:56.789 -> {' '.join(v)}\n",
    "wrapped.log": lambda v: f"I (10) data: {' '.join(v[:4])}\nI (11) data: {' '.join(v[4:])}\n",
    "indexed.txt": lambda v: "".join(f"x[{at}] = {each}\n" for at, each in enumerate(v)),
    "labelled.log": lambda v: "Predictions:\n" + "".join(f"  {name}: {each}\n" for name, each in zip(CLASSES, v)),
    "printed.txt": lambda v: f"array([[{', '.join(v)}]], dtype=int8)",
    "pointers.c": lambda v: f'char *url = "a://b";\nT x[] = {{{",".join(v)}}};\nT *all[] = {{x}};\nS s = {{.n = 6}};',
    "both.log": lambda v: f"2026-01-02 12:34:56.789 {' '.join(v)} took: 7\n",
    "plotter.log": lambda v: "ax:{} ay:{} az:{}\nax:{} ay:{} az:{}\n".format(*v),
    "inline.log": lambda v: " ".join(f"[{at}]={each}" for at, each in enumerate(v)),
    "index_last.log": lambda v: "".join(f"value: {each} index: {at}\n" for at, each in enumerate(v)),
    "best_first.log": lambda v: "".join(f"class {at}: {v[at]}\n" for at in (2, 5, 1, 4, 3, 0)),
    "lines.txt": "\n".join,
    "labelled.csv": lambda v: "label,score\n" + "".join(f"{name},{each}\n" for name, each in zip(CLASSES, v)),
    "indexed.csv": lambda v: "index,value\n" + "".join(f"{at},{each}\n" for at, each in enumerate(v)),
    "numbered.csv": lambda v: f"c5;c4;c3;c2;c1;c0\n{';'.join(v[::-1])}",
}
BYTES = {
    "raw.bin": bytes,
    "xxd.cc": lambda b: f"unsigned char x[] = {{{', '.join(f'{each:#04x}' for each in b)}}};".encode(),
    "hex.log": lambda b: f"data: {b.hex(' ')}".encode(),
    "hexdump.log": lambda b: f"I (311) tag: 0x3ffb4280   {b.hex(' ')}  |......|".encode(),
    "hex.csv": lambda b: ",".join(f"0x{each:02X}" for each in b).encode(),
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def saved(name, values):
    return written(name, BYTES[name](values.tobytes()) if name in BYTES else TEXTS[name](list(map(str, values))))


def echoed(model, source, **options):
    report = run(model, [source], **options)
    return report.arrays["y"].ravel().tolist(), "\n".join(report.notes)


@pytest.mark.parametrize("name", [*TEXTS, *BYTES])
def test_each_form_is_read_as_an_input_and_as_an_output(name):
    rng = np.random.default_rng(len(name))
    drawn = (INT8, np.int8([-128, *rng.integers(-128, 128, 5)])), (FLOAT, rng.normal(0, 1e-3, 6).astype(np.float32))
    for model, values in ((INT8, STORED), (FLOAT, FLOATS), *drawn):
        assert echoed(model, saved(name, values))[0] == values.tolist()
        report = validate(model, [values], against=name, exact=True)
        assert report.passed and report.compared == 6
        other = np.where(np.arange(6) == 3, -40 if values[3] > 0 else 40, values).astype(values.dtype)
        assert "at [3]" in str(report := validate(model, [other], against=name)) and not report.passed


@pytest.mark.parametrize(
    ("numbers", "values", "stored", "note"),
    [
        (np.int64([-128, 20]), None, [-128, 20], "stored values, as they fit int8 and not the real range"),
        (np.float32([-128, 20]), None, [-128, 20], "stored values"),
        (np.int8([1, 2]), None, [1, 2], "stored values, as they are int8"),
        ([0.5, 2], None, [8, 23], "real values, as int8 cannot store them"),
        ([1, 2], None, [13, 23], "could be stored ones; if they are, give --values stored"),
        ([1, 2], "stored", [1, 2], "stored values, as asked"),
        (np.int8([1, 2]), "real", [13, 23], "real values, as asked"),
        ([253, 2], None, [127, 23], "without their sign; if they are, give --values stored"),
        ([253, 2], "stored", [-3, 2], "read 128 to 255 as the bytes"),
    ],
)
def test_stored_and_real_values_are_told_apart(numbers, values, stored, note):
    got, notes = echoed(echo((2,), np.int8, scale=0.1, zero_point=3), numbers, values=values)
    assert got == stored and note in notes


def test_the_flags_set_each_side():
    model, floats = written("m.tflite", INT8), written("real.bin", np.float32([1, 2, 3, 4, 5, 6]).tobytes())
    assert "give --values real" in error_of("run", model, floats)
    stored = written("stored.txt", "13 23 33 43 53 63")
    assert litejit("validate", model, floats, "--against", stored, "--values", "real").code == 1
    assert litejit("validate", model, floats, "--against", stored, "--values=real", "--against-values=stored").code == 0
    assert "does not fit in int8" in error_of("run", model, "[0.5, 1, 1, 1, 1, 1]", "--values", "stored")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("short.bin", bytes(5), "5 values, where the .*has 6"),
        ("twice.log", "x: 1 2 3 4 5 6\nok\nx: 1 2 3 4 5 7", r"2 parts .*\(line 1 after 'x:', line 3 after 'x:'\)"),
        ("fields.log", "".join(f"a: {n} b: {-n}\n" for n in range(5, 11)), "2 parts .* after 'a:', .* after 'b:'"),
        ("text.dat", "1 2 3 4 5 6\n", "name it .txt"),
        ("cut.log", "boot 1\nx: 1 2 3 4 5", "has 6 values, and the nearest part of the file, line 2, has 5"),
        ("sum.h", "int8_t x[] = {1, 2, N, 4, 5, 6};", "the array x: 'N' is not a number"),
        ("none.h", "extern int8_t x[6];", "no C array"),
        ("wide.h", "int x[] = {0x1, 0x2, 0x3, 0x4, 0x5, 0x100};", "0x100, which does not fit in int8"),
        ("words.log", "it works", "no list of numbers"),
    ],
)
def test_unclear_dumps_are_refused(name, content, cause):
    for arguments in ({"inputs": written(name, content)}, {"inputs": [STORED], "against": name}):
        with pytest.raises(ValueError, match=f"^{name}: .*{cause}"):
            validate(INT8, **arguments)


def test_one_log_holds_the_input_and_every_output():
    model = ModelBuilder()
    x = model.input(Spec((3,), name="x"))
    model.output(*(model.op("CONCATENATION", [x] * n, Spec((3 * n,), name=f"y{n}")) for n in (1, 2, 3)))
    log = written("board.log", "input: 1 2 3\nheap 512\ny2: 1 2 3 1 2 3\noutput: 1 2 4\n")
    report = validate(model.build(), log, against=log)
    assert [(check.name, check.passed) for check in report.checks] == [("y1", False), ("y2", True)]
    assert "Compared 9 values of 2 tensors in 1 invoke, and left out y3." in report.verdict()


@pytest.mark.parametrize("names", [("Identity", "Identity_1"), ("output_1", "output_0"), ("\u5206", "\u6846")])
def test_outputs_of_one_size_are_told_apart_by_their_labels(names):
    builder = ModelBuilder()
    x = builder.input(Spec((2,), name="x"))
    builder.output(*(builder.op(op, [x], Spec((2,), name=name)) for op, name in zip(("NEG", "SQUEEZE"), names)))
    run(model := builder.build(), [[1, 2]], out="y.h")
    assert (report := validate(model, [[1, 2]], against="y.h")).passed and report.compared == 4
    label = names[1] if names[1].isascii() else "output[1]"
    report = validate(model, [[1, 2]], against=written("y.log", f"{label}: 1 2"))
    assert report.passed and [check.name for check in report.checks] == [names[1]]


@pytest.mark.parametrize(
    "text", ["input: 1 2 3 output: 4 5 6", "Starting inference on board\ninput: 1 2 3\noutput: 4 5 6"]
)
def test_an_input_is_not_mixed_up_with_the_output_beside_it(text):
    assert echoed(echo((1, 3)), written("board.txt", text))[0] == [1, 2, 3]
    assert "1.0, expected 4.0" in str(validate(echo((1, 3)), "board.txt", against="board.txt"))


@pytest.mark.parametrize(
    ("model", "name", "text", "wanted", "note"),
    [
        (echo((2,)), "pixels.h", "static const float features[] = {0x102030, 0x5};", [0x102030, 5], "features"),
        (echo((2,)), "micro.log", "y[0]: 1.5*2^-3\ny[1]: -1.25*2^2", [0.1875, -5], "lines 1 to 2"),
        (INT8, "zero.log", "80 05 81 79 00 80", [-128, 5, -127, 121, 0, -128], "the bits of int8"),
        (INT8, "either.log", "80 80 81 79 80 80", [80, 80, 81, 79, 80, 80], "if they are hexadecimal"),
    ],
)
def test_numbers_in_other_notations(model, name, text, wanted, note):
    got, notes = echoed(model, written(name, text))
    assert got == wanted and note in notes


@pytest.mark.parametrize("name", ["golden", "golden.bin"])
def test_a_recording_may_have_any_name(name):
    np.savez("recording.npz", run0_in0=FLOATS[None], run0_out0=FLOATS)
    assert validate(FLOAT, against=Path("recording.npz").rename(name)).compared == 6


def test_printed_decimals_widen_the_bound_by_their_last_place_only():
    model = echo((2,))
    assert validate(model, [[0.12345, 0.5]], against=written("a.txt", "0.12 0.50")).passed
    assert not validate(model, [[0.14345, 0.5]], against="a.txt").passed
    assert not validate(model, [[0.12345, 0.5]], against="a.txt", atol=1e-4).passed
    assert validate(model, [[0.12345, 0.5]], against=written("a.json", "[0.12, 0.5]")).passed
    assert validate(model, [[0.001, 0.999]], against=written("a.log", "scores: 0.00 1.00")).passed
    for exact in (written("a.log", "scores: 0.250000 0.750000"), [[0.25, 0.75]]):
        assert not validate(model, [[0.259, 0.741]], against=exact).passed


def test_a_real_value_beyond_the_range_does_not_match_a_saturated_one():
    assert validate(INT8, [STORED], against=[(STORED - 3.0) / 10]).passed
    assert not validate(INT8, [STORED], against=[np.where(STORED == 127, 99.5, (STORED - 3.0) / 10)]).passed


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n1.234,5;-2\n0,25;1.000",
        'a,b\n"1,234.5",(2)\n0.25,"1,000"',
        "sep=;\nName;Smith\n\na;b\nm;kg\n1 234,5;2-\n0,25;1 000",
        "```\n,a,b\n0,1234.5,-2\n1,0.25,1000\n```",
        "a,note,b\n\uff11\uff12\uff13\uff14.\uff15,x,-2\n2.5E-01,y,1000.0",
    ],
)
def test_tables_from_spreadsheets(text):
    assert echoed(echo((2, 2)), written("x.csv", text))[0] == [1234.5, -2, 0.25, 1000]


@pytest.mark.parametrize("first", ['""', "", "Unnamed: 0"])
def test_the_row_names_of_pandas_and_r_are_no_data(first):
    assert echoed(echo((2, 2)), written("x.csv", f"{first},a,b\n17,1,2\n4,3,4"))[0] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("day,a,b\nMon,1,2\nTue,NA,NA\nWed,3,4", "line 3, column 2: 'NA'"),
        ("a,b\n5%,10%", "only text such as '5%'"),
        ("a,b,label\n1,2,0", "choose them with --columns"),
        ("value\n0,5\n1,5\n2,5", "if it marks decimals"),
    ],
)
def test_a_table_that_does_not_fit_says_why(text, cause):
    with pytest.raises(ValueError, match=cause):
        run(echo((1, 4)), written("x.csv", text))


@pytest.mark.parametrize(
    ("header", "wanted", "warning"),
    [
        ("x1,x2,x3", [1, 2, 3], None),
        ("x2,x0,x1", [2, 3, 1], "the order of their numbers (x0, x1, x2)"),
        *(
            (names, [1, 2, 3], "the file's order")
            for names in ("z,y,x", "pm25,pm10,pm1", "lag3,lag2,lag1", "t-2,t-1,t-0")
        ),
    ],
)
def test_an_assumed_order_of_columns_gets_a_warning(header, wanted, warning):
    got, notes = echoed(echo((3,)), written("x.csv", f"{header}\n1,2,3"))
    assert got == wanted
    assert f"Warning: x: the columns were taken in {warning}" in notes if warning else "Warning" not in notes


def test_chosen_columns_give_one_result_however_they_are_saved():
    model, rng = written("m.tflite", echo((2, 3))), np.random.default_rng(0)
    table = np.array([["", "Sensor", "", "", ""], ["ax", "AY", "az", "t", "note"], [1, 2, 3, 9, "ok"], [4, 5, 6, 9, 7]])
    for _ in range(10):
        written("x.csv", "\n".join(map(";".join, table[:, rng.permutation(5)])))
        got, notes = echoed(model, "x.csv", columns=["ax", "ay", "az"])
        assert got == [1, 2, 3, 4, 5, 6] and "Warning" not in notes
    assert litejit("run", model, "x.csv", "--columns=az,ay,ax", "--json").json["outputs"][0]["values"][:3] == [3, 2, 1]
    for command in (["run"], ["sample"], ["validate"], ["bench"], ["profile"], ["compile"], ["compare", model]):
        assert "no column 'gx'" in error_of(*command, model, "x.csv", "--columns", "ax,ay,gx")


def test_inputs_that_are_named_after_columns_get_them():
    model = one_op("SUB", [Spec((1, 1), name="age"), Spec((1, 1), name="dose")], Spec((1, 1), name="y"))
    got, notes = echoed(model, written("x.csv", "Dose,id,age\n1,7,30\n2,8,50"))
    assert got == [29, 48] and "skipped 1 column" in notes


@pytest.mark.parametrize(("model", "values"), [(INT8, STORED), (FLOAT, np.float32([*FLOATS[:4], np.nan, -np.inf]))])
def test_run_writes_raw_bytes_and_a_header(model, values):
    run(model, [values], out="y.bin")
    run(model, [values], out="y.h")
    assert Path("y.bin").read_bytes() == values.tobytes()
    np.testing.assert_array_equal(echoed(model, "y.h")[0], values)
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    written(
        "a.c", '#include <stdio.h>\n#include "y.h"\nint main(void) { fwrite(output_y, sizeof output_y, 1, stdout); }'
    )
    subprocess.run(["cc", "-Wall", "-Werror", "a.c"], check=True)
    assert subprocess.run(["./a.out"], capture_output=True).stdout == values.tobytes()


def test_a_picture_says_how_to_read_it():
    values = np.linspace(-2, 2, 50, dtype=np.float32).reshape(2, 5, 5)
    _, notes = echoed(echo((2, 5, 5)), values, out="y.png")
    assert "a batch of 2 pictures of 5x5" in notes and "outside 0 to 1: -2 is black and 2 is white" in notes
    pixels = np.asarray(Image.open("y.png"))
    np.testing.assert_allclose([pixels[:, :5], pixels[:, 6:]], (values + 2) * 255 / 4, atol=0.51)
