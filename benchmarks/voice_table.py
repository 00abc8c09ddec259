"""The figures of `benchmarks.voice` and `benchmarks.people`, side by side in Markdown."""

import math
import sys
import time
from collections.abc import Awaitable
from statistics import median
from typing import NamedTuple

from .voice_contenders import OURS

_DECIMALS = {"s": 2, "core": 3, "ms": 1}


class Figure(NamedTuple):
    label: str
    unit: str = ""
    target: str = ""

    def written(self, value: float | None) -> str:
        if value is None:
            return ""
        if not math.isfinite(value):
            return "failed"
        space = "" if self.unit in ("", "%") else " "
        return f"{value:.{_DECIMALS.get(self.unit, 0)}f}{space}{self.unit}"


Figures = dict[Figure, float]


async def recorded(row: str, measuring: Awaitable[Figures]) -> Figures:
    """Prints a row's figures as soon as they are known, since a whole run takes long."""
    began, figures = time.monotonic(), await measuring
    print(f"{row} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
    for figure, value in figures.items():
        print(f"    {figure.label}: {figure.written(value)}", file=sys.stderr)
    return figures


def medians(runs: list[Figures], listed: Figure) -> Figures:
    """Each figure's median, which fails if any run did. One figure is also given for each run."""
    figures: Figures = {}
    for figure in runs[0]:
        values = [run[figure] for run in runs]
        figures[figure] = median(values) if all(map(math.isfinite, values)) else math.nan
        for number, value in enumerate(values if figure == listed else (), 1):
            figures[Figure(f"… in run {number}", figure.unit)] = value
    return figures


def table(scores: dict[str, Figures]) -> str:
    peers = [name for name in scores if name != OURS and OURS in scores]
    rows = [["", *scores, *(f"÷ {peer}" for peer in peers), "Target"]]
    rows.append(["---"] * len(rows[0]))
    for figure in dict.fromkeys(figure for figures in scores.values() for figure in figures):
        values = [figure.written(figures.get(figure)) for figures in scores.values()]
        ratios = [_ratio(scores[OURS].get(figure), scores[peer].get(figure)) for peer in peers]
        rows.append([figure.label, *values, *ratios, figure.target])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _ratio(ours: float | None, theirs: float | None) -> str:
    if ours is None or not theirs or not math.isfinite(ours + theirs):
        return ""
    return f"{ours / theirs:.2f}"
