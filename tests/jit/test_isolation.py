"""Compiling a kernel leaves the user's own Numba code as it was, and survives signals."""

import gc
import os
import signal
import subprocess
import sys
import threading

import llvmlite.binding
import numba
import numba.extending
import numpy as np
import pytest

from litejit import kernel
from litejit.jit import compiler, interrupts


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("LITEJIT_CACHE_DIR", str(tmp_path))


def call_in_a_kernel(function, *values):
    unique = os.urandom(8).hex()  # so that it is compiled, whatever this process has loaded

    @kernel
    def apply(x):
        x[0] = function(x[0], x[1]) if len(unique) else 0

    apply(x := np.array(values))
    return x[0]


def test_a_helper_stays_unknown_to_numba():
    def quotient(a, b):
        return a // b

    assert call_in_a_kernel(quotient, 7, 2) == 3
    with pytest.raises(numba.TypingError, match="quotient"):
        numba.njit(lambda a, b: quotient(a, b))(1, 0)
    numba.extending.register_jitable(quotient)
    assert call_in_a_kernel(quotient, 7, 0) == 0
    with pytest.raises(ZeroDivisionError):
        numba.njit(lambda a, b: quotient(a, b))(1, 0)


def test_a_function_under_njit_keeps_its_own_rules_and_code():
    offset = 1
    inner = numba.njit(lambda a, b: a // b + offset)
    outer = numba.njit(lambda a, b: inner(a, b))
    assert call_in_a_kernel(outer, 7, 2) == 4
    assert not inner.signatures and not outer.signatures
    with pytest.raises(ZeroDivisionError):
        outer(1, 0)
    offset = 10
    assert (call_in_a_kernel(outer, 7, 2), outer(7, 2)) == (13, 4)  # Numba froze the offset


def test_a_function_under_njit_in_a_tuple_keeps_its_own_rules():
    quotient = numba.njit(lambda a, b: a // b)
    table = (quotient,)
    assert call_in_a_kernel(lambda a, b: table[0](a, b), 7, 2) == 3
    with pytest.raises(ZeroDivisionError):
        quotient(1, 0)


def test_a_function_under_njit_keeps_its_signature():
    assert call_in_a_kernel(numba.njit("int64(float64, float64)")(lambda a, b: a / b), 7.0, 2.0) == 3


def test_a_signal_waits_unless_it_is_repeated():
    def press_twice(**options):
        with pytest.raises(KeyboardInterrupt), interrupts.deferred(**options):
            for _ in range(2):
                signal.raise_signal(signal.SIGUSR1)
                survived.append(options)

    survived, before = [], signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        press_twice()
        press_twice(unless_repeated=True)
    finally:
        assert signal.signal(signal.SIGUSR1, before) is signal.default_int_handler
    assert survived == [{}, {}, {"unless_repeated": True}]


def test_an_interrupt_in_a_finalizer_of_the_compiler_is_not_lost(monkeypatch):
    class Cycle:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def leave_garbage(*arguments, compile_kernel=compiler.compile_kernel):
        cycle = Cycle()
        cycle.itself = cycle
        return compile_kernel(*arguments)

    monkeypatch.setattr(compiler, "compile_kernel", leave_garbage)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            call_in_a_kernel(lambda a, b: a + b, 1, 2)
    finally:
        signal.signal(signal.SIGINT, before)
    assert gc.isenabled()


def test_a_compile_leaves_no_finalizer_for_later(monkeypatch):
    gc.collect()
    assert call_in_a_kernel(lambda a, b: a + b, 1, 2) == 3
    late = []
    monkeypatch.setattr(llvmlite.binding.ffi.ObjectRef, "__del__", lambda self: late.append(type(self)))
    gc.collect()
    assert not late


def test_another_thread_may_compile():
    results = []
    thread = threading.Thread(target=lambda: results.append(call_in_a_kernel(lambda a, b: a - b, 3, 1)))
    thread.start()
    thread.join()
    assert results == [2]


INTERRUPTED_IMPORT = """
import signal, sys
import numpy as np
from litejit import kernel

@kernel
def double(x):
    x[0] *= 2

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda _, args: _ == "import" and args[0] == "numba.core.cpu" and signal.raise_signal(signal.SIGINT))
x = np.ones(1)
try:
    double(x)
except KeyboardInterrupt:
    print(x[0])
double(x)
import numba
print(x[0], numba.njit(lambda x: x + 1)(1))
"""


def test_an_interrupt_does_not_leave_numba_half_imported():
    printed = subprocess.check_output([sys.executable, "-c", INTERRUPTED_IMPORT], text=True)
    assert printed.split() == ["1.0", "2.0", "2"]
