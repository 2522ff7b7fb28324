"""A comparison as one web page."""

import math
from collections.abc import Callable

from ..units import counted
from ..web import Axis, chart, document, escaped, figures, legend, linear_axis, rectangle
from .report import HEADINGS, LEGEND, Findings, Layer, decibels, percent, row

_BLUE, _RED = "#4269d0", "#ff725c"
_MOST_TICKS, _HIGHEST = 16, 90  # beyond 90 dB there is only the rounding of floats


def page(report: Findings) -> str:
    worst, last = report.worst, next((each for each in report.layers if each.is_output), report.layers[-1])
    summary = {"Worst node": f"{worst.index} ({worst.op})", "Its own SNR": decibels(worst.lowest_snr)} if worst else {}
    summary[f"SNR at {'the output' if last.is_output else 'the last layer'}"] = decibels(last.snr)
    if report.agreement is not None:
        summary["Top class agrees"] = percent(report.agreement)
    ratios = [ratio for each in report.layers for ratio in (each.snr, each.lowest_snr) if math.isfinite(ratio)]
    low = min(10 * math.floor(min(ratios, default=-1) / 10), 0)
    high = min(10 * math.floor(max([0, *ratios]) / 10) + 10, _HIGHEST)
    most_clipped = max(1.1 * max(100 * each.clipped for each in report.layers), 1)
    parts = [
        f"<p>Beside {escaped(report.float_model)}, on {counted(report.inputs, 'input')}.</p>",
        *(f"<p>{escaped(note)}</p>" for note in report.notes),
        *(f'<p class="strong">Warning: {escaped(warning)}</p>' for warning in report.warnings),
        figures(summary),
        f'<p class="strong">{escaped(report.verdict())}</p>',
        f"<p>{escaped(LEGEND)} A pale bar is off the scale or exact. Point at a bar for its node.</p>",
        legend({"the node that adds the most error": _RED, "the others": _BLUE}),
        _bars(
            report,
            "Each node alone (lower is worse)",
            "Own SNR (dB)",
            lambda each: each.lowest_snr,
            low,
            high,
        ),
        _bars(report, "With all the error so far", "SNR (dB)", lambda each: each.snr, low, high),
        _bars(
            report,
            "Clipping",
            "Values clipped (%)",
            lambda each: 100 * each.clipped,
            0,
            most_clipped,
        ),
        "<h2>Layers</h2>",
        _table(report),
        f"<p>Without a twin: {escaped(', '.join(report.unpaired))}.</p>" * bool(report.unpaired),
    ]
    return document(report.model, "compare", parts)


def _bars(
    report: Findings, heading: str, title: str, measure: Callable[[Layer], float], low: float, high: float
) -> str:
    layers, shapes = report.layers, []
    for at, layer in enumerate(layers):
        value = min(max(measure(layer), low), high)
        colour = (_RED if layer is report.worst else _BLUE) + "55" * (value != measure(layer))
        x, y = (at + 0.1) / len(layers), (min(value, 0) - low) / (high - low)
        tip = f"node {layer.index} ({layer.op}): {title} is {measure(layer):.3g}"
        shapes.append(rectangle(x, y, 0.8 / len(layers), abs(value) / (high - low), colour, tip))
    marked = range(0, len(layers), math.ceil(len(layers) / _MOST_TICKS))
    nodes = Axis("Node of the second model", {(at + 0.5) / len(layers): str(layers[at].index) for at in marked})
    return f"<h2>{heading}</h2>{chart(heading, 200, shapes, nodes, linear_axis(title, low, high))}"


def _table(report: Findings) -> str:
    kinds = ["number" * heading.startswith(">") for heading in HEADINGS]
    head = "".join(f'<th class="{kind}">{heading.lstrip(">")}</th>' for kind, heading in zip(kinds, HEADINGS))
    lines = [f"<section><table><tr>{head}</tr>"]
    for layer in report.layers:
        cells = (f'<td class="{k}" title="{text}">{text}</td>' for k, text in zip(kinds, map(escaped, row(layer))))
        lines.append(f'<tr class="{"marked" * (layer is report.worst)}">{"".join(cells)}</tr>')
    return "\n".join(lines) + "</table></section>"
