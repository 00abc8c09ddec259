"""Collects the steps of one turn, and builds its `TurnRecord`. Times are the event loop's."""

import json
import math
import re
import secrets
import time
from collections.abc import Callable
from typing import Literal

from pydantic_core import from_json

from model_layer import Attempt, ToolCall, ToolResult
from model_layer.events import TraceEvent
from model_layer.failover import now
from model_layer.failover.live_attempt import LiveAttempt

from ..logs import redact, redact_error
from . import tracing
from .schema import Stage, Step, TurnRecord

LONGEST_DETAIL, LONGEST_VALUE = 500, 100_000  # characters
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class Timeline:
    def __init__(
        self,
        source: Literal["speech", "text", "agent"],
        primary: str,
        on_change: Callable[["Timeline"], None] = lambda _: None,
    ) -> None:
        self.facts = TurnRecord(id=secrets.token_hex(8), at=time.time(), source=source)
        self.origin = self.asked_at = now()
        """When the visitor stopped speaking, and when their whole transcript was known."""
        self.first_text_at = self.model_audio_at = math.inf
        self.audible_at: float | None = None
        self.was_reply_heard = False
        self._primary, self._on_change = primary, on_change
        self.steps: list[Step] = []
        self._tools: dict[str, tuple[ToolCall, float]] = {}

    @property
    def is_running_tools(self) -> bool:
        return bool(self._tools)

    def add(self, *steps: Step) -> None:
        self.steps += steps
        self._on_change(self)

    def trace(self, event: TraceEvent) -> None:
        match event:
            case Attempt():
                self.add(_traced(_step_of_attempt(event)))
            case ToolCall():
                self._tools[event.id] = event, now()
                self.add()
            case ToolResult() if event.call_id in self._tools:
                self.add(_traced(_step_of_tool(*self._tools.pop(event.call_id), event)))

    def record(self) -> TurnRecord:
        running = [_step_of_tool(*each, None) for each in self._tools.values()]
        steps = [self._finalised(s) for s in sorted(self.steps + running, key=lambda s: s.started)]
        answers = _useful(steps, "model")
        derived = {
            "at": time.time() - (now() - self.origin),
            "model": answers[-1].name if answers and not self.facts.failed else None,
            "fallback": any(step.name != self._primary for step in answers),
            "failed": self.facts.failed or self.facts.unheard or self.facts.unspoken,
            "first_audio": None if self.facts.unspoken else self._first_audio(steps),
            "steps": steps,
        }
        return self.facts.model_copy(update=derived)

    def _finalised(self, step: Step) -> Step:
        """The step timed from `origin`. It is wasted if it answered an unfinished question."""
        too_early = step.stage in ("model", "tts") and step.started < self.asked_at - 1e-3
        wasted = step.outcome != "skipped" and (step.wasted or too_early)
        return step.model_copy(update={"started": step.started - self.origin, "wasted": wasted})

    def _first_audio(self, steps: list[Step]) -> float | None:
        if self.audible_at is None:
            return None
        text = self.first_text_at - self.origin
        clauses = [step for step in _useful(steps, "tts") if step.started >= text]
        sound = min([self.model_audio_at - self.origin, *map(_first_moment, clauses)])
        if sound == math.inf and self.was_reply_heard:  # a cached phrase needs no voice
            sound = text
        return max(sound, self.audible_at - self.origin) if sound < math.inf else None


def step_of_run(stage: Stage, run: LiveAttempt) -> Step:
    step = Step(
        stage=stage,
        name=run.spec,
        outcome=run.outcome or "",
        why=redact_error(run.why),
        error=redact_error(str(run.error)) if run.error else None,
        started=run.started,
        first=run.first_progress,
        duration=now() - run.started,
        wasted=not run.spoke,
    )
    return _traced(step)


def _step_of_attempt(attempt: Attempt) -> Step:
    return Step(
        stage="model",
        name=attempt.model,
        outcome=attempt.outcome,
        why=redact_error(attempt.why),
        error=attempt.error and redact_error(attempt.error),
        started=now() - attempt.duration,
        first=attempt.first_text,
        duration=attempt.duration,
        wasted=attempt.wasted,
        input_tokens=attempt.usage.input_tokens,
        output_tokens=attempt.usage.output_tokens,
        cost=attempt.estimated_cost,
        is_estimate=attempt.cost is None and bool(attempt.estimated_cost),
    )


def _step_of_tool(call: ToolCall, started: float, result: ToolResult | None) -> Step:
    texts = (call.arguments, result.text if result else "")
    return Step(
        stage="tool",
        name=call.name[:64],
        outcome=_outcome_of(result),
        why="not run" if result and not result.has_run else "",
        started=started,
        duration=now() - started,
        detail=" → ".join(redact(text)[:LONGEST_DETAIL] for text in texts),
        arguments=_redacted_data(call.arguments)[:LONGEST_VALUE],
        result=_redacted_data(result.text)[:LONGEST_VALUE] if result else None,
    )


def _outcome_of(result: ToolResult | None) -> str:
    if result is None:
        return "running"
    return "proposed" if result.is_proposal else "error" if result.failed else "ok"


def _redacted_data(text: str) -> str:
    """The text with no keys. In JSON each string is redacted alone, so that it stays valid."""
    try:
        from_json(text)
    except ValueError:
        return redact(text)
    return _JSON_STRING.sub(
        lambda string: json.dumps(redact(json.loads(string[0])), ensure_ascii=False), text
    )


def _traced(step: Step) -> Step:
    tracing.add_span(step)
    return step


def _useful(steps: list[Step], stage: Stage) -> list[Step]:
    return [s for s in steps if s.stage == stage and not s.wasted and s.outcome != "skipped"]


def _first_moment(step: Step) -> float:
    return math.inf if step.first is None else step.started + step.first
