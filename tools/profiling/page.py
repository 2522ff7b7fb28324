"""A profile as one web page."""

from collections.abc import Sequence

from ..units import byte_size, counted, duration
from ..web import chart, document, escaped, figures, legend, level, linear_axis, rectangle
from .report import Arena, Measurements, Span

_COLOURS = ("#4269d0", "#efb118", "#ff725c", "#6cc5b0", "#3ca951", "#ff8ab7", "#a463f2", "#97bbf5", "#9c6b4e")
_OTHER = "#9498a0"


def page(profile: Measurements, spans: list[Span]) -> str:
    colours = {op.op: colour for op, colour in zip(profile.ops, _COLOURS)}
    summary = {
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
        f"<p>Medians of {counted(profile.invokes, 'invoke')} on {counted(profile.threads, 'thread')}.</p>",
        *(f"<p>{escaped(note)}</p>" for note in profile.notes),
        figures(summary),
        "<h2>Timeline</h2><p>The steps of the fastest invoke, coloured by op. Point at one for its node.</p>",
        legend(colours | {"other ops": _OTHER} if len(profile.ops) > len(colours) else colours),
        _timeline(spans, colours),
        "<h2>Time by op</h2>",
        _table(profile, ("Op", "Nodes"), by_op, colours),
        *(_arena_map(arena) for arena in profile.arenas if arena.blocks),
        "<h2>Time by node</h2>",
        f"<p>Nodes left out, as they are folded, fused or have no work: {len(profile.nodes) - len(nodes)}.</p>",
        _table(profile, ("Node", "Op", "Shapes", "Output"), by_node, colours),
    ]
    return document(profile.model, "profile", parts)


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
            *(f'<td title="{escaped(cell)}">{escaped(cell)}</td>' for cell in cells),
            f'<td class="number">{duration(seconds)}</td><td class="number">{profile.share(seconds):.1%}</td>',
            f'<td class="bar">{bar}</td></tr>\n',
        ]
    return "".join(lines) + "</table></section>"


def _timeline(spans: list[Span], colours: dict[str, str]) -> str:
    """Steps lie end to end, without the gaps in which they were being recorded."""
    total = sum(span.end - span.start for span in spans) or 1
    at, shapes = 0.0, []
    for node, kernel, start, end in spans:
        width = (end - start) / total
        if width > 1e-4:
            tip = f"node {node.label} ({node.op}), {kernel}: {duration((end - start) / 1e9)}"
            shapes.append(rectangle(at, 0, width, 1, colours.get(node.op, _OTHER), tip))
        at += width
    unit, size = _unit(total, {"s": 1e9, "ms": 1e6, "\N{MICRO SIGN}s": 1e3, "ns": 1})
    return chart("Timeline", 48, shapes, linear_axis(f"Time ({unit})", 0, total / size))


def _unit(value: float, sizes: dict[str, float]) -> tuple[str, float]:
    return next((unit, size) for unit, size in sizes.items() if value >= size or size == 1)


def _arena_map(arena: Arena) -> str:
    steps, shapes = max(block.last_step for block in arena.blocks) + 1, []
    for number, block in enumerate(arena.blocks):
        tip = f"{block.name}: {byte_size(block.size)} at {block.offset}, steps {block.first_step} to {block.last_step}"
        x, width = block.first_step / steps, (block.last_step + 1 - block.first_step) / steps
        y, height = block.offset / arena.size, block.size / arena.size
        colour = _OTHER if block.name == "scratch" else ("#4269d0", "#97bbf5", "#6cc5b0")[number % 3]
        shapes.append(rectangle(x, y, width, height, colour, tip))
    shapes.append(level(arena.lower_bound / arena.size, "dashed"))
    unit, size = _unit(arena.size, {"MiB": 1 << 20, "KiB": 1 << 10, "bytes": 1})
    axes = linear_axis("Step of the plan", 0, steps, 1), linear_axis(f"Address ({unit})", 0, arena.size / size)
    return (
        f"<h2>Arena: {byte_size(arena.size)}</h2><p>Each box is a "
        f"tensor, or scratch if grey; point at it for its name. The dashed line is the lower bound, "
        f"{byte_size(arena.lower_bound)}.</p>{chart('Map of the arena', 320, shapes, *axes)}"
    )
