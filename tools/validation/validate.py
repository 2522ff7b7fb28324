"""The function behind `litejit validate`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..engine import Engine
from ..files.writing import PathLike
from ..inputs.fitting import Reading, Values
from ..inputs.source import GivenInputs, Inputs, entries
from ..model_file.model import ModelFile, ModelSource
from ..peer.client import Peer
from .caveats import caveats
from .dumped import against_dumps, load_dumps
from .function import against_function
from .live import LiveValidation
from .measures import Tolerance
from .report import Validation
from .saved import against_recording


def validate(
    model: ModelSource,
    inputs: GivenInputs = None,
    *,
    invokes: int = 3,
    peer: str | None = None,
    peer_python: PathLike | None = None,
    against: GivenInputs | str = None,
    reference: Callable[..., Any] | None = None,
    save: PathLike | None = None,
    exact: bool = False,
    every_node: bool = False,
    steps: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    timeout: float = 600,
    custom_ops: Any = (),
    num_threads: int = 1,
    precision: str = "float32",
    seed: int | None = None,
    signature: str | None = None,
    pixels: tuple[float, float] | None = None,
    rate: int | None = None,
    values: Values | None = None,
    columns: str | Sequence[str] | None = None,
    against_values: Values | None = None,
    advance_like_tensorflow: bool = False,
) -> Validation:
    """Compare litejit's outputs with a peer's, with those saved in `against`, or with a `reference` function's.

    `peer` is "ai-edge-litert", "tflite-runtime" or "tensorflow", and `peer_python` the Python that has it. `save`
    records the peer's run for a later `against`, which also takes outputs in the forms of `inputs`. `reference` gets
    the inputs as arrays of real values, and returns an array, a sequence or a dictionary of them.

    `exact` uses the reference arithmetic and demands equal integers. `every_node` checks each node alone even if the
    outputs agree. `steps`, `atol` and `rtol` replace the default bounds. `timeout` is the seconds that one invoke may
    take. `values` says whether the numbers for quantized tensors are "stored" or "real", and `against_values` overrides
    it for the outputs. A mismatch, and a failure of the peer or the function, are results and not exceptions.
    """
    if invokes < 1 or not timeout > 0:
        raise ValueError(f"invokes and timeout must be positive, not {invokes} and {timeout}")
    if not all(bound is None or bound >= 0 for bound in (steps, atol, rtol)):
        raise ValueError("steps, atol and rtol must be numbers from 0 up")
    if not (reference is None or callable(reference)):
        raise TypeError(f"reference must be a function of the inputs, not {type(reference).__name__}")
    saved = entries(against)
    if saved and reference is not None:
        raise ValueError("give --against or --reference, not both")
    has_peer = not saved and reference is None
    if not has_peer and (peer or peer_python or save or every_node):
        option = "--against" if saved else "--reference"
        raise ValueError(f"{option} uses no peer, so it cannot go with --peer, --peer-python, --save or --every-node")
    if has_peer and advance_like_tensorflow:
        raise ValueError(
            "every peer advances as LiteRT does, so --advance-like-tensorflow needs --reference or --against"
        )
    model_file, reading = ModelFile(model, signature), Reading(pixels, rate, values, columns)
    tolerance = Tolerance(0 if exact and steps is None else steps, atol, rtol)
    # A peer or a function could not follow the seed into the random nodes.
    engine = Engine(
        custom_ops, num_threads, seed if saved else None, exact, timeout, False, advance_like_tensorflow, precision
    )
    dumps = load_dumps(saved)
    if dumps and isinstance(arrays := dumps[0].content, dict) and "run0_out0" in arrays:
        if entries(inputs) or dumps[1:]:
            raise ValueError(f"{dumps[0].name}: it holds its own inputs and outputs, so no others can be given")
        report, outputs = against_recording(model_file, dumps[0].name, arrays, engine, tolerance)
        return replace(report, warnings=caveats(model_file, outputs, []))
    source = Inputs(model_file, inputs, seed, reading)
    given = [source.draw() for _ in range(1 if dumps else invokes)]
    with source.blamed():
        if dumps:
            kind = Reading(values=against_values or values).values
            report, outputs = against_dumps(model_file, dumps, kind, given, engine, tolerance, source.notes)
        elif reference is not None:
            report, outputs = against_function(model_file, reference, given, engine, tolerance, source.notes)
        else:
            with Peer(peer, peer_python, timeout) as running:
                validation = LiveValidation(model_file, engine, running, tolerance, source.notes)
                report, outputs = validation.run(given, every_node, save), validation.outputs
    warnings = () if report.peer_failure else caveats(model_file, outputs, source.random_names)
    if dumps and source.random_names and report.status == "mismatch":
        warnings = ("the inputs were random; give those that the saved outputs came from",)
    return replace(report, warnings=warnings)
