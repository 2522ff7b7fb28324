"""These tests run in the simulator under NUMBA_ENABLE_CUDASIM=1, or else on a GPU, or else on `cuda_stand_in`."""

import ctypes.util
import importlib.util
import os
import sys

import cuda_stand_in
import pytest

if importlib.util.find_spec("numba_cuda") is None:
    pytest.skip("the CUDA tests need numba-cuda; .ci/cuda installs it and runs them", allow_module_level=True)
elif os.environ.get("NUMBA_ENABLE_CUDASIM", "0") == "0" and (
    os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not ctypes.util.find_library("cuda")
):
    cuda_stand_in.install()


@pytest.fixture(scope="session", autouse=True)
def _short_turns():
    """The simulator polls its threads, and would hold the GIL for a whole interval at every barrier."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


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
