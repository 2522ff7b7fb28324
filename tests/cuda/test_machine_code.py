"""What only compiled code can show: its PTX, and on a GPU, fills that are wider than the grid."""

import re

import cuda_driver
import numpy as np
import pytest
from numba import cuda
from sampling import draws, multinomial, stateful, stochastic_cast

from litejit.kernels.cuda import fills
from litejit.kernels.cuda.primitives import SIMULATED

pytestmark = pytest.mark.skipif(SIMULATED, reason="the simulator compiles nothing")
LARGE = 9_000_001  # more groups than a grid has threads


@pytest.mark.parametrize("maker", [fills._uniforms, fills._normals])
def test_a_fill_is_straight_float32_code_with_a_vector_store(maker):
    from numba.cuda.typing.typeof import typeof

    signature = tuple(map(typeof, ((np.uint64(0),) * 3, 0, 0, np.zeros(1, np.float32))))
    ptx, _ = cuda.compile_ptx(fills._filler(maker, "float32", 4).py_func, signature, cc=(9, 0))
    assert re.search(r"st\.global\.v4\.[fbu]32", ptx)
    assert ptx.count("mul.wide.u32") >= 18  # Philox in 32-bit registers
    assert not re.search(r"\bcall\b|\.local|\.f64", ptx)


@pytest.mark.skipif(cuda_driver.is_installed(), reason="it needs a GPU")
def test_large_outputs():
    rng = np.random.default_rng(0)
    for model, tolerance in (
        (stateful("RandomUniform", [LARGE], np.float32), 0),
        (stateful("RandomStandardNormal", [LARGE], np.float32), 2e-6),
        (stateful("TruncatedNormal", [LARGE], np.float64), 1e-14),
        (stateful("ParameterizedTruncatedNormal", [100_001], np.float64, 0, 1, 0.5, np.inf), 1e-14),
        (stochastic_cast(rng.integers(-400, 400, LARGE).astype(np.float32) / 4, np.int32), 0),
        (multinomial(rng.standard_normal((9000, 300)), 5), 0),
        (multinomial(rng.standard_normal((3, 50_000)), 10_000), 0),
    ):
        np.testing.assert_allclose(draws(model, device="cuda"), draws(model), rtol=0, atol=tolerance)
