"""Work that is shared among forks arrives whole, whatever becomes of them."""

import os
import signal
import time

import numba  # noqa: F401 (with it loaded, this process takes jobs too)
import pytest

from litejit.jit import parallel


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_cores", lambda: 3)


def processes_used(in_a_helper):
    parent, delivered, (reading, writing) = os.getpid(), [], os.pipe()

    def job(number):
        if os.getpid() != parent:
            os.write(writing, b"." * 8)
            in_a_helper()
        elif not delivered:
            os.read(reading, 1)  # until a helper has taken a job
        return f"{number} {os.getpid()}".encode()

    parallel.in_parallel([lambda at=at: job(at) for at in range(8)], lambda *pair: delivered.append(pair))
    os.close(reading), os.close(writing)
    assert sorted((number, int(result.split()[0])) for number, result in delivered) == [(at, at) for at in range(8)]
    return {int(result.split()[1]) for _, result in delivered}


def test_helpers_do_some_of_the_work_and_are_gone_afterwards():
    helpers = processes_used(lambda: None) - {os.getpid()}
    assert helpers
    for helper in helpers:
        with pytest.raises(ChildProcessError):
            os.waitpid(helper, os.WNOHANG)


@pytest.mark.parametrize(
    "fault",
    [lambda: 1 / 0, lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: time.sleep(600)],
    ids=["raises", "is killed", "hangs"],
)
def test_what_a_helper_drops_is_done_again(fault, monkeypatch):
    monkeypatch.setattr(parallel, "_PATIENCE", 0.05)
    assert processes_used(fault) == {os.getpid()}


def test_it_works_where_nothing_may_fork(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    delivered = {}
    parallel.in_parallel([lambda at=at: bytes([at]) for at in range(8)], delivered.__setitem__)
    assert delivered == {at: bytes([at]) for at in range(8)}
