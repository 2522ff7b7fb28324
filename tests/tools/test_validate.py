import sys

import numpy as np
import pytest
from commands import chain, counting_loop, error_of, litejit

import oracle
from litejit import custom_op, run, validate
from litejit.compiler.lowering.products import narrow
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import Blockwise
from litejit.testing import assert_matches_peer
from litejit.tools.demo import MODEL
from litejit.tools.peer import worker
from litejit.tools.validation import sides
from litejit.tools.validation.measures import Measure, Tolerance

LARGEST = np.finfo(float).max
WRONG_TANH = "from litejit import custom_op\nimport numpy\nop = custom_op('TANH')(lambda x: numpy.tanh(x) * 1.001)"


@pytest.fixture(autouse=True)
def prefer_the_oracle(monkeypatch):
    """With both peers installed, the one that the other tests use comes first."""
    ordered = sorted(worker.PACKAGES.items(), key=lambda item: not oracle.peer.__name__.startswith(item[1]))
    monkeypatch.setattr(worker, "PACKAGES", dict(ordered))


@custom_op("TANH")
def wrong_tanh(x):
    return np.tanh(x) * np.float32(1.001)


@custom_op("Bend")
def bend(*inputs):
    return np.sin(inputs[0])


def sampler(op, seed, logits=None):
    model = ModelBuilder()
    if logits is None:
        drawn = model.op(op, [[500]], Spec((500,)), {"seed": seed})
        model.output(model.op("TANH", [drawn], Spec((500,), name="y")))
    else:
        model.output(model.op(op, [np.float32(logits), np.int32(500)], Spec((2, 500), np.int64), {"seed": seed}))
    return model.build()


def test_a_right_model_passes():
    report = assert_matches_peer(chain(), every_node=True)
    assert [(check.name, check.unit) for check in report.checks] == [("y", "absolute")]
    assert oracle.peer.__name__.startswith(report.reference.split()[0].replace("-", "_"))
    assert report.invokes == 3 and not report.unchecked and "each of 3 nodes agrees" in report.notes[-1]


def test_a_planted_kernel_is_found(tmp_path):
    (tmp_path / "model.tflite").write_bytes(chain())
    (tmp_path / "wrong.py").write_text(WRONG_TANH)
    outcome = litejit("validate", tmp_path / "model.tflite", "--ops", tmp_path / "wrong.py")
    assert outcome.code == 1
    assert "first node that diverges is node 1 (TANH). bent: off by" in outcome.out
    with pytest.raises(AssertionError, match=r"node 1 \(TANH\)"):
        assert_matches_peer(chain(), custom_ops=[wrong_tanh])
    assert validate(chain(), custom_ops=[wrong_tanh], rtol=0.002).passed


def test_every_node_finds_what_the_outputs_hide():
    model = ModelBuilder()
    model.output(model.op("SIGN", [model.op("TANH", [Spec((8,))], Spec((8,)))], Spec((8,))))
    assert validate(model.build(), custom_ops=[wrong_tanh]).passed
    assert validate(model.build(), custom_ops=[wrong_tanh], every_node=True).divergence.op == "TANH"


def test_a_fault_on_a_later_invoke_is_found():
    calls = []

    @custom_op("TANH")
    def tires(x):
        calls.append(x)
        return np.tanh(x) + np.float32(len(calls) == 3)

    (check,) = validate(chain(), custom_ops=[tires]).checks
    assert not check.passed and check.where.startswith("invoke 2")


def test_rounding_that_builds_up_is_told_from_a_fault():
    model = ModelBuilder()
    bent = model.op("TANH", [Spec((8,))], Spec((8,)))
    model.output(model.op("SUB", [bent, np.tanh(np.float32(1))], Spec((8,))))
    content, ones = model.build(), [np.ones(8, np.float32)]
    nearly = custom_op("TANH")(lambda x: np.tanh(x) * np.float32(1 + 5e-5))
    assert assert_matches_peer(content, ones, custom_ops=[nearly]).checks[0].is_rounding
    assert not validate(content, ones, custom_ops=[nearly], atol=1e-6).passed


