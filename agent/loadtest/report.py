"""All that a load test found. The JSON is this; the terminal and the page show its rows."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from .schedule import Change
from .shapes import Plan, Results
from .spoken import GAP_SECONDS
from .stand_ins import Service
from .summary import Spread, Summary
from .verdict import Thresholds

_SERVICES = {"stt": "Recogniser", "model": "Model", "tts": "Voice", "tool": "Tool"}


class Report(BaseModel):
    target: str
    began: str
    seconds: float
    interrupted: bool
    plan: Plan
    schedule: list[Change]
    thresholds: Thresholds
    failures: list[str]
    caveats: list[str]
    generator_is_the_limit: bool
    summary: Summary
    stand_in_requests: dict[Service, int] | None
    results: Results

    @property
    def verdict(self) -> str:
        return "Interrupted" if self.interrupted else "Failed" if self.failures else "Passed"

    @property
    def wait_name(self) -> str:
        return "Time to first text" if self.plan.text else "Voice to voice"

    def spreads(self) -> dict[str, Spread]:
        summary = self.summary
        spreads = {
            self.wait_name: summary.wait,
            "Join, with the greeting": summary.join,
            "From “stop” to silence": summary.stop,
            "Gaps in an answer": summary.gaps,
            "The generator's own lag": summary.lag,
        }
        return {name: spread for name, spread in spreads.items() if spread.count}

    def stages(self) -> Iterator[tuple[str, float, float]]:
        """Each with its mean seconds, and its share of the wait."""
        stages = self.summary.stages
        return ((name, each, each / sum(stages.values())) for name, each in stages.items())

    def facts(self) -> Iterator[tuple[str, str]]:
        summary = self.summary
        yield "Calls", _counts(summary.calls, "completed", "dropped", "failed", "refused")
        yield "Turns", _counts(summary.turns, "answered", "unanswered", "refused")
        yield f"Gaps of over {GAP_SECONDS:g} s", str(summary.gaps.count)
        if not self.plan.text:
            yield "Fillers", str(summary.fillers)
            yield "Spoke over the caller", str(summary.talked_over)
        if summary.fallback_share is not None:
            yield "Answered by a fallback", f"{summary.fallback_share:.0%}"
        for stage, requests in summary.requests.items():
            extra = f"{requests.extra} extra ({requests.extra / requests.made:.0%})"
            yield f"{_SERVICES[stage]} requests", f"{requests.made}, with {extra}"
        if counted := self.stand_in_requests:
            named = {_SERVICES[service].lower(): count for service, count in counted.items()}
            yield "Requests at the stand-ins", _counts(named, *named)
        if summary.cost is None:
            yield "Cost of the models", "unknown"
        else:
            yield "Cost of the models", f"${summary.cost:.4f}, with ${summary.extra_cost:.4f} extra"
        if summary.lag.count:
            own, machine = summary.own_cpu.p50, summary.machine_cpu.p50
            yield "CPU", f"{own:.0%} of the generator's thread, {machine:.0%} of this machine"
        for problem, count in summary.problems.most_common(5):
            yield f"Problem, {count} ×", problem


def _counts(counts: Mapping[str, int], *names: str) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in names)
