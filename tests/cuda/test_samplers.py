"""Each CUDA sampler against the CPU's, which the other tests hold to TensorFlow."""

import numpy as np
import pytest
from sampling import FLOATS, draws, invoke, loaded, multinomial, stateful, stateless, stochastic_cast

from litejit import OpError
from litejit.kernels.cuda import driver
from litejit.models import Spec, one_op

INF = np.inf


def on_both(model, *inputs, times=2):
    return draws(model, *inputs, times=times, device="cuda"), draws(model, *inputs, times=times)


def assert_close(got, want, steps=4):
    """To a few units in the last place of the largest values."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    unit = {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(got.dtype.name) or steps * np.finfo(got.dtype).eps
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=unit, atol=unit)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniforms_are_identical(dtype, launched):
    for size in (1, 4, 7, 203):
        np.testing.assert_array_equal(*on_both(stateful("RandomUniform", [size], dtype)), strict=True)
    assert launched == ["fill"] * 8


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["RandomStandardNormal", "TruncatedNormal"])
def test_normals_are_close(name, dtype, launched):
    assert_close(*on_both(stateful(name, [3, 167], dtype)))
    assert launched == ["fill"] * 2


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integers_are_identical(dtype, launched):
    limits = np.iinfo(dtype)
    np.testing.assert_array_equal(*on_both(stateless("StatelessRandomUniformFullIntV2", [37], dtype), times=1))
    for bounds in ((3, 4), (max(limits.min, -7), 1000), (limits.min, limits.max), (limits.max - 9, limits.max)):
        model = stateless("StatelessRandomUniformIntV2", [37], dtype, *bounds)
        np.testing.assert_array_equal(*on_both(model, times=1), strict=True)
    assert launched == ["fill"] * 5


@pytest.mark.parametrize("counter", [(2**32 - 2, 5), (2**64 - 2, 5), (2**64 - 3, 2**64 - 1)])
def test_the_counter_carries(counter):
    model = stateless("StatelessRandomUniformV2", [40], np.float32, key=2**64 - 9, counter=counter)
    np.testing.assert_array_equal(*on_both(model, times=1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_parameterized_truncated_normal(dtype, launched):
    bounds = [(-2, 2), (0, INF), (-0.5, 0.7), (2.5, INF), (-INF, -3), (3, 3.25), (2, 4), (-4, -1)]
    for low, high in bounds[::3]:
        assert_close(*on_both(stateful("ParameterizedTruncatedNormal", [205], dtype, 0.25, 1.5, low, high), times=1))
    for length in (1, 13):
        model = stateful("ParameterizedTruncatedNormal", [8, length], dtype, 0, [1.25] * 8, *zip(*bounds))
        assert_close(*on_both(model))
    assert launched == ["parameterized"] * 7


def test_short_batches_share_a_window():
    assert_close(*on_both(stateful("ParameterizedTruncatedNormal", [41, 3], np.float32, 0, 1, [-1.5], [1])))


@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int64), (np.float64, np.int32), (np.float16, np.int64)])
def test_multinomial_is_identical(dtype, index, launched):
    rng = np.random.default_rng(0)
    for rows, classes, samples in ((1, 1, 3), (29, 3, 1), (5, 37, 9), (2, 700, 21)):
        logits = (3 * rng.standard_normal((rows, classes))).astype(dtype)
        logits[:, 1::3] = rng.choice([-INF, INF, np.nan], logits[:, 1::3].shape)
        np.testing.assert_array_equal(*on_both(multinomial(logits, samples, dtype=index), times=1), strict=True)
    assert launched == ["sum_weights", "_choose"] * 4


def test_a_row_with_no_finite_logit():
    logits = np.array([[0, 1], [-INF, np.nan]], np.float32)
    np.testing.assert_array_equal(*on_both(multinomial(logits, 3, "MULTINOMIAL")))
    model = one_op("Multinomial", [Spec([2, 2], np.float32), np.int32(3)], Spec([2, 3], np.int64), {"seed": 1})
    interpreter = loaded(model, device="cuda")
    with pytest.raises(OpError, match=r"\(Multinomial\), invoke: a row of logits has no finite value"):
        invoke(interpreter, logits)
    assert invoke(interpreter, np.ones((2, 2), np.float32))[0].max() < 2


@pytest.mark.parametrize(("dtype", "result"), [(np.float32, np.int32), (np.float64, np.int8), (FLOATS[1], np.int16)])
def test_stochastic_cast_is_identical(dtype, result, launched):
    x = np.random.default_rng(1).standard_normal(211) * 90
    x[::5] = np.resize([np.nan, INF, -INF, 3, -0.0, 3e9, -3e9, 127.5, -128.5, -0.25], 43)
    np.testing.assert_array_equal(*on_both(stochastic_cast(x.astype(dtype), result), times=1), strict=True)
    assert launched == ["count_draws", "cast"]


@pytest.mark.parametrize(
    "model",
    [
        stateful("RandomUniformInt", [3], np.int32, 5, 5),
        *(
            stateful("ParameterizedTruncatedNormal", [2, 3], np.float32, *law)
            for law in [(INF, 1, 0, 1), (0, [1, 0], 0, 1), (0, 1, 1, np.nan), (0, 1, -INF, INF), (0, 1e-30, 1e30, INF)]
        ),
    ],
    ids=range(6),
)
def test_bad_parameters_give_the_cpu_error(model):
    messages = []
    for device in ("cpu", "cuda"):
        with pytest.raises(OpError) as caught:
            draws(model, device=device)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_an_empty_output_launches_nothing(launched):
    assert draws(stateful("RandomUniform", [0, 3], np.float32), device="cuda").shape == (1, 0, 3)
    assert not launched


def test_no_cpu_kernel_gives_the_values(monkeypatch):
    model = stateful("RandomUniform", [50], np.float32)
    interpreter = loaded(model, device="cuda")
    steps = interpreter._graph.frame.stages[0].compiled.program.steps
    assert [step.kernel.name for step in steps if step.kernel] == ["skip"]
    monkeypatch.setattr(driver, "start", lambda *_: None)
    monkeypatch.setattr(driver, "allocate", lambda size, allocate=driver.allocate: zeroed(allocate(size)))
    assert not draws(model, device="cuda").any()


def zeroed(memory):
    driver.upload(np.zeros(memory.size, np.uint8), memory)
    return memory
