"""Turns the answers into pass rates, and each backup's shortfall into a verdict."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from .checks import Answer
from .likeness import MEASURES, Likeness
from .sampling import Sample, Sitting

Verdict = Literal["primary", "aligned", "drifted", "failed", "not compared"]


@dataclass(frozen=True, slots=True)
class Difference:
    prompt: str
    primary: Answer
    backup: Answer


@dataclass(frozen=True, slots=True)
class Score:
    passed: int
    of: int
    rate: float
    drift: float | None = None
    """The primary's rate on the same prompts, less this one."""
    past_threshold: bool = False
    example: Difference | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    model: str
    verdict: Verdict
    planned: int
    answered: int
    passed_over: int
    errors: Mapping[str, int]
    median_words: float | None
    scores: Mapping[str, Score]
    samples: Sequence[Sample]


@dataclass(frozen=True, slots=True)
class Comparison:
    aligned: bool
    threshold: float
    models: Sequence[Result]
    """The primary comes first."""


def compare(sittings: Sequence[Sitting], threshold: float) -> Comparison:
    likeness = Likeness(sittings[0].samples, [x for sitting in sittings for x in sitting.samples])
    primary = _result(sittings[0], likeness, None, threshold)
    backups = [_result(sitting, likeness, primary, threshold) for sitting in sittings[1:]]
    aligned = all(backup.verdict == "aligned" for backup in backups)
    return Comparison(aligned, threshold, [primary, *backups])


def _result(
    sitting: Sitting, likeness: Likeness, primary: Result | None, threshold: float
) -> Result:
    samples = [replace(x, checks={**likeness.marks(x), **x.checks}) for x in sitting.samples]
    names = dict.fromkeys([*MEASURES, *(name for sample in samples for name in sample.checks)])
    baseline = primary.samples if primary else ()
    scores = {
        name: _score(name, judged, baseline, threshold)
        for name in names
        if (judged := [sample for sample in samples if name in sample.checks])
    }
    spoken = [sample.answer.words for sample in samples if not sample.answer.tools]
    return Result(
        model=sitting.assignment.model,
        verdict="failed" if _has_failed(sitting, threshold) else _verdict(scores, primary),
        planned=len(sitting.assignment.questions),
        answered=len(samples),
        passed_over=sitting.assignment.passed_over,
        errors=dict(Counter(sitting.errors)),
        median_words=statistics.median(spoken) if spoken else None,
        scores=scores,
        samples=samples,
    )


def _score(
    name: str, judged: Sequence[Sample], primary: Sequence[Sample], threshold: float
) -> Score:
    passed = sum(sample.checks[name] for sample in judged)
    rate = passed / len(judged)
    prompts = {sample.prompt for sample in judged}
    if not (usual := [x for x in primary if x.prompt in prompts and name in x.checks]):
        return Score(passed, len(judged), rate)
    drift = round(statistics.fmean(sample.checks[name] for sample in usual) - rate, 6)
    good = {sample.prompt: sample.answer for sample in usual if sample.checks[name]}
    misses = (x for x in judged if x.prompt in good and not x.checks[name])
    example = next((Difference(x.prompt, good[x.prompt], x.answer) for x in misses), None)
    return Score(passed, len(judged), rate, drift, drift > threshold, example)


def _has_failed(sitting: Sitting, threshold: float) -> bool:
    """A stray error is borne, so long as every prompt got some answer."""
    questions, samples = sitting.assignment.questions, sitting.samples
    if not samples or {x.prompt.text for x in questions} - {x.prompt for x in samples}:
        return True
    return (len(questions) - len(samples)) / len(questions) > threshold


def _verdict(scores: Mapping[str, Score], primary: Result | None) -> Verdict:
    if primary is None:
        return "primary"
    if primary.verdict == "failed" or all(score.drift is None for score in scores.values()):
        return "not compared"
    return "drifted" if any(score.past_threshold for score in scores.values()) else "aligned"
