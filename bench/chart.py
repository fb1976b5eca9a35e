"""Draws ratios as an SVG bar chart."""

from html import escape
from pathlib import Path

from bench.report import Ratio

LEFT, UNIT, TOP, PITCH = 230, 400, 46, 20
MET, MISSED = "#2a7ab0", "#c2452d"


def write(path: Path, lines: list[Ratio]) -> None:
    width = LEFT + round(UNIT * max(1.05, *(line.value for line in lines))) + 50
    bottom = TOP + PITCH * len(lines)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">Halvik over IREE. Shorter is better; '
        "a tick marks the target, and red misses it.</text>",
        f'<path d="M{LEFT + UNIT} {TOP - 8}V{bottom}" stroke="#888" stroke-dasharray="3"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 14}" text-anchor="middle">IREE</text>',
    ]
    for number, line in enumerate(lines):
        y, length = TOP + PITCH * number, round(UNIT * line.value)
        colour = MISSED if line.missed else MET
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{escape(line.name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="14" fill="{colour}"/>',
            f'<text x="{width - 10}" y="{y + 11}" text-anchor="end">{line.value:.2f}</text>',
        ]
        if line.at_most is not None:
            tick = LEFT + round(UNIT * line.at_most)
            parts.append(f'<path d="M{tick} {y - 1}v16" stroke="black" stroke-width="2"/>')
    path.write_text("\n".join([*parts, "</svg>\n"]))
