"""Our calls to the driver, as its stand-in sees them."""

import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cuda_driver
import numpy as np
import pytest
from numba import cuda
from sampling import draws, invoke, loaded, stateful

from litejit import random
from litejit.jit import View
from litejit.kernels.cuda import driver
from litejit.kernels.cuda.samplers import TWINS
from litejit.kernels.random import fills
from litejit.random.arrays import source_of

pytestmark = pytest.mark.skipif(not cuda_driver.is_installed(), reason="it looks inside the stand-in")
SEED = 3, 4
MODEL = stateful("RandomUniform", [9], np.float32)


@pytest.fixture
def allocations(monkeypatch):
    """Those of this test alone, with no help from the garbage collector."""
    draws(MODEL, device="cuda")  # Numba's compiler leaves cycles through the frames of a kernel's first launch
    gc.collect()
    monkeypatch.setattr(cuda_driver, "allocations", {})
    gc.disable()
    yield cuda_driver.allocations
    gc.enable()
    gc.collect()


def fill(address, size=16):
    interface = {"shape": (size,), "typestr": "<f4", "data": (address, False), "version": 3}
    random.stateless_uniform((size,), SEED, out=SimpleNamespace(__cuda_array_interface__=interface))


def test_memory_goes_with_its_last_slice(allocations):
    part = driver.allocate(64)[8:16].view(np.float32)
    assert len(allocations) == 1
    del part
    assert not allocations


def test_memory_goes_with_the_step_that_uses_it(allocations):
    (launch,) = TWINS[fills.uniform](source_of(SEED).stream, View.unplaced((9,), np.dtype(np.float32)))
    steps = [driver.bind(launch, {next(launch.leaves(View)).block: driver.allocate(36)}.__getitem__)]
    steps[0]()
    assert allocations and cuda_driver.queued
    with ThreadPoolExecutor(1) as other_thread:  # which has no context
        other_thread.submit(steps.clear).result()
    assert not allocations


def test_the_arena_goes_when_the_interpreter_is_closed(allocations):
    interpreter = loaded(MODEL, device="cuda")
    invoke(interpreter)
    assert allocations
    interpreter.close()
    assert not allocations


def test_a_fill_frees_what_it_uploaded(allocations):
    out = driver.allocate(64).view(np.float32)
    for _ in range(2):
        gc.collect()
        random.stateless_uniform((16,), SEED, 1, np.arange(16) + 2, out=out)
    assert len(allocations) == 1


def test_a_full_device_is_a_memory_error():
    with pytest.raises(MemoryError, match="GPU has no room"):
        driver.allocate(cuda_driver.CAPACITY + 1)


def test_a_model_stays_on_the_device_where_it_was_loaded():
    with cuda.gpus[1]:
        interpreter = loaded(MODEL, device="cuda")
    with ThreadPoolExecutor(1) as other_thread:
        np.testing.assert_array_equal(other_thread.submit(invoke, interpreter).result()[0], draws(MODEL)[0])


def test_a_pointer_that_the_device_cannot_write_is_refused(allocations, launched):
    host, freed = np.zeros(16, np.float32), driver.allocate(64).__cuda_array_interface__["data"][0]
    for address in (0, freed, host.ctypes.data, cuda_driver.allocate(64, device=1)):
        with pytest.raises(ValueError, match="not memory that GPU 0"):
            fill(address)
    for offset, size in ((0, 17), (4, 16), (0, 2**40)):
        with pytest.raises(ValueError, match="ends before that"):
            fill(cuda_driver.allocate(64, device=0) + offset, size)
    assert not launched


@pytest.mark.parametrize("device", [0, None], ids=["plain", "managed"])
def test_the_end_of_an_allocation_may_be_filled(allocations, device):
    address = cuda_driver.allocate(72, device)
    fill(address + 8)
    memory = allocations[address].memory
    found = np.frombuffer(memory, np.float32, 16, address + 8 - memory.ctypes.data)
    np.testing.assert_array_equal(found, random.stateless_uniform((16,), SEED))
    assert not cuda_driver.queued
