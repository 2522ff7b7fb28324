"""The parts of a report as one web page, with no scripts and nothing to fetch."""

import html
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .units import printable

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 74rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
h2 { margin: 2rem 0 .4rem; font-size: 1.15rem; }
p, dt, th { opacity: .72; }
p { margin: .3rem 0; overflow-wrap: anywhere; }
p.strong { opacity: 1; font-weight: 600; }
dl { display: flex; flex-wrap: wrap; gap: 1rem 3rem; margin: 1.5rem 0; }
dd { margin: 0; font-size: 1.5rem; font-weight: 600; }
section { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; text-align: left; white-space: nowrap; border-bottom: 1px solid #8883; }
td { max-width: 19rem; overflow: hidden; text-overflow: ellipsis; }
tr.marked { background: #ff725c33; font-weight: 600; }
.number { text-align: right; }
.bar { width: 14%; min-width: 6rem; }
.bar div { height: .8rem; min-width: 1px; }
figure { margin: 1rem 1.5rem 3.6rem 4.6rem; }
svg { display: block; width: 100%; background: #8881; overflow: visible; }
text { fill: CanvasText; opacity: .72; font-size: .85rem; text-anchor: middle; }
text.left { text-anchor: end; dominant-baseline: middle; }
rect { stroke: Canvas; stroke-width: .5; }
rect:hover { opacity: .6; }
line { stroke: #8884; }
line.dashed { stroke: CanvasText; stroke-dasharray: 5 4; }
.key { display: inline-block; margin-right: 1.2rem; white-space: nowrap; }
.key i { display: inline-block; width: .8rem; height: .8rem; margin-right: .35rem; }
"""


class Axis(NamedTuple):
    title: str  # with its unit
    ticks: Mapping[float, str]  # by their share of the way from the left, or from the bottom


def escaped(text: str) -> str:
    return html.escape(printable(text))


def document(title: str, kind: str, parts: Iterable[str]) -> str:
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{escaped(title)}: litejit {kind}</title><style>{_STYLE}</style>",
        f"<h1>{escaped(title)}</h1>",
    ]
    return "\n".join([*head, *parts, "</html>\n"])


def figures(values: Mapping[str, str]) -> str:
    items = (f"<div><dt>{name}</dt><dd>{escaped(value)}</dd></div>" for name, value in values.items())
    return f"<dl>{''.join(items)}</dl>"


def legend(colours: Mapping[str, str]) -> str:
    keys = (f'<span class="key"><i style="background: {c}"></i>{escaped(name)}</span>' for name, c in colours.items())
    return f"<div>{' '.join(keys)}</div>"


def linear_axis(title: str, low: float, high: float, least_step: float = 0) -> Axis:
    """With a few ticks at round numbers."""
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = max(next(power * n for n in (1, 2, 5, 10) if (high - low) / (power * n) <= 7), least_step)
    values = (step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return Axis(title, {(value - low) / (high - low): f"{value:g}" for value in values})


def chart(label: str, height: int, shapes: Iterable[str], x: Axis, y: Axis | None = None) -> str:
    """Shapes are placed in percentages, so it fills any width."""
    grid = [f'<text x="{at:.3%}" y="100%" dy="18">{escaped(text)}</text>' for at, text in x.ticks.items()]
    grid += [f'<line x1="{at:.3%}" x2="{at:.3%}" y1="{height}" y2="{height + 5}"/>' for at in x.ticks]
    grid.append(f'<text x="50%" y="100%" dy="40">{x.title}</text>')
    if y:
        grid += [
            level(at) + f'<text class="left" x="-6" y="{1 - at:.3%}">{text}</text>' for at, text in y.ticks.items()
        ]
        grid.append(f'<text transform="translate(-52 {height / 2}) rotate(-90)">{y.title}</text>')
    return f'<figure><svg role="img" aria-label="{label}" height="{height}">{"".join([*grid, *shapes])}</svg></figure>'


def level(y: float, kind: str = "") -> str:
    return f'<line class="{kind}" x1="0" x2="100%" y1="{1 - y:.3%}" y2="{1 - y:.3%}"/>'


def rectangle(x: float, y: float, width: float, height: float, colour: str, tip: str) -> str:
    """`y` is its lower edge, from the bottom."""
    place = f'x="{x:.3%}" y="{1 - y - height:.3%}" width="{width:.3%}" height="{height:.3%}"'
    return f'<rect {place} fill="{colour}"><title>{escaped(tip)}</title></rect>\n'