def test_a_fault_that_no_node_shows_alone_is_a_mismatch():
    calls = []

    @custom_op("TANH")
    def wrong_at_first(x):
        calls.append(x)
        return np.tanh(x) + np.float32(len(calls) == 1)

    report = validate(chain(), custom_ops=[wrong_at_first])
    assert (report.status, report.divergence) == ("mismatch", None)


@pytest.mark.parametrize("dequantized", [False, True])
@pytest.mark.parametrize(("error", "exact", "passes"), [(1, False, True), (1, True, False), (2, False, False)])
def test_quantized_errors_count_steps(dequantized, error, exact, passes):
    spec, model = Spec((64,), np.int8, 0.25, 3), ModelBuilder()
    largest = model.op("MAXIMUM", [spec, spec], spec, version=2)
    model.output(model.op("DEQUANTIZE", [largest], Spec((64,)), version=2) if dequantized else largest)
    planted = custom_op("MAXIMUM")(lambda a, b: np.maximum(a, b) - np.int8(error))
    inputs = [np.arange(64, dtype=np.int8)] * 2
    report = validate(model.build(), inputs, custom_ops=[planted], exact=exact)
    assert (report.checks[0].unit, report.checks[0].error, report.passed) == ("steps", error, passes)


@pytest.mark.parametrize(
    ("unit", "actual", "expected", "passes"),
    [
        ("absolute", [np.nan, np.inf, 1], [np.nan, np.inf, 1], True),
        ("absolute", [np.nan, 1], [1, 1], False),
        ("absolute", [1, 1], [np.nan, 1], False),
        ("absolute", [1, 1], [np.inf, 1], False),
        ("absolute", [-1e9, 1, 1.1], [-1e9, 1, 1], False),
        ("absolute", [-1e9, -1e9, 1.1], [-1e9, -1e9, 1], False),
        ("absolute", [-np.inf, -np.inf, 1], [-LARGEST, -LARGEST, 1], True),
        ("absolute", [-np.inf, -np.inf, 1.1], [-LARGEST, -LARGEST, 1], False),
        ("absolute", [np.inf], [-LARGEST], False),
        ("absolute", [1, 1], [[1, 1]], False),
        ("values", [2**60 + 1], [2**60], False),
    ],
)
def test_special_values(unit, actual, expected, passes):
    arrays = [[np.array(each, float if unit == "absolute" else None)] for each in (actual, expected)]
    assert Measure("y", unit).compare(*arrays, Tolerance()).passed == passes


def test_the_parts_around_a_custom_op_are_checked():
    report = assert_matches_peer(chain("Bend"), custom_ops=[bend])
    assert [check.name for check in report.checks] == ["y", "shifted (inner)"]
    assert report.unchecked == ["node 1 (Bend): the peer lacks this op"]
    for name, index, wrong in (("ADD", 0, lambda a, b: a - b), ("MUL", 2, lambda a, b: a + b)):
        assert validate(chain("Bend"), custom_ops=[bend, custom_op(name)(wrong)]).divergence.index == index
    assert assert_matches_peer(MODEL).unchecked == ["node 2 (TruncatedNormal): the peer lacks this op"]


def test_the_body_of_a_loop_with_a_custom_op_is_checked():
    report = validate(counting_loop("Bend"), custom_ops=[bend])
    assert report.checks and report.status == "nothing checked"  # the loop makes every output
    assert "node 2 (Bend) of subgraph 2" in report.unchecked[1]
    found = validate(counting_loop("Bend"), custom_ops=[bend, wrong_tanh]).divergence
    assert (found.subgraph, found.index, found.op) == (2, 0, "TANH")
    assert validate(counting_loop(), custom_ops=[wrong_tanh]).divergence.op == "WHILE"


def test_checking_nothing_is_no_pass():
    report = validate(one_op("Bend", [Spec((2,))], Spec((2,))), custom_ops=[bend])
    assert (report.status, report.passed) == ("nothing checked", False)


