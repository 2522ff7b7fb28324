"""`litejit.random` with `out` on the GPU."""

import numpy as np
import pytest

from litejit import random
from litejit.kernels.cuda import driver

SEED = 3, 4
LOGITS = np.arange(12, dtype=np.float32).reshape(3, 4) / 4


class Out:
    """A caller's array, `skip` elements into its allocation and with bytes on both sides that must not change."""

    def __init__(self, shape, dtype, skip=0, **changes):
        self.host = np.zeros(shape, dtype)
        self.span = slice(start := 32 + skip * self.host.itemsize, start + self.host.nbytes)
        self.memory = driver.allocate(self.span.stop + 32)
        driver.upload(np.full(self.memory.size, 7, np.uint8), self.memory)
        interface = getattr(self.memory, "__cuda_array_interface__", None) or self.memory.__array_interface__
        data = interface["data"][0] + start, False
        self.__cuda_array_interface__ = {"shape": shape, "typestr": self.host.dtype.str, "data": data, "version": 3}
        self.__cuda_array_interface__ |= changes

    def values(self):
        driver.download(self.memory, raw := np.empty(self.memory.size, np.uint8))
        assert (np.delete(raw, self.span) == 7).all()
        return raw[self.span].view(self.host.dtype).reshape(self.host.shape)


EXACT = {
    "uniform": lambda **out: random.stateless_uniform((5, 7), SEED, **out),
    "range": lambda **out: random.stateless_uniform((5, 3), SEED, -2, [1, 2, 3], **out),
    "integers": lambda **out: random.stateless_uniform((9,), SEED, -5, 5, np.int64, **out),
    "categorical": lambda **out: random.stateless_categorical(LOGITS, 5, SEED, **out),
    "cast": lambda **out: random.stochastic_cast(LOGITS, np.int32, SEED, **out),
    "generator": lambda **out: random.Generator.from_seed(1).uniform((), **out),
}
CLOSE = {
    "normal": lambda **out: random.stateless_normal((11,), SEED, 1, 2, **out),
    "truncated": lambda **out: random.stateless_truncated_normal((11,), SEED, **out),
    "bounded": lambda **out: random.stateless_parameterized_truncated_normal(
        (5, 2, 3), SEED, [[0], [1]], [1, 2, 3], **out
    ),
}


@pytest.mark.parametrize("name", [*EXACT, *CLOSE])
def test_a_device_array_is_filled_in_place(name, launched):
    draw = (EXACT | CLOSE)[name]
    expected = draw()
    for skip in (0, 1):
        out = Out(expected.shape, expected.dtype, skip)
        assert draw(out=out) is out
        np.testing.assert_allclose(out.values(), expected, rtol=0, atol=2e-6 * (name in CLOSE))
    assert launched


def test_an_empty_array(launched):
    assert random.stateless_normal((0, 2), SEED, 1, 2, out=(out := Out((0, 2), np.float32))) is out
    assert not launched


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strides": (4, 8)}, "C-contiguous"),
        ({"data": (64, True)}, "writable"),
        ({"data": (66, False)}, "aligned"),
        ({"data": (-64, False)}, "no array has"),
        ({"data": (None, False)}, "no array has"),
        ({"mask": object()}, "mask"),
        ({"typestr": ">f4"}, "the result is float32"),
    ],
)
def test_unfit_arrays_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        random.stateless_uniform((2, 3), SEED, out=Out((2, 3), np.float32, **changes))


def test_other_samplers_say_that_they_need_the_cpu():
    out = Out((4,), np.float32)
    with pytest.raises(ValueError, match="CPU only"):
        random.stateless_gamma((4,), SEED, 2.0, out=out)
    with pytest.raises(ValueError, match="CPU only"):
        random.stateless_uniform((4,), SEED, alg="threefry", out=out)
