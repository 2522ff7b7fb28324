"""NumericVerify against LiteRT."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, run

LEVELS, FLOATS = np.array([-3, 0, 40], np.int8), np.array([-2.4, -1, 21], np.float32)


def model(tolerance, enforced):
    options = {"tolerance": tolerance, "log_if_failed": enforced}
    return one_op("NumericVerify", [Spec((3,), np.int8, 0.5, 2), Spec((3,))], Spec((3,)), options)


@pytest.mark.parametrize(("tolerance", "enforced"), [(5.0, True), (1.0, False), (0.05, True)])
def test_it_gives_the_errors(tolerance, enforced):
    assert_matches_peer(model(tolerance, enforced), LEVELS, FLOATS)


def test_an_error_beyond_the_tolerance_fails_the_invoke():
    with pytest.raises(OpError, match=r"element 2 .* is 19\.0 where the float model has 21\.0"):
        run(model(1.0, True), LEVELS, FLOATS)
