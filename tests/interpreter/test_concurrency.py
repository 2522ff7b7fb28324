"""Interpreters in parallel threads, and forks in the middle of another thread's work."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from toy_ops import allocated, call, chain, ints

from litejit import Op, custom_op, kernel
from litejit.interpreter import resolver
from litejit.jit import atomics, cache, compiled, compiler, padded_zeros
from litejit.models import Spec

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

WIDE = chain("Increment", "Increment", spec=Spec([1000], np.int32))


def check_wide(interpreter, value=1):
    np.testing.assert_array_equal(call(interpreter, np.full(1000, value, np.int32)), value + 2)


def succeeds_in_a_child(action):
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


@kernel
def meet_kernel(flags, out):
    atomics.add(flags, 0, 1)
    while not atomics.load(flags, 1):
        atomics.yield_core()
    out[0] = 7


class Meeting:
    """An op that stays in native code until it is let go."""

    def __init__(self):
        self.flags = flags = padded_zeros(2, np.int64)

        @custom_op("Meet")
        class Meet(Op):
            def prepare(self, node):
                node.run(meet_kernel, flags, node.output.flat)

        self.op = Meet

    def wait_for(self, count):
        for _ in range(60_000):
            if self.flags[0] == count:
                return
            time.sleep(0.001)
        pytest.fail(f"only {self.flags[0]} of {count} threads arrived")

    def end(self):
        self.flags[1] = 1


def test_separate_interpreters_are_in_native_code_at_once():
    meeting = Meeting()
    with ThreadPoolExecutor(3) as pool:
        results = [pool.submit(call, allocated(chain("Meet"), meeting.op), ints(0)) for _ in range(3)]
        try:
            meeting.wait_for(3)
        finally:
            meeting.end()
    assert [each.result() for each in results] == [7] * 3


def test_threads_create_run_and_close_their_own_interpreters():
    def work(value):
        with allocated(WIDE, num_threads=1 + value % 3) as interpreter:
            for turn in range(20):
                check_wide(interpreter, 100 * value + turn)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(24)))


def test_a_fork_during_another_threads_invoke():
    meeting, resting = Meeting(), allocated(WIDE, num_threads=2)
    busy = allocated(chain("Increment", "Meet", spec=Spec([1000], np.int32)), meeting.op, num_threads=2)
    check_wide(resting)

    def in_the_child():
        with pytest.raises(RuntimeError, match="middle of another call"):
            busy.invoke()
        check_wide(resting)
        resting.close()
        check_wide(allocated(WIDE, num_threads=2))

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(busy.invoke)
        try:
            meeting.wait_for(1)
            assert succeeds_in_a_child(in_the_child)
        finally:
            meeting.end()
    result.result()
    check_wide(resting)


def fork_in_the_middle(monkeypatch, module, name, work):
    """Fork while a thread is inside `module.name` with a lock of its own, as Numba's or an import's would be."""
    inside, lock, original = threading.Event(), threading.Lock(), getattr(module, name)

    def slow(*arguments):
        with lock:
            inside.set()
            time.sleep(0.1)
            return original(*arguments)

    monkeypatch.setattr(module, name, slow)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        assert inside.wait(60)
        assert succeeds_in_a_child(work)
    result.result()


def test_a_fork_during_another_threads_compile(monkeypatch):
    def compile_and_run():
        number, out = os.getpid(), np.zeros(1, np.int64)

        @kernel
        def store(out):
            out[0] = number

        store(out)
        assert out[0] == number

    monkeypatch.setattr(cache, "store", lambda *_: None)
    fork_in_the_middle(monkeypatch, compiler, "compile_kernel", compile_and_run)


def test_a_fork_during_another_threads_import_of_an_op(monkeypatch):
    monkeypatch.setattr(cache, "map_data", lambda _: None)  # a stored plan would import no op
    fork_in_the_middle(monkeypatch, resolver, "_ops_of", lambda: allocated(chain("NEG")))


def test_a_fork_while_another_thread_finds_a_kernels_key(monkeypatch):
    forked, inside, digest_of = threading.Event(), threading.Event(), compiled.digest_of

    def slow(function):
        if threading.current_thread() is not threading.main_thread():
            inside.set()
            forked.wait(150)
        return digest_of(function)

    def work():
        return compiled.Kernel(meet_kernel.function)._digest

    monkeypatch.setattr(compiled, "digest_of", slow)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        assert inside.wait(60)
        succeeded = succeeds_in_a_child(work)
        forked.set()
    assert succeeded and result.result() == work()
