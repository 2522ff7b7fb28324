"""`litejit validate`."""

from pathlib import Path
from typing import Annotated

import typer

from ..units import counted
from . import options
from .printing import say, say_json, say_notes, table

_EXIT_CODES = {"passed": 0, "mismatch": 1, "peer failed": 3, "nothing checked": 3}
_MOST_UNCHECKED = 12


def validate(
    model: options.Model,
    inputs: options.Inputs = None,
    invokes: Annotated[int, typer.Option(min=1, metavar="N", help="How many invokes to compare.")] = 3,
    peer: options.PeerName = None,
    peer_python: options.PeerPython = None,
    against: Annotated[Path | None, typer.Option(metavar="FILE", help="Compare with saved outputs (.npz).")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the peer's run, for --against.")] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Use reference arithmetic; integers must be equal.")] = False,
    every_node: Annotated[bool, typer.Option("--every-node", help="Check each node, even if outputs agree.")] = False,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The error allowed in quantized tensors.")] = None,
    atol: Annotated[float | None, typer.Option(metavar="X", help="The absolute error allowed in floats.")] = None,
    rtol: Annotated[float | None, typer.Option(metavar="X", help="The relative error allowed in floats.")] = None,
    timeout: Annotated[float, typer.Option(metavar="S", help="The seconds that one invoke may take.")] = 600,
    threads: options.Threads = 1,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Seeds the random inputs.")] = None,
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
) -> None:
    """Compare a model's results with LiteRT's or tflite-runtime's.

    The exit code is 0 for a match, 1 for a mismatch, 2 for an error, and 3 if the peer failed or compared no output.

    Example: litejit validate model.tflite --peer-python old-env/bin/python
    """
    from ..validation.validate import validate

    report = validate(
        model,
        options.inputs(inputs),
        invokes=invokes,
        peer=peer,
        peer_python=peer_python,
        against=against,
        save=save,
        exact=exact,
        every_node=every_node,
        steps=steps,
        atol=atol,
        rtol=rtol,
        timeout=timeout,
        custom_ops=options.custom_ops(ops),
        num_threads=threads,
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
    say(report.verdict(), "bold green" if report.passed else "bold red")
    raise typer.Exit(_EXIT_CODES[report.status])
