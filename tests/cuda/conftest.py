"""These tests run in the simulator under NUMBA_ENABLE_CUDASIM=1, or else on a GPU, or else on `cuda_stand_in`."""

import ctypes.util
import importlib.util
import os
import sys

import cuda_stand_in
import numpy as np
import pytest

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"

if importlib.util.find_spec("numba_cuda") is None:
    pytest.skip("the CUDA tests need numba-cuda; .ci/cuda installs it and runs them", allow_module_level=True)
elif not SIMULATED and (os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not ctypes.util.find_library("cuda")):
    cuda_stand_in.install()


@pytest.fixture(scope="session", autouse=True)
def _short_turns():
    """The simulator polls its threads, and would hold the GIL for a whole interval at every barrier."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(autouse=True)
def _one_shared_array(monkeypatch):
    """The simulator makes a shared array without a lock, so two threads of a block may each get their own."""

    def array(self, shape, dtype):
        caller = sys._getframe(1)
        return self._allocations.setdefault((caller.f_code, caller.f_lineno), np.empty(shape, dtype))

    if SIMULATED:
        monkeypatch.setattr("numba.cuda.simulator.kernelapi.FakeCUDAShared.array", array)


@pytest.fixture
def launched(monkeypatch):
    """The names of the kernels that have been started."""
    from litejit.kernels.cuda import driver

    names, start = [], driver.start

    def record(kernel, *rest):
        names.append(kernel.py_func.__name__)
        start(kernel, *rest)

    monkeypatch.setattr(driver, "start", record)
    return names
