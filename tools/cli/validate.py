"""`litejit validate`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..units import counted
from . import options
from .printing import say, say_json, say_notes, say_warnings, table

_EXIT_CODES = {"passed": 0, "mismatch": 1, "peer failed": 3, "nothing checked": 3}
_MOST_UNCHECKED = 12


def validate(
    model: options.Model,
    inputs: options.Inputs = None,
    invokes: Annotated[int, typer.Option(min=1, metavar="N", help="How many invokes to compare.")] = 3,
    peer: options.PeerName = None,
    peer_python: options.PeerPython = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]FILE", help="Compare with a recording, or with outputs in any form of an input."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="FILE:NAME", help="Compare with a function in a Python file. It is run as code."),
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the peer's run, for --against.")] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Use reference arithmetic; integers must be equal.")] = False,
    every_node: Annotated[bool, typer.Option("--every-node", help="Check each node, even if outputs agree.")] = False,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The error allowed in quantized tensors.")] = None,
    atol: Annotated[float | None, typer.Option(metavar="X", help="The absolute error allowed in floats.")] = None,
    rtol: Annotated[float | None, typer.Option(metavar="X", help="The relative error allowed in floats.")] = None,
    timeout: Annotated[float, typer.Option(metavar="S", help="The seconds that one invoke may take.")] = 600,
    values: options.Values = None,
    columns: options.Columns = None,
    pixels: options.Pixels = None,
    rate: options.Rate = None,
    against_values: Annotated[
        Literal["stored", "real"] | None, typer.Option(help="As --values, for the --against files alone.")
    ] = None,
    advance_like_tensorflow: options.AdvanceLikeTensorFlow = False,
    threads: options.Threads = 1,
    precision: options.Precision = "float32",
    seed: options.InputSeed = None,
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
) -> None:
    """Compare results with LiteRT's, a board's or the source model's.

    The exit code is 0 for a match, 1 for a mismatch, 2 for an error, and 3 if the peer failed or compared no output.

    Example: litejit validate model.tflite --peer-python old-env/bin/python
    """
    from ..validation.validate import validate

    with contextlib.redirect_stdout(sys.stderr):  # what a reference prints is no part of the report
        report = validate(
            model,
            options.inputs(inputs),
            invokes=invokes,
            peer=peer,
            peer_python=peer_python,
            against=options.inputs(against),
            reference=options.reference(reference) if reference else None,
            values=values,
            columns=columns,
            pixels=pixels,
            rate=rate,
            against_values=against_values,
            advance_like_tensorflow=advance_like_tensorflow,
            save=save,
            exact=exact,
            every_node=every_node,
            steps=steps,
            atol=atol,
            rtol=rtol,
            timeout=timeout,
            custom_ops=options.custom_ops(ops),
            num_threads=threads,
            precision=precision,
            seed=seed,
            signature=signature,
        )
    if as_json:
        say_json(report)
        raise typer.Exit(_EXIT_CODES[report.status])
    say(f"{report.model} beside {report.reference}, over {counted(report.invokes, 'invoke')}", "bold")
    say_notes(report.notes)
    table(
        ("compared", ">error", ">allowed", "result", "worst case"),
        (
            (
                each.name,
                each.amount(each.error),
                each.amount(each.allowed),
                "rounding" if each.is_rounding else "ok" if each.passed else "MISMATCH",
                "" if each.passed else each.where,
            )
            for each in report.checks
        ),
    )
    say()
    for part in report.unchecked[:_MOST_UNCHECKED]:
        say(f"Not checked: {part}", "yellow")
    if rest := report.unchecked[_MOST_UNCHECKED:]:
        say(f"Not checked: {len(rest)} more, which --json lists", "yellow")
    if report.divergence:
        say(str(report.divergence))
    say_warnings(report.warnings)
    say(report.verdict(), "bold red" if not report.passed else "bold yellow" if report.warnings else "bold green")
    raise typer.Exit(_EXIT_CODES[report.status])
