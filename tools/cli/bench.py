"""`litejit bench`."""

from typing import Annotated

import typer

from ..units import counted, duration
from . import options
from .printing import say, say_json, say_notes, table


def bench(
    model: options.Model,
    inputs: options.Inputs = None,
    seconds: options.Seconds = 2.0,
    peer: options.PeerName = None,
    peer_python: options.PeerPython = None,
    no_peer: Annotated[bool, typer.Option("--no-peer", help="Time litejit alone.")] = False,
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
    """Measure latency, beside a peer if one is installed.

    Example: litejit bench model.tflite --threads 2
    """
    from ..benchmarking import bench

    report = bench(
        model,
        options.inputs(inputs),
        seconds=seconds,
        peer=not no_peer and (peer or True),
        peer_python=peer_python,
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
    if as_json:
        return say_json(report)
    say(f"{report.model} on {counted(threads, 'thread')} ({report.cpu})", "bold")
    say_notes(report.notes)
    table(
        ("runtime", ">invokes", ">min", ">median", ">p90", ">p99", ">max"),
        (
            (each.runtime, each.invokes, *map(duration, (each.min, each.p50, each.p90, each.p99, each.max)))
            for each in (report.litejit, report.peer)
            if each
        ),
    )
    if report.peer:
        say()
        say(f"By the medians, litejit runs at {report.speedup:.2f}x the speed of {report.peer.runtime}.", "bold")
