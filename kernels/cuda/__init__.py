"""CUDA twins of the samplers, elementwise formulas and folds. Importing any module here needs numba-cuda."""

import importlib.util

if importlib.util.find_spec("numba_cuda") is None:
    raise ModuleNotFoundError(
        "running on a GPU needs numba-cuda; install it with: pip install 'numba-cuda[cu13]>=0.30.4,<0.31'",
        name="numba_cuda",
    )
