"""The function behind `litejit validate`."""

from typing import Any

from ..engine import Engine
from ..files.writing import PathLike
from ..inputs.source import GivenInputs, Inputs
from ..model_file.model import ModelFile, ModelSource
from ..peer.client import Peer
from .live import LiveValidation
from .measures import Tolerance
from .report import Validation
from .saved import against_saved


def validate(
    model: ModelSource,
    inputs: GivenInputs = None,
    *,
    invokes: int = 3,
    peer: str | None = None,
    peer_python: PathLike | None = None,
    against: PathLike | None = None,
    save: PathLike | None = None,
    exact: bool = False,
    every_node: bool = False,
    steps: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    timeout: float = 600,
    custom_ops: Any = (),
    num_threads: int = 1,
    seed: int | None = None,
    signature: str | None = None,
) -> Validation:
    """Compare litejit's outputs with those of a peer's reference kernels, or with those saved in `against`.

    `peer` is "ai-edge-litert" or "tflite-runtime", and `peer_python` the Python that has it. `save` records the peer's
    run for a later `against`. `exact` uses the reference arithmetic and demands equal integers. `every_node` checks
    each node alone even if the outputs agree. `steps`, `atol` and `rtol` replace the default bounds. `timeout` is the
    seconds that one invoke may take. A mismatch, and a failure of the peer, are results and not exceptions.
    """
    if invokes < 1 or not timeout > 0:
        raise ValueError(f"invokes and timeout must be positive, not {invokes} and {timeout}")
    if not all(bound is None or bound >= 0 for bound in (steps, atol, rtol)):
        raise ValueError("steps, atol and rtol must be numbers from 0 up")
    if against and (peer or peer_python or save or every_node):
        raise ValueError("--against uses no peer, so it cannot go with --peer, --peer-python, --save or --every-node")
    model_file = ModelFile(model, signature)
    tolerance = Tolerance(0 if exact and steps is None else steps, atol, rtol)
    if against:
        engine = Engine(custom_ops, num_threads, seed, exact, timeout)
        return against_saved(model_file, against, inputs, engine, tolerance, seed)
    # The seed stays with the inputs: the peer could not follow it into the random nodes.
    source, engine = Inputs(model_file, inputs, seed), Engine(custom_ops, num_threads, None, exact, timeout)
    with Peer(peer, peer_python, timeout) as running, source.blamed():
        validation = LiveValidation(model_file, engine, running, tolerance, source.notes)
        return validation.run([source.draw() for _ in range(invokes)], every_node, save)
