"""Validation against a function, and what a verdict says of its own worth."""

import numpy as np
import pytest
from commands import chain, echo, error_of, litejit

import oracle
from litejit import custom_op, validate
from litejit.models import ModelBuilder, Spec, one_op


def source(x):
    return np.tanh(x + 0.5) * x


def two_by_two(inputs, outputs):
    """The first output is the first input less the second, and the second output is the first input."""
    model = ModelBuilder()
    a, b = (model.input(Spec((4,), name=name)) for name in inputs)
    model.output(model.op("SUB", [a, b], Spec((4,), name=outputs[0])))
    model.output(model.op("SQUEEZE", [a], Spec((4,), name=outputs[1])))
    return model.build()


def test_a_function_is_the_oracle():
    report = validate(chain(), reference=source)
    assert report.passed and not report.warnings
    assert report.verdict().endswith("source. Compared 96 values of 1 tensor in 3 invokes, and left out nothing.")
    assert validate(chain(), reference=lambda x: source(x) * 1.001).status == "mismatch"
    assert validate(chain(), reference=lambda x: source(x).T).checks[0].unit == "shape"


def test_it_checks_a_custom_op():
    model, op = one_op("Bend", [Spec((8,))], Spec((8,))), custom_op("Bend")(lambda x: np.sin(x))
    statuses = [validate(model, custom_ops=[op], reference=each).status for each in (np.sin, np.cos)]
    assert statuses == ["passed", "mismatch"]


def test_inputs_and_outputs_go_by_name_or_in_the_sources_order():
    named = two_by_two("ab", "yz")
    assert validate(named, reference=lambda b, a: {"z": a, "y": a - b}).passed
    assert validate(named, reference=lambda p, q: (p - q, p)).passed
    assert "left out z." in validate(named, reference=lambda a, b: {"y": a - b}).verdict()
    assert validate(named, reference=lambda a, b: (None, None)).status == "nothing checked"
    shuffled = two_by_two(["args_1", "args_0"], ["PartitionedCall:1", "PartitionedCall:0"])
    assert validate(shuffled, reference=lambda p, q: [q, q - p]).passed
    with pytest.raises(ValueError, match="returned 1 arrays"):
        validate(named, reference=lambda a, b: a)


def test_a_quantized_model_meets_its_source_in_real_values():
    model, stored = echo((4,), np.int8, scale=0.5, zero_point=10), np.int8([10, 12, 14, 0])
    assert validate(model, [stored], reference=lambda x: np.float32([0, 1, 2, -5])).passed
    assert "litejit compare" in str(report := validate(model, [stored], reference=lambda x: x + 1))
    assert report.checks[0].error == 2 and not report.passed
    assert validate(model, [stored], reference=lambda x: x + 1, atol=1).passed


def test_a_function_that_fails_or_spoils_its_input_is_no_pass():
    def spoil(x):
        x[...] = 0
        return x

    assert not validate(echo((4,)), reference=spoil).passed
    report = validate(chain(), reference=lambda x: 1 / 0)
    assert (report.status, report.peer_failure) == ("peer failed", "ZeroDivisionError: division by zero")


def test_the_command_loads_the_function(tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(echo((4,)))
    (file := tmp_path / "source.py").write_text("print('loading')\nright = lambda x: x\nwrong = lambda x: -x")
    assert litejit("validate", model, "--reference", f"{file}:right", "--json").json["compared"] == 12
    assert litejit("validate", model, "--reference", f"{file}:wrong").code == 1
    assert "defines no function 'other'" in litejit("validate", model, "--reference", f"{file}:other").err
    assert "FILE:NAME" in error_of("validate", model, "--reference", file)


def test_the_flag_makes_a_builtin_follow_tensorflow(tmp_path):
    """The custom form is checked against TensorFlow's recorded numbers elsewhere."""
    for name in ("RANDOM_UNIFORM", "RandomUniform"):
        (tmp_path / name).write_bytes(one_op(name, [[4]], Spec((4,)), {"seed": 1, "seed2": 2}))

    def drawn(name, *flags):
        return litejit("run", tmp_path / name, "--json", *flags).json["outputs"][0]["values"]

    runs = [drawn("RandomUniform", "--invokes", count) for count in (1, 2, 3)]
    assert drawn("RANDOM_UNIFORM", "--invokes=3", "--advance-like-tensorflow") == runs[2]
    model, replay = tmp_path / "RANDOM_UNIFORM", iter(runs * 2)
    assert validate(model, reference=lambda: next(replay), advance_like_tensorflow=True).passed
    report = validate(model, reference=lambda: next(replay))
    assert not report.passed and "--advance-like-tensorflow" in str(report)


@pytest.mark.parametrize(
    ("op", "operand", "function", "warning"),
    [
        ("MUL", 0, lambda x: x * 0, "is constant"),
        ("MUL", np.inf, lambda x: x * np.inf, "is not finite"),
        ("MUL", 1e-9, lambda x: x * 1e-9, "is saturated"),
    ],
)
def test_outputs_that_prove_little_get_a_warning(op, operand, function, warning):
    model = one_op(op, [Spec((4, 8), name="x"), np.float32(operand)], Spec((4, 8), name="y"))
    report = validate(model, reference=function)
    assert report.passed and f"the output y {warning}" in report.warnings[0] and "x=FILE" in report.warnings[-1]


def test_random_tokens_get_a_warning_and_real_ones_do_not():
    table = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    model = one_op("GATHER", [table, Spec((8,), np.int32, name="tokens")], Spec((8, 4)))
    assert "real prompt: tokens=FILE" in validate(model, reference=lambda ids: table[ids]).warnings[-1]
    assert not validate(model, [np.arange(8) * 5], reference=lambda ids: table[ids]).warnings


def test_tensorflow_can_be_the_peer(tmp_path, monkeypatch):
    """With LiteRT's interpreter in the place where TensorFlow keeps its own."""
    (home := tmp_path / "tensorflow/lite/python").mkdir(parents=True)
    (home / "interpreter.py").write_text(f"from {oracle.peer.__name__} import *")
    (tmp_path / "tensorflow/__init__.py").write_text("__version__ = '9.9'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    report = validate(chain(), peer="tensorflow")
    assert report.passed and report.reference == "tensorflow 9.9"
