#!/usr/bin/env python3
"""Draws hone-bench's JSON as an SVG bar chart of hone's speed over its peers'."""

import argparse
import json
import math
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

COLOURS = {"tuned": "#1f6fb2", "untuned": "#a9bccc"}
LEFT, PLOT, RIGHT, TOP, ROW, BAR = 230, 480, 50, 76, 28, 10


@dataclass
class Bars:
    label: str
    speeds: dict[str, float]


def bars_of(row: dict[str, Any], peer: str | None) -> Bars | None:
    """A row's speeds against that peer, or the fastest library; None if no such peer ran."""
    timings = [t for t in row["timings"] if not t["fault"]]
    rivals = [t["us"] for t in timings if (t["name"] == peer if peer else t["kind"] == "library")]
    if not rivals:
        return None
    return Bars(
        row["label"], {t["name"]: min(rivals) / t["us"] for t in timings if t["name"] in COLOURS}
    )


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def draw(title: str, rows: list[Bars]) -> str:
    """Bars start at 1 on a logarithmic axis, so that half and double are equally long."""
    powers = [math.log2(speed) for row in rows for speed in row.speeds.values()]
    low, high = min(-1, math.floor(min(powers))), max(1, math.ceil(max(powers)))
    width, height = LEFT + PLOT + RIGHT, TOP + ROW * len(rows) + 10

    def x_of(speed: float) -> float:
        return LEFT + PLOT * (math.log2(speed) - low) / (high - low)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 22, title, 'font-size="14" font-weight="bold"'),
    ]
    for i, (name, colour) in enumerate(COLOURS.items()):
        parts.append(f'<rect x="{10 + 80 * i}" y="34" width="12" height="{BAR}" fill="{colour}"/>')
        parts.append(text(26 + 80 * i, 43, name))
    for power in range(low, high + 1):
        x = x_of(2.0**power)
        parts.append(
            f'<path d="M{x:.1f} {TOP - 4}V{height - 10}" stroke="{"#ddd" if power else "#222"}"/>'
        )
        parts.append(text(x, TOP - 10, f"{2.0**power:g}x", 'text-anchor="middle"'))
    for i, row in enumerate(rows):
        top = TOP + ROW * i
        parts.append(text(LEFT - 10, top + 15, row.label, 'text-anchor="end"'))
        for j, (name, speed) in enumerate(row.speeds.items()):
            start, end = sorted((x_of(1), x_of(speed)))
            y = top + (BAR + 1) * j
            size = f'width="{end - start:.1f}" height="{BAR}"'
            parts.append(f'<rect x="{start:.1f}" y="{y}" {size} fill="{COLOURS[name]}"/>')
            parts.append(text(end + 4, y + BAR - 1, f"{speed:.2f}", 'font-size="10"'))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results", type=Path, nargs="+", help="from hone-bench --json; one for each shard"
    )
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--peer", help="compare with this peer, not with each row's fastest")
    options = parser.parse_args()

    runs = [json.loads(path.read_text()) for path in options.results]
    rows = [bars for run in runs for row in run["rows"] if (bars := bars_of(row, options.peer))]
    if not rows:
        parser.error(f"no row has a time for {options.peer or 'a peer'}")
    peer = options.peer or "the fastest peer"
    title = f"Speed of hone relative to {peer} on {runs[0]['device']['name']}"
    options.output.write_text(draw(title, rows))


if __name__ == "__main__":
    main()
