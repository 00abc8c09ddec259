"""One stretch of the visitor's speech: its audio, and its transcript.

Times are seconds of audio since the call began, unless their name says otherwise.
"""

import asyncio
import itertools
import logging
import math
import statistics
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TypeVar

from model_layer.failover import now

from ..config import Project
from ..speech_services.chain import Chain
from ..speech_services.interfaces import Recogniser, Utterance
from ..speech_services.recognition import Recognition
from ..speech_services.special_tokens import without_tokens
from ..text.acknowledgements import is_acknowledgement
from .events import Verdict, VisitorWords
from .question import Question
from .transcripts import cleaned
from .voice_activity import WINDOW_SECONDS, Activity

log = logging.getLogger(__name__)

_Words = TypeVar("_Words", bound=VisitorWords)

# Seconds of silence before each early request. Each costs money, so their number is limited.
_PAUSES = (0.09, 0.09, 0.09, 0.25, 0.25)
_PAUSE_OF_A_STREAM = 0.25  # longer, since a streaming recogniser restarts if speech resumes
# A held button has no pauses, so its words are shown after these lengths of speech.
_PREVIEW_WINDOWS = [round(seconds / WINDOW_SECONDS) for seconds in (0.8, 2, 4, 8, 16)]
_TAIL_SECONDS = 0.2  # a word's soft ending may not count as voice


class Transcription:
    def __init__(
        self, chain: Chain[Recogniser], audio: bytes, on_result: Callable[[], None]
    ) -> None:
        self.audio = bytearray(audio)
        self._chain, self._on_result = chain, on_result
        self._pauses = list(_PAUSES)
        self._request: asyncio.Task[str | None] | None = None
        self._preview: asyncio.Task[None] | None = None
        self._earlier_text = ""
        self._recognition = self._listen()

    @property
    def is_done(self) -> bool:
        """Whether `text` covers all the speech so far."""
        return self._request is not None and self._request.done()

    @property
    def text(self) -> str | None:
        """The words so far. Once it is done, the transcript, or None if it failed."""
        if self._request and self.is_done:
            return None if self._request.cancelled() else self._request.result()
        partial = without_tokens(self._recognition.utterance.partial_text, is_partial=True)
        return max(self._earlier_text, partial, key=len)

    @property
    def confidence(self) -> float | None:
        """The recogniser's confidence in the transcript, if it gave one."""
        return self._recognition.confidence

    def add(self, window: bytes, quiet: float) -> None:
        """`quiet` is the seconds since the last sound of the visitor's voice."""
        self.audio += window
        if self._request is None:
            self._recognition.utterance.add(window)
            pause = self._pauses[0] if self._pauses else math.inf
            if quiet >= max(pause, _PAUSE_OF_A_STREAM if self._recognition.is_streaming else 0):
                self.end()
        elif not quiet:
            self._earlier_text = self.text or ""
            self.cancel()
            self._request, self._pauses, self._recognition = None, self._pauses[1:], self._listen()

    def preview(self) -> None:
        """Transcribes the audio so far, for captions alone."""

        async def transcribe() -> None:
            so_far = Recognition(self._chain, Utterance.of(bytes(self.audio)))
            self._earlier_text = await _transcript(so_far) or self._earlier_text

        if not self._recognition.is_streaming and (not self._preview or self._preview.done()):
            self._preview = asyncio.create_task(transcribe())

    def end(self) -> None:
        if self._preview:
            self._preview.cancel()
        if self._request is None:
            self._recognition.utterance.end()
            self._request = asyncio.create_task(_transcript(self._recognition))
            self._request.add_done_callback(lambda _: self._on_result())

    async def until_done(self) -> None:
        """Returns at once if no transcript has been asked for."""
        if self._request and not self.is_done:
            await asyncio.wait([self._request])

    def cancel(self) -> None:
        for task in filter(None, (self._request, self._preview)):
            task.cancel()
        self._recognition.cancel()

    def _listen(self) -> Recognition:
        (utterance := Utterance()).add(bytes(self.audio))
        return Recognition(self._chain, utterance)