def test_inner_tensors_alone_are_no_pass():
    def model(also_inner):
        builder = ModelBuilder()
        inner = builder.op("TANH", [Spec((8,))], Spec((8,), name="inner"))
        builder.output(builder.op("Bend", [inner], Spec((8,), name="y"), {}), *[inner] * also_inner)
        return builder.build()

    for also_inner, status in ((False, "nothing checked"), (True, "passed")):
        report = validate(model(also_inner), custom_ops=[bend])
        assert (report.status, len(report.checks), report.unchecked[-1]) == (status, 1, "the output y")
    assert validate(model(False), custom_ops=[bend, wrong_tanh]).status == "mismatch"


def masked(mask, then):
    builder, scores = ModelBuilder(), Spec((8, 8))
    builder.output(builder.op(then, [builder.op("ADD", [scores, np.float32(mask)], scores)], scores))
    return builder.build()


@pytest.mark.parametrize("first_masked", [1, 0], ids=["causal", "a whole row"])
def test_a_mask_of_infinities_passes(first_masked):
    assert_matches_peer(masked(np.triu(np.full((8, 8), -np.inf), first_masked), "SOFTMAX"), every_node=True)


def test_a_nan_that_only_we_give_is_not_rounding():
    touchy = custom_op("TANH")(lambda x: np.where(np.isinf(x), np.float32(np.nan), np.tanh(x)))
    assert validate(masked(np.full((8, 8), -np.inf), "TANH"), custom_ops=[touchy]).status == "mismatch"


@pytest.mark.parametrize(
    ("steps", "nudge", "gain", "exact", "passes"),
    [
        (127, -1e-4, 1, True, True),
        (127, 0, 1.02, True, False),
        (120, 0, 1, True, False),
        (120, 0, 1, False, True),
        (127, 0, 1.1, False, False),
    ],
    ids=["ties", "a small gain", "another grid, exactly", "another grid", "a gain"],
)
def test_dynamic_range_inputs_may_round_another_way(steps, nudge, gain, exact, passes, monkeypatch):
    monkeypatch.setattr(sides, "_XNNPACK", sides.REFERENCE)  # which takes only some such nodes
    rng = np.random.default_rng(0)
    weights, x = rng.integers(-127, 128, (16, 32), np.int8), rng.uniform(-126, 126, (8, 32)).astype(np.float32)
    x[:, :2] = 127, 2.50001
    inputs = [Spec(x.shape), Spec.constant(weights, scale=0.01), np.zeros(16, np.float32)]

    @custom_op("FULLY_CONNECTED")
    def product(x, *_, **options):
        return np.float32(np.rint(x * (steps / 127) + nudge) @ weights.T * (0.01 * gain * 127 / steps))

    model = one_op("FULLY_CONNECTED", inputs, Spec((8, 16)), version=3)
    assert validate(model, [x], invokes=1, custom_ops=[product], exact=exact).passed == passes


@pytest.mark.skipif("litert" not in oracle.peer.__name__, reason="tflite-runtime has no blockwise weights")
def test_a_model_that_only_the_faster_kernels_run_is_compared_with_them():
    rng, builder = np.random.default_rng(0), ModelBuilder()
    scales = builder.tensor(rng.uniform(0.01, 0.1, (8, 2)).astype(np.float16))
    weights = Spec.constant(rng.integers(-8, 8, (8, 64)), "INT4", block=Blockwise(scales, -1, 32))
    inputs = [Spec((4, 64)), weights, np.zeros(8, np.float32)]
    builder.output(builder.op("FULLY_CONNECTED", inputs, Spec((4, 8)), version=12))
    assert "reference kernels refuse this model" in str(assert_matches_peer(builder.build()))
    zeros = custom_op("FULLY_CONNECTED")(lambda *_, **options: np.zeros((4, 8), np.float32))
    assert validate(builder.build(), custom_ops=[zeros]).status == "mismatch"


