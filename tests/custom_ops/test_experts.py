import numpy as np
import pytest

from litejit import OpError, validate
from litejit.interpreter import Interpreter
from litejit.models import Spec, one_op
from oracle import random_array, run, run_peer

EXPERTS, ACTIVE, MODEL, HIDDEN = 5, 2, 70, 38


def mixture(weight_type="fp32", stored="FLOAT32", groups=(1, 1, 1), **options):
    rng, weights = np.random.default_rng(0), []
    for (columns, depth), count in zip([(HIDDEN, MODEL), (HIDDEN, MODEL), (MODEL, HIDDEN)], groups):
        shape = columns, EXPERTS, 1, depth // 2 if (weight_type, stored) == ("int4", "INT8") else depth
        if weight_type == "fp32":
            weights.append(random_array(rng, shape, np.float32) / 8)
        else:
            weights.append(Spec.constant(random_array(rng, shape, np.int8) >> 4 * (stored == "INT4"), stored))
            scales = rng.uniform(0.5, 1, (columns, EXPERTS, 1, count)) / (512 if weight_type == "int8" else 32)
            weights.append(scales.astype(np.float32))
    sizes = {"num_experts": EXPERTS, "num_active_experts": ACTIVE, "model_dim": MODEL, "hidden_dim": HIDDEN}
    tokens, gains = Spec((1, 3, MODEL)), random_array(rng, (1, 1, 1, EXPERTS), np.float32)
    inputs = [tokens, Spec((1, 3, ACTIVE)), Spec((1, 3, ACTIVE), np.int32), *weights, gains]
    return one_op("moe", inputs, tokens, {**sizes, "weight_type": weight_type, **options})


def routed(count):
    """Some choices are negative, and some tokens choose one expert twice."""
    rng = np.random.default_rng(count)
    x, shares = (random_array(rng, (1, count, width), np.float32) for width in (MODEL, ACTIVE))
    return x, shares, rng.integers(-EXPERTS, EXPERTS, shares.shape, np.int32)


@pytest.mark.parametrize(
    "keywords",
    [
        {"renormalized_top_weights": False},
        {"weight_type": "int8", "stored": "INT8", "activation": "gelu_tanh"},
        {"weight_type": "int4", "stored": "INT4", "activation": "silu"},
        {"weight_type": "int4", "stored": "INT8", "activation": "silu", "groups": (7, 7, 2)},
        {"weight_type": "int4", "stored": "INT4", "activation": "silu", "groups": (3, 8, 40)},
    ],
)
def test_experts_match_litert_through_resizes(keywords):
    model = mixture(**keywords)
    interpreter = Interpreter(model_content=model, num_threads=2)
    for count in (3, 1, 61, 3):
        inputs = routed(count)
        for details, values in zip(interpreter.get_input_details(), inputs):
            interpreter.resize_tensor_input(details["index"], values.shape)
        interpreter.allocate_tensors()
        for details, values in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(details["index"], values)
        for _ in range(2):
            interpreter.invoke()
        result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_allclose(result, run_peer(model, *inputs, resolver="AUTO")[0], atol=2e-5, rtol=1e-5)


def test_validate_compares_it_though_only_xnnpack_has_the_op():
    assert validate(mixture(), list(routed(3)), invokes=1).status == "passed"


def test_int4_rows_of_odd_length_equal_the_same_in_int8():
    rng = np.random.default_rng(0)
    levels, scales = random_array(rng, (3, 7, 2, 7), np.int8) >> 4, np.full((7, 2), 0.1, np.float32)
    inputs = random_array(rng, (4, 7), np.float32), np.ones(4, np.float32), np.array([0, 1, 1, 0], np.int32)

    def model(weight_type):
        weights = [each for layer in levels for each in (Spec.constant(layer, weight_type.upper()), scales)]
        operands = [*(Spec(each.shape, each.dtype) for each in inputs), *weights, [1.0, 2.0]]
        sizes = {"num_experts": 2, "num_active_experts": 1, "model_dim": 7, "hidden_dim": 7}
        return one_op("moe", operands, Spec((4, 7)), {**sizes, "weight_type": weight_type, "activation": "silu"})

    np.testing.assert_allclose(
        run(model("int4"), *inputs), run_peer(model("int8"), *inputs, resolver="AUTO"), atol=1e-5
    )


def test_no_tokens_give_no_results():
    assert run(mixture(), *routed(0))[0].shape == (1, 0, MODEL)


@pytest.mark.parametrize("choice", [EXPERTS, -EXPERTS - 1])
def test_an_unknown_expert_is_an_error(choice):
    x, shares, choices = routed(3)
    choices[0, 2, 1] = choice
    with pytest.raises(OpError, match="expert index is out of range"):
        run(mixture(), x, shares, choices)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"activation": "relu"}, "must be gelu or gelu_tanh or silu"),
        ({"num_active_experts": 6}, "from 1 to 5"),
        ({"num_active_experts": 3}, "must hold 9 float32 values"),
        ({"hidden_dim": 2**31 - 1}, "constant float32 values"),
        ({"model_dim": 64}, "does not divide into tokens"),
        ({"weight_type": "int8", "stored": "INT8", "groups": (1, 2, 1)}, "must hold 190 constant float32 values"),
    ],
)
def test_options_that_do_not_fit_are_refused(keywords, message):
    with pytest.raises(OpError, match=message):
        Interpreter(model_content=mixture(**keywords)).allocate_tensors()