async def _transcript(recognition: Recognition) -> str | None:
    try:
        async with aclosing(recognition):
            return await recognition.transcript()
    except Exception:
        log.exception("could not transcribe an utterance")
        return None


@dataclass(eq=False)
class Segment:
    """One utterance: the visitor's speech between two silences."""

    project: Project
    transcription: Transcription
    started_at: float
    last_voice_at: float
    levels: list[float]
    """In decibels, for each window of speech."""
    cuts_in: bool
    """Whether it began during a reply, and not near the reply's end."""
    continues: "SpokenTurn | None"
    """The turn that it may continue, because that turn was answered just before it began."""
    is_deferred: bool
    """Whether it began under a protected reply. If so, it cannot stop that reply early."""
    pauses_agent: bool
    asked: Question
    """What the visitor had heard the agent ask for when it began."""
    came_early: bool = False
    """Whether the reply played on after it began, as with an avatar, which cannot pause."""
    has_ended: bool = False
    longest_pause: float = 0
    sounded_finished: bool = True
    """Whether the end-of-turn model took the pause after it for the turn's end."""
    last_voice_loop_time: float = field(default_factory=now)
    _spoken_bytes: int = 0
    _likelihoods: list[float] = field(default_factory=list)
    _words: tuple[object, str] = (None, "")

    @property
    def words(self) -> str:
        """The cleaned transcript so far. Empty for noise or an acknowledgement."""
        heard = self.transcription.text or ""
        if self._words[0] != (version := (heard, self.transcription.is_done)):
            text = cleaned(
                heard,
                self.project,
                seconds=len(self.levels) * WINDOW_SECONDS,
                level=max(self.levels, default=-100),
                likelihood=statistics.fmean(self._likelihoods or [0]),
                confidence=self.transcription.confidence,
            )
            self._words = version, "" if self.cuts_in and is_acknowledgement(text) else text
        return self._words[1]

    @property
    def audio(self) -> bytearray:
        """Without the silence at its end, so it grows only while the visitor speaks."""
        return self.transcription.audio[: self._spoken_bytes]

    def add(self, window: bytes, activity: Activity, clock: float) -> None:
        if activity.is_visitor:
            self.longest_pause = max(self.longest_pause, clock - self.last_voice_at)
            self.last_voice_at, self.last_voice_loop_time = clock, now()
            if activity.is_speech:
                self.levels.append(activity.level)
                self._likelihoods.append(activity.likelihood)
                if self.project.turn_taking == "manual" and len(self.levels) in _PREVIEW_WINDOWS:
                    self.transcription.preview()
        self.transcription.add(window, quiet := clock - self.last_voice_at)
        if quiet <= _TAIL_SECONDS:
            self._spoken_bytes = len(self.transcription.audio)

    def end(self) -> None:
        self.has_ended = True
        self.transcription.end()


@dataclass(frozen=True)
class SpokenTurn:
    """All that the visitor says before the agent answers. Each segment has words."""

    segments: tuple[Segment, ...]

    @property
    def text(self) -> str:
        return " ".join(segment.words for segment in self.segments)

    @property
    def audio(self) -> bytes:
        return b"".join(segment.audio for segment in self.segments)

    def as_event(self, kind: type[_Words], verdict: Verdict | None = None) -> _Words:
        came_early = any(segment.is_deferred or segment.came_early for segment in self.segments)
        first, last = self.segments[0], self.segments[-1]
        seconds = last.last_voice_at - first.started_at
        return kind(self.text, last.last_voice_loop_time, came_early, self.audio, seconds, verdict)

    def pauses(self, *, only_misleading: bool = False) -> list[float]:
        """A pause is misleading unless the end-of-turn model knew it for a hesitation."""
        between = (
            after.started_at - before.last_voice_at
            for before, after in itertools.pairwise(self.segments)
            if before.sounded_finished or not only_misleading
        )
        return [*between, *(segment.longest_pause for segment in self.segments)]
