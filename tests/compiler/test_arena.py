"""The planner never lets live memory overlap, and never needs more of it than LiteRT's rule."""

import itertools

import numpy as np
import pytest
from toy_ops import allocated, chain

from litejit.compiler.arena import Request, plan
from litejit.models import Spec


def rounded(size):
    return (size + 63) // 64 * 64


def meet(a, b):
    return a.first <= b.last and b.first <= a.last


def litert_size(requests):
    """Whole-run tensors by index, then by falling size and first use; each in the tightest gap, or else on top."""
    end = max(request.last for request in requests)
    whole = [request for request in requests if (request.first, request.last) == (0, end)]
    rest = sorted((each for each in requests if each not in whole), key=lambda each: (-each.size, each.first))
    placed = []
    for request in whole + rest:
        if request.size:
            taken = sorted((start, start + rounded(other.size)) for start, other in placed if meet(request, other))
            floors = [0, *itertools.accumulate((stop for _, stop in taken), max)]
            gaps = [(start - floor, floor) for floor, (start, _) in zip(floors, taken) if start - floor >= request.size]
            placed.append((min(gaps)[1] if gaps else floors[-1], request))
    return max((start + rounded(request.size) for start, request in placed), default=0)


def random_requests(rng, count):
    """Mostly short lives, as in a chain of layers, with skip connections, repeated sizes and empty tensors."""
    steps = int(rng.integers(1, count + 1))
    sizes = rng.integers(0, 10 ** rng.integers(1, 6), rng.integers(1, count + 1))
    requests = []
    for _ in range(count):
        first = int(rng.integers(steps))
        last = min(steps, first + int(rng.choice([0, 1, 1, 1, 2, rng.integers(steps + 1)])))
        requests.append(Request(int(rng.choice(sizes)), *((0, steps) if rng.random() < 0.05 else (first, last))))
    return requests


def assert_sound(requests, offsets, total):
    size, first, last = np.array(requests).T
    start = np.array(offsets)
    assert (start % 64 == 0).all() and (start >= 0).all() and (start + size <= total).all()
    share_time = (first[:, None] <= last) & (first <= last[:, None])
    share_bytes = np.maximum(start[:, None], start) < np.minimum((start + size)[:, None], start + size)
    assert not np.triu(share_time & share_bytes, 1).any()


@pytest.mark.parametrize("seed", range(10))
def test_plans_are_sound_and_no_larger_than_literts(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        requests = random_requests(rng, int(rng.integers(1, 60)))
        offsets, total = plan(requests)
        assert_sound(requests, offsets, total)
        assert total <= litert_size(requests)


def test_a_crowded_plan_is_sound():
    requests = random_requests(np.random.default_rng(0), 600) + [Request(100, 0, 5)] * 700
    assert_sound(requests, *plan(requests))


def test_nothing_needs_no_arena():
    assert plan([]) == ([], 0)
    assert plan([Request(0, 0, 3)]) == ([0], 0)


@pytest.mark.parametrize(("name", "tensors"), [("Increment", 1), ("NativeWrap", 2)])
def test_a_chain_needs_two_tensors_or_one_in_place(name, tensors):
    interpreter = allocated(chain(*[name] * 30, spec=Spec([1024], np.int32)))
    assert interpreter._graph.frame.stages[0].compiled.layout.size == tensors * 4096
