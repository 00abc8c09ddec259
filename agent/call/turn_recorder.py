"""Sorts what happens in a call into turns, which overlap whenever the visitor cuts in."""

from collections.abc import Callable
from typing import Literal

from model_layer.failover import now
from model_layer.failover.run import Run

from .. import logs
from ..storage.schema import Step, TurnRecord
from ..storage.timeline import Timeline, step_of_run


class TurnRecorder:
    def __init__(
        self,
        primary: str,
        keep: Callable[[TurnRecord], object],
        on_change: Callable[[Timeline], None] = lambda _: None,
    ) -> None:
        """`keep` gets each finished turn, and `on_change` gets a turn whenever it changes."""
        self._on_change = on_change
        self._primary, self._keep = primary, keep
        self._asking: Timeline | None = None
        self._answering: Timeline | None = None
        self._over: list[Timeline] = []  # but for a tool that still runs
        self._recognitions: list[Step] = []
        self._last_heard: Step | None = None

    @property
    def latest(self) -> Timeline:
        """A reply with no question before it, as after a takeover, gets a turn of its own."""
        if self._asking:
            return self._asking
        self._answering = self._answering or self._begin("agent")
        return self._answering

    def note_speech_request(self, stage: Literal["stt", "tts"], run: Run) -> None:
        (self.note_recognition if stage == "stt" else self.note_synthesis)(run)

    def note_recognition(self, run: Run) -> None:
        self._recognitions.append(step := step_of_run("stt", run))
        self._last_heard = self._last_heard if step.wasted else step

    def note_wrong_guess(self) -> None:
        """The visitor went on after their words had been written down."""
        if self._last_heard:
            self._last_heard.wasted = True

    def note_utterance(self, ended_at: float | None) -> None:
        """Perhaps twice: as a guess, and for good. None if it was not meant for the agent."""
        steps, self._recognitions = self._recognitions, []
        if ended_at is not None:
            turn = self._asking = self._asking or self._begin("speech")
            if turn.origin != ended_at:
                turn.origin, turn.asked_at = ended_at, now()
            turn.add(*steps)

    def note_typing(self) -> None:
        self._asking = self._begin("text")

    def note_question(self, text: str) -> None:
        """The visitor is judged to have finished."""
        self._end(interrupted=True)
        turn = self._answering = self._asking or self._begin("text")
        self._asking = None
        turn.facts.heard, turn.facts.confirmed = text, now() - turn.origin
        turn.add()

    def note_continuation(self) -> None:
        """The visitor had not finished after all, so their turn is open again."""
        if turn := self._answering:
            self._asking, self._answering, turn.audible_at = turn, None, None

    def note_synthesis(self, run: Run) -> None:
        is_early = self._asking and run.started >= self._asking.asked_at
        if turn := self._asking if is_early else self._answering or self._asking:
            turn.add(step_of_run("tts", run))

    def note_audible(self) -> None:
        if (turn := self._answering) and turn.audible_at is None:
            turn.audible_at = now()
            turn.add()

    def note_reply(self, text: str, *, interrupted: bool) -> None:
        """As far as it was heard. With no question before it, it is a greeting or an order."""
        self._answering = self._answering or self._begin("agent")
        self._answering.facts.reply = text
        self._end(interrupted=interrupted)

    def close(self) -> None:
        self._end(interrupted=True)
        while self._over:
            self._keep(self._over.pop().record())

    def _begin(self, source: Literal["speech", "text", "agent"]) -> Timeline:
        turn = Timeline(source, self._primary, self._changed)
        logs.label(turn=turn.facts.id)
        return turn

    def _end(self, *, interrupted: bool) -> None:
        if turn := self._answering:
            self._answering, turn.facts.interrupted = None, interrupted
            self._over.append(turn)
            turn.add()

    def _changed(self, turn: Timeline) -> None:
        self._on_change(turn)
        if turn in self._over and not turn.is_running_tools:
            self._over.remove(turn)
            self._keep(turn.record())
