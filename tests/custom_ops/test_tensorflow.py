import importlib
import pkgutil

import image_and_text_cases
import numpy as np
import pytest
from scipy import special
from tensorflow_cases import CASES, RECORDED

import oracle
from litejit.custom_ops import tensorflow
from litejit.models import Spec, one_op

FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Erfc": special.erfc,
    "Erfinv": special.erfinv,
    "Expm1": np.expm1,
    "Lgamma": lambda x: special.gammaln(np.where(np.isinf(x), np.inf, x)),
    "Log1p": np.log1p,
    "Ndtri": special.ndtri,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tan": np.tan,
}


def run(name, arrays, dtypes, options=None, form="flex", fed=None):
    """The first `fed` arrays are inputs, and the rest are constants."""
    arrays = [np.asarray(array) for array in arrays]
    specs = [Spec(array.shape, array.dtype) for array in arrays[:fed]]
    model = one_op(name, specs + arrays[len(specs) :], [Spec((), dtype) for dtype in dtypes], options, form=form)
    return oracle.run(model, *arrays[:fed])


@pytest.fixture(scope="module")
def recorded():
    results = {}
    with np.load(RECORDED) as file:
        for key, array in file.items():
            results.setdefault(key.partition("/")[0], []).append(array)
    return results


@pytest.mark.parametrize("key", CASES)
def test_equals_tensorflow(key, recorded):
    name, arrays, attributes = CASES[key]
    expected = recorded[key]
    plain = {key: value for key, value in attributes.items() if not isinstance(value, np.dtype)}
    for options, form, fed in ((attributes, "flex", None), (plain, "custom", 1)):
        results = run(name, arrays, [array.dtype for array in expected], options, form, fed)
        # A sixth output is scratch of a batch norm.
        for result, wanted in zip(results[:5], expected[:5], strict=True):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind in "fc":
                tolerance = {16: 2e-3, 32: 3e-6, 64: 1e-13}[np.finfo(wanted.dtype).bits]
                np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(result, wanted)


def test_every_op_is_compared_with_an_oracle():
    modules = pkgutil.iter_modules(tensorflow.__path__, f"{tensorflow.__name__}.")
    names = [op.name for each in modules for op in getattr(importlib.import_module(each.name), "OPS", ())]
    recorded_apart = {case[0] for case in image_and_text_cases.CASES.values()}.intersection(names)
    names = [name for name in names if not name.startswith("ResourceScatter")]  # test_training.py has those
    assert sorted(names) == sorted(
        {*FUNCTIONS, *(case[0] for case in CASES.values()), *recorded_apart, "Assert", "NoOp"}
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_functions_are_accurate_everywhere(name, dtype):
    rng = np.random.default_rng(0)
    sizes = [10 ** rng.uniform(-37, 38, 2000), rng.uniform(0, 12, 2000), 1 + rng.uniform(-0.01, 0.01, 500)]
    sizes = np.concatenate([*sizes, [0, 1, 88.5, 89.3, 90, 3e38, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    expected, limits = FUNCTIONS[name](x.astype("f8")).astype(dtype), np.finfo(dtype)
    # SciPy's own float64 functions are off by more than the C library's.
    rtol, atol = (6 * limits.eps, limits.tiny) if dtype == "f4" else (1e-12, 1e-15 * (name == "Lgamma") + limits.tiny)
    np.testing.assert_allclose(run(name, [x], [dtype])[0], expected, rtol=rtol, atol=atol)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-6), ("f8", 1e-13)])
def test_digamma_equals_scipy(dtype, tolerance):
    rng = np.random.default_rng(0)
    x = np.concatenate([10 ** rng.uniform(-20, 20, 500), rng.uniform(-9, 9, 500)]).astype(dtype)
    np.testing.assert_allclose(run("Digamma", [x], [dtype])[0], special.digamma(x.astype("f8")), tolerance, tolerance)


def spread(low, high, signed=False):
    """Numbers of every magnitude between two powers of ten."""
    return lambda rng: 10 ** rng.uniform(low, high, 500) * rng.choice([-1, 1] if signed else [1], 500)


def between(low, high):
    return lambda rng: rng.uniform(low, high, 500)


# SciPy's function, an absolute tolerance for the ones that cross zero, and the inputs.
RARE_FUNCTIONS = [
    *(
        (f"Bessel{kind}", getattr(special, kind.lower()), 0, spread(-3, 2.8, True))
        for kind in ("I0", "I0e", "I1", "I1e")
    ),
    *((f"Bessel{kind}", getattr(special, kind.lower()), 0, spread(-3, 2.8)) for kind in ("K0", "K0e", "K1", "K1e")),
    *((f"Bessel{kind}", getattr(special, kind.lower()), 1e-14, spread(-3, 3)) for kind in ("J0", "J1", "Y0", "Y1")),
    ("Betainc", special.betainc, 0, spread(-2, 3), spread(-2, 3), between(0, 1)),
    ("Dawsn", special.dawsn, 0, spread(-3, 3, True)),
    ("Expint", special.expi, 1e-14, spread(-3, 2.8)),
    ("FresnelCos", lambda x: special.fresnel(x)[1], 0, spread(-3, 3, True)),
    ("FresnelSin", lambda x: special.fresnel(x)[0], 0, spread(-3, 3, True)),
    ("Igamma", special.gammainc, 0, spread(-2, 3), spread(-2, 3)),
    ("Igamma", special.gammainc, 0, between(99_500, 100_500), between(99_500, 100_500)),
    ("Igammac", special.gammaincc, 0, spread(-2, 3), spread(-2, 3)),
    ("Polygamma", special.polygamma, 1e-12, lambda rng: rng.integers(0, 8, 500), between(-20, 20)),
    ("Spence", special.spence, 0, spread(-3, 3)),
    ("Zeta", special.zeta, 0, between(1, 40), spread(-3, 3)),
]


@pytest.mark.parametrize("row", RARE_FUNCTIONS, ids=lambda row: row[0])
def test_rare_functions_equal_scipy(row):
    (name, function, atol, *makers), rng = row, np.random.default_rng(0)
    arrays = [make(rng) for make in makers]
    (result,) = run(name, [array.astype("f8") for array in arrays], ["f8"])
    np.testing.assert_allclose(result, function(*arrays), rtol=1e-11, atol=atol + 1e-250)


@pytest.mark.parametrize("seed", range(15))
def test_roll_equals_numpy(seed):
    rng = np.random.default_rng(seed)
    x = oracle.random_array(rng, rng.integers(0, 12, rng.integers(1, 4)), rng.choice(["u1", "f4", "c16"]))
    axes = rng.integers(-x.ndim, x.ndim, rng.integers(1, 4))
    shifts = rng.integers(-30, 30, axes.size)
    np.testing.assert_array_equal(run("Roll", [x, shifts, axes], [x.dtype], fed=2)[0], np.roll(x, shifts, axes))


def test_checks_that_hold_do_nothing():
    assert run("Assert", [True, [1.5]], []) == run("NoOp", [], []) == []


IMAGE, ROW = np.ones((1, 4, 4, 2), "f4"), np.ones(3, "f4")
WINDOW = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}


