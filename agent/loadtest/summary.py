"""The figures of a load test. One that could not be measured is None, never zero."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

from ..storage.reports import percentile
from ..storage.shapes import Stage
from .shapes import Results
from .stages import mean_stages


class Spread(BaseModel):
    count: int
    p50: float | None
    p95: float | None
    p99: float | None
    max: float | None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self:
        ordered = sorted(value for value in values if value is not None)
        p50, p95, p99, most = (percentile(ordered, rank) for rank in (50, 95, 99, 100))
        return cls(count=len(ordered), p50=p50, p95=p95, p99=p99, max=most)


class Requests(BaseModel):
    made: int = 0
    extra: int = 0
    """Failed, beaten in a race, or begun early and thrown away."""


class Summary(BaseModel):
    calls: Counter[str]
    turns: Counter[str]
    problems: Counter[str]
    most_at_once: int | None
    unread_calls: int
    """Those whose records are missing from the stages, requests and cost."""
    join: Spread
    wait: Spread
    stages: dict[str, float]
    stop: Spread
    gaps: Spread
    fillers: int
    talked_over: int
    fallback_share: float | None
    requests: dict[Stage, Requests]
    cost: float | None
    """US dollars, for the models alone."""
    extra_cost: float | None
    lag: Spread
    """Of the generator's worst delay in each second."""
    own_cpu: Spread
    machine_cpu: Spread


def summarise(results: Results) -> Summary:
    calls, turns, moments = results.calls, results.turns, results.moments
    answered = [turn for turn in turns if turn.outcome == "answered"]
    records = itertools.chain(*results.records.values())
    steps = [*results.attempts, *(step for record in records for step in record.steps)]
    requests: dict[Stage, Requests] = {}
    for step in steps:
        if step.outcome != "skipped":
            requests.setdefault(step.stage, Requests()).made += 1
            requests[step.stage].extra += step.wasted
    priced = [step for step in steps if step.cost is not None]
    problems = [*(call.problem for call in calls), *(turn.problem for turn in turns)]
    return Summary(
        calls=Counter(call.outcome for call in calls),
        turns=Counter(turn.outcome for turn in turns),
        problems=Counter(filter(None, problems)),
        most_at_once=max((moment.live for moment in moments), default=None),
        unread_calls=sum(call.room not in (None, *results.records) for call in calls),
        join=Spread.of(call.join for call in calls),
        wait=Spread.of(results.waits),
        stages=mean_stages(results.records.values(), results.waits),
        stop=Spread.of(turn.stop for turn in turns),
        gaps=Spread.of(gap for turn in turns for gap in turn.gaps),
        fillers=sum(turn.filler for turn in turns),
        talked_over=sum(turn.talked_over for turn in turns),
        fallback_share=sum(t.fallback for t in answered) / len(answered) if answered else None,
        requests=requests,
        cost=sum(step.cost or 0 for step in priced) if priced else None,
        extra_cost=sum(step.cost or 0 for step in priced if step.wasted) if priced else None,
        lag=Spread.of(moment.lag for moment in moments),
        own_cpu=Spread.of(moment.own_cpu for moment in moments),
        machine_cpu=Spread.of(moment.machine_cpu for moment in moments),
    )
