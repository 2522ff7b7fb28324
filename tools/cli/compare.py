"""`litejit compare`."""

from pathlib import Path
from typing import Annotated

import typer

from ..units import counted
from . import options
from .printing import say, say_json, say_notes, say_warnings, table

_MOST_UNPAIRED = 12


def compare(
    float_model: Annotated[Path, typer.Argument(metavar="FLOAT", help="The model before it was quantized.")],
    quantized_model: Annotated[Path, typer.Argument(metavar="QUANTIZED", help="The model after it.")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT", help="As for `run`. A folder stands for each of its files.", show_default=False
        ),
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with charts of the layers.")] = None,
    progress: Annotated[
        bool | None, typer.Option(help="Show progress. By default, a long run does on a terminal.", show_default=False)
    ] = None,
    values: options.Values = None,
    columns: options.Columns = None,
    pixels: options.Pixels = None,
    rate: options.Rate = None,
    exact: options.Exact = False,
    threads: options.Threads = 1,
    precision: options.Precision = "float32",
    seed: options.InputSeed = None,
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
) -> None:
    """Find the layer that quantizing harmed most.

    Example: litejit compare float.tflite int8.tflite photos/ --html layers.html
    """
    from ..comparing.compare import compare
    from ..comparing.report import HEADINGS, LEGEND, row
    from ..files.writing import write_whole

    report = compare(
        float_model,
        quantized_model,
        options.inputs(inputs),
        values=values,
        columns=columns,
        pixels=pixels,
        rate=rate,
        exact=exact,
        progress=progress,
        custom_ops=options.custom_ops(ops),
        num_threads=threads,
        precision=precision,
        seed=seed,
        signature=signature,
    )
    if html:
        write_whole(html, report.html().encode())
    if as_json:
        return say_json(report)
    say(f"{report.model} beside {report.float_model}, on {counted(report.inputs, 'input')}", "bold")
    say_notes(report.notes)
    table(HEADINGS[:-1], (row(layer)[:-1] for layer in report.layers))
    say()
    say(LEGEND, "dim")
    if report.unpaired:
        listed = ", ".join(report.unpaired[:_MOST_UNPAIRED]) + ", ..." * (len(report.unpaired) > _MOST_UNPAIRED)
        say(
            f"{counted(len(report.unpaired), 'layer')} had no twin, so any error counts in the next: {listed}", "yellow"
        )
    say_warnings(report.warnings)
    say(report.verdict(), "bold")
    say_notes([f"Its tensor is {report.worst.name}."] if report.worst and report.worst.name else [])
    say_notes([f"Saved {html}."] if html else [])
