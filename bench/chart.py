"""Draws how many times as fast as its peers weft is, as an SVG that reads on light and dark pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

WIDTH, LABELS, ROW, TOP = 720, 250, 40, 44
STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .bar { fill: #0969da } .note { font-size: 12px; fill: #59636e }
.strong { font-weight: 600 } .peer { stroke: #1f2328; stroke-dasharray: 3 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .page { fill: #0d1117 } .bar { fill: #4493f8 } .note { fill: #9198a1 }
  .peer { stroke: #f0f6fc }
}
"""


@dataclass(frozen=True)
class Bar:
    job: str
    peer: str
    times: float


def text(x: float, y: float, words: str, kind: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(title: str, bars: Sequence[Bar]) -> str:
    bottom = TOP + ROW * len(bars)
    unit = (WIDTH - LABELS - 70) / max(1, *(bar.times for bar in bars))
    size = f'width="{WIDTH}" height="{bottom + 26}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {bottom + 26}" role="img">',
        f"<title>{escape(title)}</title><style>{STYLE}</style>",
        f'<rect class="page" {size} rx="6"/>',
        text(16, 26, title, "strong"),
    ]
    for row, bar in enumerate(bars):
        y, length = TOP + ROW * row, unit * bar.times
        lines += [text(16, y + 14, bar.job), text(16, y + 29, f"against {bar.peer}", "note")]
        lines.append(f'<rect class="bar" x="{LABELS}" y="{y + 6}" width="{length:.0f}" height="20" rx="2"/>')
        times = f"{bar.times:.{1 if bar.times >= 1 else 2}f}\N{MULTIPLICATION SIGN}"
        lines.append(text(LABELS + max(length, unit) + 8, y + 21, times, "strong"))
    lines.append(f'<path class="peer" d="M{LABELS + unit:.0f} {TOP} V{bottom}"/>')
    lines.append(text(LABELS + unit, bottom + 14, "the peer", "note", "middle"))
    return "\n".join([*lines, "</svg>", ""])
