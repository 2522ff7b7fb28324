"""A profile as one web page, with no scripts and nothing to fetch."""

import html
from collections.abc import Iterable, Sequence

from ..units import byte_size, counted, duration, printable
from .report import Arena, Measurements, Span

_COLOURS = ("#4269d0", "#efb118", "#ff725c", "#6cc5b0", "#3ca951", "#ff8ab7", "#a463f2", "#97bbf5", "#9c6b4e")
_OTHER = "#9498a0"
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 74rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
h2 { margin: 2rem 0 .4rem; font-size: 1.15rem; }
p, dt, th { opacity: .72; }
p { margin: .3rem 0; overflow-wrap: anywhere; }
dl { display: flex; flex-wrap: wrap; gap: 1rem 3rem; margin: 1.5rem 0; }
dd { margin: 0; font-size: 1.5rem; font-weight: 600; }
section { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; text-align: left; white-space: nowrap; border-bottom: 1px solid #8883; }
td { max-width: 15rem; overflow: hidden; text-overflow: ellipsis; }
.number { text-align: right; }
.bar { width: 22%; min-width: 6rem; }
.bar div { height: .8rem; min-width: 1px; }
svg { display: block; width: 100%; background: #8881; }
rect { stroke: Canvas; stroke-width: .5; vector-effect: non-scaling-stroke; }
rect:hover { opacity: .6; }
line { stroke: CanvasText; stroke-dasharray: 5 4; vector-effect: non-scaling-stroke; }
"""


def page(profile: Measurements, spans: list[Span]) -> str:
    colours = {op.op: colour for op, colour in zip(profile.ops, _COLOURS)}
    figures = {
        "One invoke": duration(profile.invoke_seconds),
        "Load": duration(profile.load_seconds),
        "Compile, or read the cache": duration(profile.compile_seconds),
        "Prepare": duration(profile.prepare_seconds),
        "Arena": byte_size(sum(arena.size for arena in profile.arenas)),
    }
    nodes = sorted((node for node in profile.nodes if node.kernels), key=lambda node: -node.seconds)
    by_op = [(op.op, op.seconds, (op.op, str(op.nodes))) for op in profile.ops]
    by_node = [(node.op, node.seconds, (node.label, node.op, node.shapes, node.output)) for node in nodes]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{_text(profile.model)}: litejit profile</title><style>{_STYLE}</style>",
        f"<h1>{_text(profile.model)}</h1>",
        f"<p>Medians of {counted(profile.invokes, 'invoke')} on {counted(profile.threads, 'thread')}.</p>",
        *(f"<p>{_text(note)}</p>" for note in profile.notes),
        "<dl>",
        *(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items()),
        "</dl><h2>Timeline</h2><p>The steps of one invoke, coloured by op. Point at one for its node.</p>",
        _timeline(spans, colours),
        "<h2>Time by op</h2>",
        _table(profile, ("Op", "Nodes"), by_op, colours),
        *(_arena_map(arena) for arena in profile.arenas if arena.blocks),
        "<h2>Time by node</h2>",
        f"<p>Nodes left out, as they are folded, fused or have no work: {len(profile.nodes) - len(nodes)}.</p>",
        _table(profile, ("Node", "Op", "Shapes", "Output"), by_node, colours),
        "</html>\n",
    ]
    return "\n".join(parts)


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(
    profile: Measurements,
    headings: Sequence[str],
    rows: Sequence[tuple[str, float, Sequence[str]]],
    colours: dict[str, str],
) -> str:
    longest = max((seconds for _, seconds, _ in rows), default=0) or 1
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    lines = [f'<section><table><tr>{head}<th class="number">Time</th><th class="number">Share</th><th></th></tr>']
    for op, seconds, cells in rows:
        bar = f'<div style="width: {seconds / longest:.1%}; background: {colours.get(op, _OTHER)}"></div>'
        lines += [
            "<tr>",
            *(f'<td title="{_text(cell)}">{_text(cell)}</td>' for cell in cells),
            f'<td class="number">{duration(seconds)}</td><td class="number">{profile.share(seconds):.1%}</td>',
            f'<td class="bar">{bar}</td></tr>\n',
        ]
    return "".join(lines) + "</table></section>"


def _drawing(label: str, height: int, shapes: Iterable[str]) -> str:
    """Shapes are placed in percentages, so it fills any width."""
    return f'<svg role="img" aria-label="{label}" height="{height}">{"".join(shapes)}</svg>'


def _rectangle(x: float, y: float, width: float, height: float, colour: str, tip: str) -> str:
    place = f'x="{x:.3%}" y="{y:.3%}" width="{width:.3%}" height="{height:.3%}"'
    return f'<rect {place} fill="{colour}"><title>{_text(tip)}</title></rect>\n'


def _timeline(spans: list[Span], colours: dict[str, str]) -> str:
    """Steps lie end to end, without the gaps in which they were being recorded."""
    total = sum(span.end - span.start for span in spans) or 1
    at, shapes = 0.0, []
    for node, kernel, start, end in spans:
        width = (end - start) / total
        if width > 1e-4:
            tip = f"node {node.label} ({node.op}), {kernel}: {duration((end - start) / 1e9)}"
            shapes.append(_rectangle(at, 0, width, 1, colours.get(node.op, _OTHER), tip))
        at += width
    return _drawing("Timeline", 48, shapes)


def _arena_map(arena: Arena) -> str:
    steps, shapes = max(block.last_step for block in arena.blocks) + 1, []
    for number, block in enumerate(arena.blocks):
        tip = f"{block.name}: {byte_size(block.size)} at {block.offset}, steps {block.first_step} to {block.last_step}"
        x, width = block.first_step / steps, (block.last_step + 1 - block.first_step) / steps
        y, height = 1 - (block.offset + block.size) / arena.size, block.size / arena.size
        colour = _OTHER if block.name == "scratch" else ("#4269d0", "#97bbf5", "#6cc5b0")[number % 3]
        shapes.append(_rectangle(x, y, width, height, colour, tip))
    bound = f"{1 - arena.lower_bound / arena.size:.3%}"
    shapes.append(f'<line x1="0" x2="100%" y1="{bound}" y2="{bound}"/>')
    return (
        f"<h2>Arena: {byte_size(arena.size)}</h2><p>Steps run left to right and addresses upwards. Each box is a "
        f"tensor, or scratch if grey; point at it for its name. The dashed line is the lower bound, "
        f"{byte_size(arena.lower_bound)}.</p>{_drawing('Map of the arena', 320, shapes)}"
    )
