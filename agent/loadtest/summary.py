"""Computes the figures of a load test. A figure that could not be measured is None, never zero."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Self

from pydantic import BaseModel

from ..storage.schema import Stage, Step, TurnRecord
from .results import Results

TRANSPORT = "Network and audio buffers"


def percentile(ordered: Sequence[float], rank: int) -> float | None:
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else None


class Percentiles(BaseModel):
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
    """Requests that failed, lost a race, or were started early and then discarded."""


class Summary(BaseModel):
    calls: Counter[str]
    turns: Counter[str]
    problems: Counter[str]
    most_at_once: int | None
    unread_calls: int
    """The number of calls whose records could not be read. Stages, requests and cost omit them."""
    join: Percentiles
    wait: Percentiles
    stages: dict[str, float]
    stop: Percentiles
    gaps: Percentiles
    fillers: int
    talked_over: int
    fallback_share: float | None
    requests: dict[Stage, Requests]
    cost: float | None
    """US dollars, for the models alone."""
    extra_cost: float | None
    lag: Percentiles
    """Percentiles of the load generator's longest delay in each second."""
    own_cpu: Percentiles
    machine_cpu: Percentiles


def summarise(results: Results) -> Summary:
    calls, turns, moments = results.calls, results.turns, results.moments
    answered = [turn for turn in turns if turn.outcome == "answered"]
    told = [turn for turn in answered if turn.model]  # only the operator is told the model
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
        join=Percentiles.of(call.join for call in calls),
        wait=Percentiles.of(results.waits),
        stages=mean_stages(results.records.values(), results.waits),
        stop=Percentiles.of(turn.stop for turn in turns),
        gaps=Percentiles.of(gap for turn in turns for gap in turn.gaps),
        fillers=sum(turn.filler for turn in turns),
        talked_over=sum(turn.talked_over for turn in turns),
        fallback_share=sum(t.fallback for t in told) / len(told) if told else None,
        requests=requests,
        cost=sum(step.cost or 0 for step in priced) if priced else None,
        extra_cost=sum(step.cost or 0 for step in priced if step.wasted) if priced else None,
        lag=Percentiles.of(moment.lag for moment in moments),
        own_cpu=Percentiles.of(moment.own_cpu for moment in moments),
        machine_cpu=Percentiles.of(moment.machine_cpu for moment in moments),
    )


def mean_stages(calls: Iterable[Sequence[TurnRecord]], waits: Sequence[float]) -> dict[str, float]:
    """The mean seconds that each stage added. Work that overlaps an earlier stage adds nothing."""
    records = [record for call in calls for record in _questions(call)]
    turns = [_stages(each, each.first_audio) for each in records if each.first_audio is not None]
    if not turns or not waits:
        return {}
    means = {stage: fmean(turn[stage] for turn in turns) for stage in turns[0]}
    means[TRANSPORT] = max(0, fmean(waits) - sum(means.values()))
    return {stage: seconds for stage, seconds in means.items() if seconds}


def _questions(call: Sequence[TurnRecord]) -> Iterator[TurnRecord]:
    """Skip each "stop" that interrupted an answer, because the callers do not time that turn."""
    follows_interruption = False
    for record in call:
        if not follows_interruption:
            yield record
        follows_interruption = record.interrupted


def _stages(record: TurnRecord, first_audio: float) -> dict[str, float]:
    def useful(stage: Stage) -> list[Step]:
        return [step for step in record.steps if step.stage == stage and not step.wasted]

    def first_output(stage: Stage, after: float) -> float:
        moments = (step.started + step.first for step in useful(stage) if step.first is not None)
        return min((moment for moment in moments if moment >= after), default=after)

    heard = max((step.started + step.duration for step in useful("stt")), default=0)
    written = first_output("model", after=heard)
    stage_ends = {
        "Silence and recognition": heard,
        "Model and tools": written,
        "First clause and voice": first_output("tts", after=written),
        "Waiting for the turn to end": first_audio,
    }
    stages, reached = {}, 0.0
    for stage, moment in stage_ends.items():
        stages[stage] = max(0, min(moment, first_audio) - reached)
        reached += stages[stage]
    return stages