@pytest.mark.skipif("litert" not in oracle.peer.__name__, reason="tflite-runtime has no float16 pools")
def test_so_is_a_model_that_the_reference_kernels_refuse_only_in_the_invoke():
    window = {"filter_width": 2, "filter_height": 2, "stride_w": 2, "stride_h": 2, "padding": "VALID"}
    model = one_op("AVERAGE_POOL_2D", [Spec((1, 2, 2, 4), np.float16)], Spec((1, 1, 1, 4), np.float16), window)
    mean = custom_op("AVERAGE_POOL_2D")(lambda x: x.mean((1, 2), keepdims=True))
    assert "reference kernels refuse this model" in str(assert_matches_peer(model, custom_ops=[mean]))


@pytest.mark.parametrize(("seed", "power", "passes"), [(0, 1, True), (0, 1.2, False), (5, 1, False)])
def test_seeded_nodes_must_be_equal_and_unseeded_ones_alike(seed, power, passes):
    rng = np.random.default_rng(0)
    other = custom_op("RANDOM_UNIFORM")(lambda shape: rng.random(shape, np.float32) ** np.float32(power))
    model = sampler("RANDOM_UNIFORM", seed)
    assert ("distribution" in [check.unit for check in assert_matches_peer(model).checks]) == (seed == 0)
    assert validate(model, custom_ops=[other]).passed == passes


def test_swapped_rows_of_an_unseeded_multinomial_are_found():
    rng = np.random.default_rng(0)
    model = sampler("MULTINOMIAL", 0, np.log([[0.2, 0.8], [0.8, 0.2]]))
    swapped = custom_op("MULTINOMIAL")(lambda logits, count: (rng.random((2, 500)) < [[0.2], [0.8]]).astype(np.int64))
    assert validate(model).passed and not validate(model, custom_ops=[swapped]).passed


def test_a_recording_stands_in_for_the_peer(tmp_path):
    recording = tmp_path / "recording.npz"
    assert validate(chain(), save=recording, invokes=2).passed
    assert assert_matches_peer(chain(), against=recording).invokes == 2
    assert validate(chain(), against=recording, custom_ops=[wrong_tanh]).status == "mismatch"
    with pytest.raises(ValueError, match="has 1 inputs, and the model has 0"):
        validate(sampler("RANDOM_UNIFORM", 1), against=recording)
    with pytest.raises(ValueError, match="cannot save"):
        validate(MODEL, save=recording)


def test_saved_outputs_are_a_reference(tmp_path):
    x = np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8)
    np.savez(tmp_path / "y.npz", y=np.tanh(x + 0.5) * x)
    assert validate(chain(), [x], against=tmp_path / "y.npz").passed
    assert not validate(chain(), [-x], against=tmp_path / "y.npz").passed
    run(sampler("RANDOM_UNIFORM", 0), out=tmp_path / "y.npz")
    assert validate(sampler("RANDOM_UNIFORM", 0), against=tmp_path / "y.npz").status == "nothing checked"


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "it crashed (Killed"),
        ("print('out of luck', flush=True); os._exit(7)", "exited with code 7, after saying: out of luck"),
        ("raise ValueError('not today')", "not today"),
        ("time.sleep(60)", "no answer in 0.5 s"),
    ],
)
def test_a_failing_peer_in_another_environment_is_a_result(behaviour, cause, tmp_path):
    (tmp_path / "tflite_runtime").mkdir()
    (tmp_path / "tflite_runtime/__init__.py").write_text("__version__ = '0.1'")
    source = f"import os, time\nOpResolverType = {{'BUILTIN_REF': 2}}\ndef Interpreter(**_):\n    {behaviour}"
    (tmp_path / "tflite_runtime/interpreter.py").write_text(source)
    (tmp_path / "python").write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"')
    (tmp_path / "python").chmod(0o755)
    (tmp_path / "model.tflite").write_bytes(chain())
    options = "--peer", "tflite-runtime", "--peer-python", tmp_path / "python", "--timeout", 0.5, "--json"
    outcome = litejit("validate", tmp_path / "model.tflite", *options)
    assert (outcome.code, outcome.json["status"], outcome.json["reference"]) == (3, "peer failed", "tflite-runtime 0.1")
    assert cause in outcome.json["peer_failure"]


