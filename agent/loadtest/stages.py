"""Where the wait went, by the deployment's own records of its turns."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from ..storage.shapes import Stage, Step, TurnRecord

TRANSPORT = "Network and audio buffers"


def mean_stages(calls: Iterable[Sequence[TurnRecord]], waits: Sequence[float]) -> dict[str, float]:
    """Seconds that each stage added. Work that overlapped an earlier stage adds nothing."""
    records = [record for call in calls for record in _questions(call)]
    turns = [_stages(each, each.first_audio) for each in records if each.first_audio is not None]
    if not turns or not waits:
        return {}
    means = {stage: fmean(turn[stage] for turn in turns) for stage in turns[0]}
    means[TRANSPORT] = max(0, fmean(waits) - sum(means.values()))
    return {stage: seconds for stage, seconds in means.items() if seconds}


def _questions(call: Sequence[TurnRecord]) -> Iterator[TurnRecord]:
    """A "stop" is a turn in the records, but the callers do not time its answer."""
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
    milestones = {
        "Silence and recognition": heard,
        "Model and tools": written,
        "First clause and voice": first_output("tts", after=written),
        "Waiting for the turn to end": first_audio,
    }
    stages, reached = {}, 0.0
    for stage, moment in milestones.items():
        stages[stage] = max(0, min(moment, first_audio) - reached)
        reached += stages[stage]
    return stages