@pytest.mark.parametrize(
    ("name", "arrays", "options", "message"),
    [
        ("AddV2", [ROW, ROW.astype("f8")], None, "is float64; it must be float32"),
        ("Erf", [[1]], None, "must be a float"),
        ("BiasAdd", [IMAGE, ROW], None, r"must have the shape \[2\]"),
        ("CheckNumerics", [ROW * np.nan], {"message": "logits"}, "infinity or NaN: 'logits'"),
        ("EnsureShape", [ROW], {"shape": [4]}, r"must have the shape \[4\]"),
        ("MaxPool", [IMAGE], {**WINDOW, "data_format": "NCHW"}, "it must be NHWC"),
        ("MaxPool", [IMAGE], {**WINDOW, "ksize": [1, 1, 1, 2]}, "2 sizes between two 1s"),
        ("MaxPool", [IMAGE], {**WINDOW, "strides": [1, 0, 1, 1]}, "must list integers from 1"),
        ("DepthwiseConv2dNative", [IMAGE, IMAGE], WINDOW, "do not fit the channels"),
        ("Pack", [ROW, ROW], {"axis": "last"}, "must be an integer"),
        ("Roll", [ROW, 1, 1], None, "axis 1 is outside"),
        ("TensorScatterUpdate", [ROW, [[3]], ROW[:1]], None, "out of"),
        ("TensorScatterMax", [ROW, [[-1]], ROW[:1]], None, "out of"),
        ("SegmentSum", [ROW, [0, 2, 1]], None, "must be sorted"),
        ("Einsum", [ROW, IMAGE], {"equation": "i,abci->a"}, "does not fit the equation"),
        ("Einsum", [ROW], {"equation": "i->ii"}, "does not follow"),
        ("MatrixInverse", [IMAGE[0, :2, :2]], None, "Singular"),
        ("ConcatV2", [], None, "0 inputs"),
        ("Conv2DBackpropFilter", [IMAGE, [2, 2, 2, 3], IMAGE], WINDOW, "does not convolve the shape"),
        ("Conv2DBackpropFilter", [IMAGE, [2, 2, 3, 2], IMAGE], WINDOW, "does not fit 2 channels"),
        ("MaxPoolGrad", [IMAGE, IMAGE, IMAGE[:, 1:]], WINDOW, r"must have the shape \[1, 4, 4, 2\]"),
        ("MaxPoolGradWithArgmax", [IMAGE, IMAGE, np.full(IMAGE.shape, 32)], WINDOW, "outside its image"),
        ("MatrixDiagPartV3", [IMAGE, [0, 2], ROW[0]], None, "not all inside"),
        ("MatrixDiagV3", [ROW, 0, 2, 2, ROW[0]], None, r"must have the shape \[2\]"),
        ("Betainc", [ROW * 1e30, ROW * 1e30, ROW / 2], None, "does not converge"),
    ],
)
def test_bad_nodes_are_refused(name, arrays, options, message):
    with pytest.raises(RuntimeError, match=message):
        run(name, arrays, ["f4"], options)


def test_a_failed_assertion_shows_its_data():
    with pytest.raises(RuntimeError, match=r"an assertion failed: \[\[1.5\]\]"):
        run("Assert", [False, [1.5]], [])