def test_a_peer_that_is_not_there_is_an_error(tmp_path):
    (tmp_path / "model.tflite").write_bytes(chain())
    assert "absent: No such file" in error_of(
        "validate", tmp_path / "model.tflite", "--peer-python", tmp_path / "absent"
    )
    (tmp_path / "python").write_text("#!/bin/sh\nexit 1")
    (tmp_path / "python").chmod(0o755)
    assert "does not start" in error_of("validate", tmp_path / "model.tflite", "--peer-python", tmp_path / "python")


def test_a_fault_in_a_weight_only_product_is_not_rounding(monkeypatch):
    """The node is checked with its DEQUANTIZE, since plain floats would take other kernels."""
    rng, builder = np.random.default_rng(15), ModelBuilder()  # no other test may find this model's stored plan
    levels = Spec.constant(rng.integers(-127, 128, (256, 256), np.int8), scale=0.01)
    weights = builder.op("DEQUANTIZE", [levels], Spec((256, 256)), version=2)
    builder.output(builder.op("FULLY_CONNECTED", [Spec((2, 256)), weights, np.ones(256, np.float32)], Spec((2, 256))))
    bind = narrow.bind_narrow
    monkeypatch.setattr(narrow, "bind_narrow", lambda to, work, codes: bind(to, work._replace(clamp=(-1, 1)), codes))
    report = validate(builder.build())
    assert (report.status, report.divergence.op) == ("mismatch", "FULLY_CONNECTED")


def quantized_transformer():
    """With the attention composite, only one of the peer's kernel sets counts, so they have no spread."""
    rng, main, rows, heads = np.random.default_rng(0), ModelBuilder(), Spec((64, 64)), Spec((1, 64, 2, 32))
    inner = main.subgraph()
    query, *_ = map(inner.input, [heads] * 3)
    inner.output(inner.op("NEG", [query], heads))
    name = "odml.scaled_dot_product_attention"
    attention = {"name": name, "decomposition_subgraph_index": inner.index, "composite_attributes": b""}
    x, column = main.input(rows), Spec((64, 1))
    for _ in range(6):
        mean = main.op("MEAN", [main.op("MUL", [x, x], rows), np.int32([1])], column, {"keep_dims": True})
        scale = main.op("RSQRT", [main.op("ADD", [mean, np.float32([1e-6])], column)], column)
        weights = Spec.constant(
            rng.integers(-127, 128, (64, 64), np.int8), scale=np.full(64, 0.002), zero_point=[0] * 64
        )
        operands = [main.op("MUL", [x, scale], rows), weights, np.zeros(64, np.float32)]
        y = main.op("FULLY_CONNECTED", operands, rows, {"asymmetric_quantize_inputs": True}, version=12)
        y = main.op("RESHAPE", [y, list(heads.shape)], heads)
        y = main.op("STABLEHLO_COMPOSITE", [y, y, y], heads, attention)
        x = main.op("ADD", [x, main.op("RESHAPE", [y, [64, 64]], rows)], rows)
    main.output(x)
    return main.build()


@pytest.mark.skipif("litert" not in oracle.peer.__name__, reason="tflite-runtime has no composites")
def test_fusing_may_tip_the_rounding_of_a_dynamic_range_model(monkeypatch):
    assert_matches_peer(model := quantized_transformer())
    ours = sides.Sides.ours

    def wrong_when_fused(self, content, inputs):
        gain = np.float32(1.2 if content == model and not self.engine.preserve else 1)
        return [[gain * each for each in arrays] for arrays in ours(self, content, inputs)]

    monkeypatch.setattr(sides.Sides, "ours", wrong_when_fused)
    report = validate(model)
    assert (report.status, report.divergence) == ("mismatch", None)
