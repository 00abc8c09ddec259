"""The headline rows of `benchmarks.voice` as an SVG, on a card that suits light and dark pages."""

import math
from collections.abc import Iterator

from .voice_contenders import FLOOR, OURS, STOCK, TUNED
from .voice_load import CAPACITY, CPU
from .voice_table import Figure, Figures
from .voice_turns import HUNG_WAIT, MEAN_WAIT

_HEADLINES = {
    MEAN_WAIT: ("Voice to voice", "less"),
    HUNG_WAIT: ("The same, with a hung model", "less"),
    CPU: ("Worker CPU for a call", "less"),
    CAPACITY: ("Calls held at once", "more"),
}
_NAMES = {OURS: "nevermute", STOCK: "stock LiveKit", TUNED: "stock, tuned", FLOOR: "only an echo"}
_PANEL_WIDTH, _PANEL_HEIGHT, _MARGIN = 390, 124, 20
_BAR_LEFT, _LONGEST_BAR = 96, 190
# The card has its own background, because a page's theme may differ from the system's.
_STYLE = """
svg { --card: #f6f8fa; --ink: #1f2328; --quiet: #59636e; --ours: #0969da; --peer: #9aa4af }
@media (prefers-color-scheme: dark) {
  svg { --card: #161b22; --ink: #e6edf3; --quiet: #9aa4af; --ours: #58a6ff; --peer: #59636e }
}
text { fill: var(--ink); font: 13px system-ui, sans-serif }
.title { font-size: 15px; font-weight: 600 }
.quiet { fill: var(--quiet); font-size: 12px; font-weight: 400 }
.card { fill: var(--card) } .ours { fill: var(--ours) } .peer { fill: var(--peer) }
"""
_FOOTNOTE = "Real calls. Within a panel: the same machine, LiveKit server, clips and stand-ins."


def plot(scores: dict[str, Figures]) -> str:
    shown = [each for each in _HEADLINES if any(each in figures for figures in scores.values())]
    width = 2 * _PANEL_WIDTH + _MARGIN
    height = math.ceil(len(shown) / 2) * _PANEL_HEIGHT + 2 * _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}">',
        f"<title>nevermute beside a stock LiveKit agent</title><style>{_STYLE}</style>",
        f'<rect class="card" width="{width}" height="{height}" rx="8"/>',
    ]
    for place, figure in enumerate(shown):
        x, y = _MARGIN + place % 2 * _PANEL_WIDTH, _MARGIN + place // 2 * _PANEL_HEIGHT
        lines += [f'<g transform="translate({x} {y})">', *_panel(figure, scores), "</g>"]
    lines.append(f'<text class="quiet" x="{_MARGIN}" y="{height - 14}">{_FOOTNOTE}</text></svg>\n')
    return "\n".join(lines)


def _panel(figure: Figure, scores: dict[str, Figures]) -> Iterator[str]:
    title, better = _HEADLINES[figure]
    note = f'<tspan class="quiet" dx="8">{better} is better</tspan>'
    yield f'<text class="title" y="14">{title}{note}</text>'
    values = {name: figures[figure] for name, figures in scores.items() if figure in figures}
    most = max(filter(math.isfinite, values.values()), default=0) or 1
    for row, (name, value) in enumerate(values.items()):
        length = max(1, _LONGEST_BAR * value / most) if math.isfinite(value) else 0
        y, kind = 28 + 25 * row, "ours" if name == OURS else "peer"
        yield f'<text y="{y + 13}">{_NAMES[name]}</text>'
        yield f'<rect class="{kind}" x="{_BAR_LEFT}" y="{y}" width="{length:.0f}" height="17"/>'
        yield f'<text x="{_BAR_LEFT + length + 6:.0f}" y="{y + 13}">{figure.written(value)}</text>'
