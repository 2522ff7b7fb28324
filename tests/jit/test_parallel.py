"""Work that is shared among forks arrives whole, whatever becomes of them."""

import os
import signal
import sys
import threading
import time
import weakref

import numba  # noqa: F401 (with it loaded, this process takes jobs too)
import pytest

from litejit.jit import parallel
from litejit.jit.collector import without_collector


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


def test_a_dead_proxy_among_the_programs_objects_is_left_alone():
    proxy = weakref.proxy(threading.Event())
    assert processes_used(lambda: None) - {os.getpid()}
    with pytest.raises(ReferenceError):
        proxy.is_set()


def test_helpers_finalize_none_of_the_programs_objects(monkeypatch):
    parent, (reading, writing) = os.getpid(), os.pipe()

    class Resource:
        def __init__(self, name):
            self.name = name

        def __del__(self):
            if os.getpid() != parent:
                os.write(writing, self.name)

    def hold():
        local.resource = Resource(b"a thread's ")
        barrier.wait(), barrier.wait()

    def compile_beside_garbage():
        garbage = Resource(b"garbage ")
        garbage.cycle = garbage
        del garbage
        return [[] for _ in range(10_000)], processes_used(lambda: None)  # a collection is due

    local, barrier = threading.local(), threading.Barrier(2)
    (thread := threading.Thread(target=hold, daemon=True)).start()
    barrier.wait()
    monkeypatch.setattr(sys, "stdout", Resource(b"stdout "))  # a file would write its buffer a second time
    without_collector(compile_beside_garbage)
    monkeypatch.undo()
    barrier.wait(), thread.join(), os.close(writing)
    with open(reading, "rb") as finalized:
        assert finalized.read() == b""


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_a_containers_quota_bounds_the_helpers(files, most, tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(parallel, "_CGROUP", str(tmp_path))
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert parallel._cores() == most
