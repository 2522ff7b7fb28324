"""Attention as a composite and as a custom op. Sizes are few, as each new tile is a compile."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax

from litejit import OpError, custom_op, validate
from litejit.interpreter import Interpreter, OpResolverType
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import custom_options
from oracle import random_array, run, run_peer

NAME = "odml.scaled_dot_product_attention"
QUERY, GROUPED, MASK = (1, 8, 4, 8), (1, 8, 2, 8), (1, 1, 8, 8)
USUAL = QUERY, GROUPED, GROUPED, MASK


def arrays(shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [random_array(rng, shape, dtype) for shape in shapes]


def composite(shapes, attributes=None, name=NAME, dtype=np.float32):
    """Its decomposition is wrong: it gives the query back."""
    main, specs = ModelBuilder(), [Spec(shape, dtype) for shape in shapes]
    inner = main.subgraph()
    query, *_ = map(inner.input, specs)
    inner.output(inner.op("RESHAPE", [query, list(shapes[0])], specs[0]))
    raw = attributes if isinstance(attributes, bytes) else custom_options(attributes or {}).raw
    options = {"name": name, "decomposition_subgraph_index": inner.index, "composite_attributes": raw}
    main.output(main.op("STABLEHLO_COMPOSITE", specs, specs[0], options))
    return main.build()


def custom(shapes, options=b""):
    return one_op(NAME, [*map(Spec, shapes)], Spec(shapes[0]), options)


def in_numpy(query, key, value, mask=0, scale=None):
    key, value = (each.repeat(query.shape[2] // each.shape[2], 2) for each in (key, value))
    scores = np.einsum("btnh,bsnh->bnts", query, key) * (scale or query.shape[3] ** -0.5)
    return np.einsum("bnts,bsnh->btnh", softmax(scores + mask, -1), value)


@pytest.mark.parametrize("build", [composite, custom])
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        (USUAL, {}),
        (USUAL[:3], {"scale": -0.5}),
        (USUAL, {"scale": 0.25, "logit_cap": 1.5}),
        (USUAL, {"scale": 2, "logit_cap": 1, "is_causal": True}),
        (USUAL, bytes(4)),
        ((QUERY, QUERY, QUERY, (1, 4, 8, 8)), {}),
        ((QUERY, (1, 8, 1, 8), (1, 8, 1, 8), (8, 8)), {}),
        ((QUERY, QUERY, (1, 8, 1, 8), MASK), {}),
        (((2, 8, 4, 8), (2, 8, 2, 8), (2, 8, 2, 8), (2, 1, 8, 8)), {}),
        (((2, 8, 4, 8), GROUPED, GROUPED, (8,)), {}),
        (((1, 1, 16, 8), GROUPED, GROUPED, (1, 1, 1, 8)), {}),
    ],
)
def test_attention_matches_litert(build, shapes, options):
    model, inputs = build(shapes, options), arrays(shapes)
    (ours,), (theirs,) = run(model, *inputs), run_peer(model, *inputs, resolver="AUTO")
    assert not np.allclose(theirs, inputs[0])
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "keywords"),
    [
        (USUAL, {"dtype": np.float16}),
        ((QUERY, GROUPED, (1, 8, 2, 4), MASK), {}),
        ((QUERY, GROUPED, GROUPED, (1, 1, 8, 1)), {}),
        *((USUAL, {"name": f"odml.{name}"}) for name in ("rms_norm", "cache_update", "runtime_bmm", "sdpa_transposed")),
    ],
)
def test_other_composites_are_decomposed_as_in_litert(shapes, keywords):
    model, inputs = composite(shapes, **keywords), arrays(shapes, keywords.get("dtype", np.float32))
    for (result,) in (run(model, *inputs), run_peer(model, *inputs, resolver="AUTO")):
        np.testing.assert_array_equal(result, inputs[0])


@pytest.mark.parametrize("resolver", OpResolverType)
def test_the_resolver_type_decides_as_in_litert_and_is_pickled(resolver):
    model, inputs = composite(USUAL), arrays(USUAL)
    interpreter = pickle.loads(pickle.dumps(Interpreter(model_content=model, experimental_op_resolver_type=resolver)))
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(result, run_peer(model, *inputs, resolver=resolver.name)[0], atol=1e-5)


def test_validate_does_not_trust_the_decomposition():
    assert validate(composite(USUAL), every_node=True).status == "passed"
    decomposed = custom_op("STABLEHLO_COMPOSITE")(lambda query, *_: query.copy())
    assert validate(composite(USUAL), custom_ops=[decomposed]).status == "mismatch"


def test_one_interpreter_takes_shapes_and_a_float64_scale_that_litert_does_not():
    interpreter = Interpreter(model_content=custom(USUAL, {"scale": 0.3}))
    for shapes in (
        ((2, 8, 4, 8), (2, 8, 1, 8), (2, 8, 1, 8), MASK),
        ((1, 0, 4, 8), GROUPED, GROUPED, (8,)),
        (QUERY, (1, 7, 2, 8), (1, 7, 2, 6), (1, 1, 1, 7)),
        USUAL,
    ):
        inputs = arrays(shapes)
        inputs[3][..., 2] = -np.inf
        for details, values in zip(interpreter.get_input_details(), inputs):
            interpreter.resize_tensor_input(details["index"], values.shape)
        interpreter.allocate_tensors()
        for details, values in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_allclose(result, in_numpy(*inputs, scale=0.3), atol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ((QUERY, (1, 8, 3, 8), GROUPED), "divide the heads"),
        ((QUERY, (1, 0, 2, 8), (1, 0, 2, 8)), "must not be empty"),
        ((QUERY, GROUPED, (1, 7, 2, 8)), "as many as the values"),
        ((QUERY, GROUPED, GROUPED, (1, 2, 8, 8)), "cannot broadcast the mask"),
        ((QUERY[1:], GROUPED, GROUPED), "rank 4"),
    ],
)
def test_operands_that_do_not_fit_are_refused(shapes, message):
    with pytest.raises(OpError, match=message):
        Interpreter(model_content=custom(shapes)).allocate_tensors()
