"""Converts a PyTorch model with an op of its own, runs it with litejit, and compares the two.

    pip install litert-torch
    python examples/op_from_pytorch.py

The converter turns what lies between the marks into a composite: one node, with a name and attributes.
"""

import tempfile
from pathlib import Path

import litert_torch
import numpy as np
import torch
from litert_torch.hlfb import StableHLOCompositeBuilder

import litejit

ALPHA = 1.5


class Snake(torch.nn.Module):
    def forward(self, x):
        composite = StableHLOCompositeBuilder("example.snake", {"alpha": ALPHA})
        x = composite.mark_inputs(x)
        return composite.mark_outputs(x + torch.sin(ALPHA * x) ** 2 / ALPHA)


@litejit.custom_op("example.snake", elementwise=True)
def snake(x, *, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha


torch.manual_seed(0)
model, x = torch.nn.Sequential(torch.nn.Linear(8, 16), Snake()).eval(), torch.randn(4, 8)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "snake.tflite")
    litert_torch.convert(model, (x,)).export(str(path))
    content = path.read_bytes()
print(litejit.inspect(content, custom_ops=[snake], ir=True).ir)

run = litejit.Interpreter(model_content=content, custom_ops=[snake]).get_signature_runner()
(ours,) = run(args_0=x.numpy()).values()
expected = model(x).detach().numpy()
np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)
print("litejit agrees with PyTorch")
