"""The report as one HTML file, which loads nothing from anywhere."""

import math
from dataclasses import dataclass
from typing import Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from .report import Report

_MOST_DOTS = 3000


@dataclass(frozen=True)
class Axis:
    """From zero to a round number. Places on it are percentages, so a plot fits any width."""

    ticks: list[float]

    @classmethod
    def up_to(cls, most: float, *, finest: float) -> Self:
        rough = max(most / 5, finest)
        decade = 10 ** math.floor(math.log10(rough))
        step = next(decade * each for each in (1, 2, 5, 10) if decade * each >= rough)
        return cls([step * each for each in range(max(1, math.ceil(most / step)) + 1)])

    def across(self, value: float) -> str:
        return f"{100 * value / self.ticks[-1]:.2f}%"

    def up(self, value: float) -> str:
        return self.across(self.ticks[-1] - value)


def render(report: Report) -> str:
    templates = Environment(
        loader=PackageLoader("agent.loadtest"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    turns, moments = report.results.turns, report.results.moments
    return templates.get_template("report.html").render(
        report=report,
        turns=turns[:: max(1, math.ceil(len(turns) / _MOST_DOTS))],
        moments=moments,
        time=Axis.up_to(report.seconds, finest=1),
        wait=Axis.up_to(report.summary.wait.max or 0, finest=0.05),
        callers=Axis.up_to(report.plan.callers, finest=1),
        lag=Axis.up_to(report.summary.lag.max or 0, finest=0.05),
    )
