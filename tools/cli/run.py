"""`litejit run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .printing import say, say_json, say_notes

if TYPE_CHECKING:
    from ..running.run import OutputSummary


def run(
    model: options.Model,
    inputs: options.Inputs = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save as .npz, .npy, .json, raw .bin, a C header .h or a picture."),
    ] = None,
    output: Annotated[str | None, typer.Option(metavar="NAME", help="Keep one output, by name or position.")] = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Class names, one on each line.")] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many classes to show.")] = 5,
    values: options.Values = None,
    columns: options.Columns = None,
    pixels: options.Pixels = None,
    rate: options.Rate = None,
    exact: options.Exact = False,
    invokes: Annotated[int, typer.Option(min=1, metavar="N", help="Invoke it N times, and report the last.")] = 1,
    advance_like_tensorflow: options.AdvanceLikeTensorFlow = False,
    time_limit: Annotated[float | None, typer.Option(metavar="S", help="The seconds that the run may take.")] = None,
    threads: options.Threads = 1,
    precision: options.Precision = "float32",
    seed: options.Seed = None,
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
) -> None:
    """Run a model once and sum up its outputs.

    Example: litejit run model.tflite photo.jpg --out scores.json
    """
    from ..running.run import run

    report = run(
        model,
        options.inputs(inputs),
        out=out,
        output=output,
        labels=labels,
        top=top,
        pixels=pixels,
        rate=rate,
        values=values,
        columns=columns,
        exact=exact,
        invokes=invokes,
        advance_like_tensorflow=advance_like_tensorflow,
        custom_ops=options.custom_ops(ops),
        num_threads=threads,
        precision=precision,
        seed=seed,
        signature=signature,
        time_limit=time_limit,
    )
    if as_json:
        return say_json(report)
    say_notes(report.notes)
    for summary in report.outputs:
        _show(summary)


def _show(summary: "OutputSummary") -> None:
    say()
    say(f"{summary.name}: {summary.type} {list(summary.shape)}{', shown dequantized' * summary.dequantized}", "bold")
    if summary.values is not None:
        say("  " + (" ".join(f"{v:.5g}" if isinstance(v, float) else repr(v) for v in summary.values) or "empty"))
    elif summary.mean is not None and not summary.top:
        say(f"  min {summary.min:.5g}, mean {summary.mean:.5g}, max {summary.max:.5g}")
    if summary.labels:
        say("  " + ", ".join(label or "?" for label in summary.labels))
    if summary.not_finite:
        say(f"  {summary.not_finite} values are NaN or infinite", "yellow")
    for each in summary.top:
        score = f"{each.share:7.1%}" if each.score is None else f"{each.score:7.4f}"
        say(f"  {score}  {each.label} ({each.index})" if each.label else f"  {score}  class {each.index}")
