"""`litejit profile`."""

from pathlib import Path
from typing import Annotated

import typer

from ..units import byte_size, counted, duration
from . import options
from .printing import say, say_json, say_notes, table


def profile(
    model: options.Model,
    inputs: options.Inputs = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="How many nodes to list; 0 lists all in order.")] = 15,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a trace for ui.perfetto.dev.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with timings and the arena.")] = None,
    seconds: options.Seconds = 1.0,
    values: options.Values = None,
    columns: options.Columns = None,
    pixels: options.Pixels = None,
    rate: options.Rate = None,
    threads: options.Threads = 1,
    precision: options.Precision = "float32",
    seed: options.Seed = None,
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
) -> None:
    """Time a model by node and by op.

    Example: litejit profile model.tflite --html profile.html
    """
    from ..files.writing import write_whole
    from ..profiling.measure import profile

    report = profile(
        model,
        options.inputs(inputs),
        seconds=seconds,
        values=values,
        columns=columns,
        pixels=pixels,
        rate=rate,
        custom_ops=options.custom_ops(ops),
        num_threads=threads,
        precision=precision,
        seed=seed,
        signature=signature,
    )
    for path, render in ((trace, report.trace), (html, report.html)):
        if path:
            write_whole(path, render().encode())
    if as_json:
        return say_json(report)
    times = f"{duration(report.invoke_seconds)} an invoke (fastest {duration(report.fastest_invoke_seconds)})"
    say(f"{report.model}: {times} on {counted(threads, 'thread')}", "bold")
    say(
        f"Once: load {duration(report.load_seconds)}, compile or read the cache {duration(report.compile_seconds)}, "
        f"prepare {duration(report.prepare_seconds)}. Arena {byte_size(sum(arena.size for arena in report.arenas))}."
    )
    say_notes(report.notes)
    table(
        ("op", ">nodes", ">time", ">share"),
        ((op.op, op.nodes, duration(op.seconds), f"{report.share(op.seconds):.1%}") for op in report.ops),
    )
    working = [node for node in report.nodes if node.kernels]
    listed = sorted(working, key=lambda node: -node.seconds)[:top] if top else working
    table(
        (">node", "op", ">time", ">fastest", ">share", ">GOP/s", "shapes", "kernels"),
        (
            (
                node.label,
                node.op,
                duration(node.seconds),
                duration(node.fastest_seconds),
                f"{report.share(node.seconds):.1%}",
                f"{node.operations / node.seconds / 1e9:.1f}" if node.operations and node.seconds else "",
                node.shapes,
                " ".join(node.kernels),
            )
            for node in listed
        ),
    )
    say()
    idle = len(report.nodes) - len(working)
    say(f"Medians of {counted(report.invokes, 'invoke')}. Nodes folded, fused or with no work: {idle}.", "dim")
    say_notes(f"Saved {path}." for path in (trace, html) if path)
