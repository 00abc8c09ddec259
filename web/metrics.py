"""Prometheus metrics for every process, counted from the records that they all send."""

import asyncio
import time
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from agent.storage.database import StoreError
from agent.storage.reports import Reports
from agent.storage.schema import TurnRecord

_SECONDS = (0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5, 10)
_COMMIT_SECONDS = 10  # PostgreSQL may commit a turn after one that has a higher number


class Metrics:
    def __init__(self, reports: Reports) -> None:
        self._reports = reports
        self._counted: int | None = None  # every turn up to this number
        self._recent: dict[int, float] = {}  # when each later turn was counted
        self._restarts = 0
        self._counting = asyncio.Lock()
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"nevermute_{name}", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(
                f"nevermute_{name}_seconds", meaning, labels, registry=registry, buckets=_SECONDS
            )

        self._turns = counter("turns", "Turns, by who answered", "project", "source", "outcome")
        self._attempts = counter("attempts", "Requests and tool runs", "stage", "model", "outcome")
        self._tokens = counter("tokens", "Tokens", "model", "direction")
        self._cost = counter("cost_dollars", "Spend on models", "model", "use")
        self._voice = seconds("voice_to_voice", "From speech's end to the answer", "project")
        self._first = seconds("first_output", "From a request to its output", "stage", "model")
        self._live = Gauge("nevermute_live_calls", "Calls in rooms now", registry=registry)
        self._ill = Gauge(
            "nevermute_provider_ill", "1 while it fails", ("stage", "model"), registry=registry
        )

    async def start(self) -> None:
        """Skip the turns already stored, because Prometheus expects counters to start at zero."""
        with suppress(StoreError):
            self._counted = await self._reports.last_turn_number()

    async def catch_up(self) -> None:
        async with self._counting:
            latest = await self._reports.last_turn_number()
            if self._restarts != self._reports.restarts:
                self._restarts, self._counted, self._recent = self._reports.restarts, 0, {}
            number = counted = latest if self._counted is None else self._counted
            settled = time.monotonic() - _COMMIT_SECONDS
            while batch := await self._reports.turns_after(number):
                for number, project, turn in batch:
                    if number not in self._recent:
                        self._recent[number] = time.monotonic()
                        self._count(project, turn)
            counted = max((n for n, at in self._recent.items() if at < settled), default=counted)
            self._recent = {n: at for n, at in self._recent.items() if n > counted}
            self._counted = counted

    async def exposition(self, illnesses: dict[tuple[str, str], bool]) -> bytes:
        await self.catch_up()
        self._live.set(await self._reports.live_count())
        self._ill.clear()
        for labels, is_ill in illnesses.items():
            self._ill.labels(*labels).set(is_ill)
        return generate_latest(self._registry)

    def _count(self, project: str, turn: TurnRecord) -> None:
        if turn.source != "agent":
            self._turns.labels(project, turn.source, _outcome(turn)).inc()
        if turn.drill:  # its faults and delays must raise no alarm
            return
        if turn.source == "speech" and turn.first_audio is not None:
            self._voice.labels(project).observe(turn.first_audio)
        for step in turn.steps:
            name = "" if step.stage == "tool" else step.name  # a model can invent tool names
            self._attempts.labels(step.stage, name, step.outcome).inc()
            if step.first is not None:
                self._first.labels(step.stage, name).observe(step.first)
            if step.stage == "model":
                self._tokens.labels(name, "input").inc(max(0, step.input_tokens or 0))
                self._tokens.labels(name, "output").inc(max(0, step.output_tokens or 0))
                use = "wasted" if step.wasted else "useful"
                self._cost.labels(name, use).inc(max(0, step.cost or 0))


def _outcome(turn: TurnRecord) -> str:
    for name in ("drill", "failed", "fallback"):
        if getattr(turn, name):
            return name
    return "primary" if turn.model else "interrupted"
