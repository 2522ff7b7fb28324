"""`litejit compile`."""

from pathlib import Path
from typing import Annotated

import typer

from ..units import counted, duration
from . import options
from .printing import say, say_json, say_notes


def compile(
    model: options.Model,
    inputs: options.Inputs = None,
    values: options.Values = None,
    columns: options.Columns = None,
    pixels: options.Pixels = None,
    rate: options.Rate = None,
    threads: options.Threads = 1,
    precision: options.Precision = "float32",
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compile for another Linux machine: pi3, pi4, pi5, i8mm, avx2 or avx512."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to fill for that machine.")] = None,
) -> None:
    """Fill the cache, so that the first real run starts at once.

    Use the CPU type, the thread count and the precision that the model will run with.

    Example: LITEJIT_CACHE_DIR=/opt/cache litejit compile model.tflite

    Example: litejit compile model.tflite --target pi5 --out pi-cache
    """
    from ..compiling import compile

    report = compile(
        model,
        options.inputs(inputs),
        values=values,
        columns=columns,
        pixels=pixels,
        rate=rate,
        custom_ops=options.custom_ops(ops),
        num_threads=threads,
        precision=precision,
        signature=signature,
        target=target,
        out=out,
    )
    if as_json:
        return say_json(report)
    kernels = counted(report.kernels, "kernel")
    say(f"{report.model}: {kernels} for {report.cpu} in {report.cache_directory}, after {duration(report.seconds)}")
    say_notes(report.notes)
