"""`litejit sample`."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import options
from .printing import say, say_json, say_notes

if TYPE_CHECKING:
    from ..running.saving import Result
    from ..sampling.charts import Histogram
    from ..sampling.sample import OutputStatistics

_BAR_WIDTH, _MOST_LISTED = 40, 12


def sample(
    model: options.Model,
    inputs: options.Inputs = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, metavar="N", help="How many samples to draw.")] = 1000,
    start: Annotated[int, typer.Option(min=0, metavar="I", help="The number of the first sample.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the samples as `run` does, or as a grid of pictures.")
    ] = None,
    output: Annotated[str | None, typer.Option(metavar="NAME", help="Keep one output, by name or position.")] = None,
    element: Annotated[
        int | None, typer.Option(min=0, metavar="I", help="The flat position that the histogram is of.")
    ] = None,
    stack: Annotated[bool, typer.Option(help="Keep the samples, or only statistics in constant memory.")] = True,
    state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A saved state for every sample to start from.")
    ] = None,
    seed_input: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The input that seeds a stateless model.")
    ] = None,
    values: options.Values = None,
    columns: options.Columns = None,
    pixels: options.Pixels = None,
    rate: options.Rate = None,
    advance_like_tensorflow: options.AdvanceLikeTensorFlow = False,
    threads: Annotated[int, typer.Option(min=1, metavar="N", help="Threads to share the samples among.")] = 1,
    precision: options.Precision = "float32",
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to draw them on.")] = None,
    seed: options.Seed = None,
    signature: options.Signature = None,
    ops: options.Ops = None,
    as_json: options.Json = False,
) -> None:
    """Draw many samples of a model, and show how they are spread.

    Example: litejit sample model.tflite photo.jpg -n 10000 --seed 1
    """
    from ...interpreter.state.snapshot import State
    from ..model_file.model import ModelFile, position_of
    from ..model_file.tensors import real_values
    from ..running.saving import check_format
    from ..sampling.charts import histograms
    from ..sampling.sample import sample

    model_file = ModelFile(model, signature)
    kept = dict(zip(model_file.output_names, model_file.outputs))
    if output is not None:
        name = model_file.output_names[position_of(output, "output", model_file.output_names, model_file.outputs)]
        kept = {name: kept[name]}
    if out and not stack:
        raise ValueError("--out saves the samples, which --no-stack does not keep; --json prints the statistics")
    if out:
        check_format(out, len(kept))
    custom_ops = options.custom_ops(ops)
    with _cluster(scheduler) as client:
        report = sample(
            model,
            options.inputs(inputs),
            count=count,
            seed=seed,
            start=start,
            stack=stack,
            state=State.load(state) if state else None,
            num_threads=threads,
            precision=precision,
            client=client,
            custom_ops=custom_ops,
            signature=signature,
            pixels=pixels,
            rate=rate,
            values=values,
            columns=columns,
            seed_input=seed_input,
            advance_like_tensorflow=advance_like_tensorflow,
        )
    for name in report.outputs.keys() - kept.keys():
        del report.outputs[name]
    if out:
        report.notes.append(_save(out, [(name, tensor, report.arrays[name]) for name, tensor in kept.items()]))
    if as_json:
        return say_json(report)
    charts = {
        name: histograms(each, real_values(kept[name], report.arrays[name]) if stack else None, element)
        for name, each in report.outputs.items()
    }
    say_notes([*report.notes, f"samples {start:,} to {start + count - 1:,} of seed {report.seed}"])
    for name, statistics in report.outputs.items():
        say()
        say(f"{name}: {kept[name].type.lower()} {list(statistics.shape)}", "bold")
        _show_moments(statistics)
        for histogram in charts[name]:
            _show_histogram(histogram)


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        import cloudpickle
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    from ..ops_file import modules_of_files

    for module in modules_of_files():
        cloudpickle.register_pickle_by_value(module)
    with Client(address, set_as_default=False) as client:
        yield client


def _save(path: Path, results: list["Result"]) -> str:
    from ..files.writing import write_whole
    from ..running.saving import ARRAY_FORMATS, save
    from ..sampling.charts import picture_grid

    if path.suffix.lower() in ARRAY_FORMATS:
        return save(path, results)
    content, note = picture_grid(path, results)
    write_whole(path, content)
    return note


def _show_moments(statistics: "OutputStatistics") -> None:
    if statistics.mean is None or statistics.variance is None or not statistics.mean.size:
        return
    for label, values in (("mean", statistics.mean), ("deviation", statistics.variance**0.5)):
        if values.size <= _MOST_LISTED:
            say(f"  {label:10}" + " ".join(f"{value:9.4g}" for value in values.flat))
        else:
            say(f"  {label:10}from {values.min():.4g} to {values.max():.4g}, {values.mean():.4g} on average")


def _show_histogram(histogram: "Histogram") -> None:
    say(f"  {histogram.title}", "dim")
    block = "\N{FULL BLOCK}" if (getattr(sys.stdout, "encoding", None) or "utf").lower().startswith("utf") else "#"
    width, most = max(map(len, histogram.shares)), max(histogram.shares.values())
    for label, share in histogram.shares.items():
        say(f"    {label:>{width}} {share:6.1%} {block * round(_BAR_WIDTH * share / most)}".rstrip())
