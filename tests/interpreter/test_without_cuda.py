"""The CPU path knows nothing of CUDA, and says what is missing when it is asked for."""

import subprocess
import sys

SCRIPT = """
import sys
sys.modules["numba_cuda"] = None
import numpy as np
import litejit.random
from litejit.interpreter import Interpreter
from litejit.models import Spec, one_op

model = one_op("RANDOM_UNIFORM", [np.array([3], np.int32)], Spec([3]))
interpreter = Interpreter(model_content=model)
interpreter.allocate_tensors()
interpreter.invoke()
litejit.random.stateless_uniform([3], [1, 2])
print([name for name in sys.modules if name.startswith("litejit") and "cuda" in name])
Interpreter(model_content=model, device="cuda")
"""


def test_nothing_of_cuda_is_imported_until_it_is_asked_for():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.stdout == "[]\n"
    assert "pip install 'numba-cuda[cu13]" in result.stderr
