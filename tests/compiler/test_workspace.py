"""Many large inputs share allocations, and still have memory of their own."""

import numpy as np

from litejit.compiler.workspace import Workspace
from litejit.jit.memory import ALIGNMENT, address_of, is_padded


def test_tensors_stay_apart():
    workspace, sizes = Workspace(), np.random.default_rng(0).integers(1, 1 << 22, 60).tolist()
    tensors = [workspace.tensor(at, (size,), np.dtype(np.uint8)) for at, size in enumerate(sizes)]
    tensors[20] = workspace.tensor(20, (1 << 23,), np.dtype(np.uint8))
    for at, tensor in enumerate(tensors):
        assert is_padded(tensor)
        assert address_of(tensor) % ALIGNMENT == 0
        assert not tensor.any()
        tensor[:] = at + 1
    assert all((tensor == at + 1).all() for at, tensor in enumerate(tensors))
