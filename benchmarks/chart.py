"""Draws docs/performance.svg from the JSON of `whole_models.py`.

python benchmarks/chart.py ONE_THREAD.json TWO_THREADS.json > docs/performance.svg
"""

import json
import math
import sys
from html import escape
from pathlib import Path

LEFT, WIDTH, TOP, ROW = 270, 480, 50, 26
TICKS = (0.5, 1, 2, 4, 8, 16, 32)
SERIES = (("1 thread", "#1f5fa8"), ("2 threads", "#e08a1e"))


def position(ratio: float) -> float:
    return LEFT + WIDTH * math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def main(*paths: str) -> None:
    runs = [json.loads(Path(path).read_text()) for path in paths]
    names = sorted(runs[0], key=lambda name: -runs[0][name]["LiteRT"])
    bottom = TOP + ROW * len(names)
    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 30}"'
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    parts += [f'<rect {size} fill="white"/>', text(10, 24, "Speed-up over LiteRT (higher is faster)")]
    for tick in TICKS:
        colour = "#222" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{position(tick):.0f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(position(tick), bottom + 18, f"{tick}x", "middle"))
    for series, ((label, colour), run) in enumerate(zip(SERIES, runs)):
        parts.append(text(position(4) + 90 * series, 24, f"■ {label}", colour=colour))
        for row, name in enumerate(names):
            start, end = sorted((position(1), position(run[name]["LiteRT"])))
            y = TOP + ROW * row + 10 * series
            parts.append(f'<rect x="{start:.0f}" y="{y}" width="{end - start:.0f}" height="9" fill="{colour}"/>')
    parts += [text(LEFT - 10, TOP + ROW * row + 14, name, "end") for row, name in enumerate(names)]
    print(*parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
