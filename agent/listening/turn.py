"""What the listener remembers: an utterance, the turn that it is part of, and the agent's reply.

Times are seconds of audio since the call began, unless they say otherwise.
"""

import itertools
from dataclasses import dataclass, field

from model_layer.failover import now

from ..config import Project
from ..text.acknowledgements import sounds_like_acknowledgement
from .transcription import Transcription
from .transcripts import cleaned
from .voice_activity import WINDOW_SECONDS, Activity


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
    """It began during a reply, and not at its end."""
    was_asked: bool
    """The agent's last words were a question."""
    continues: "Turn | None"
    """A turn that was answered just before it, and perhaps too soon."""
    is_deferred: bool
    """It began while a reply was protected, so it cannot stop that reply before it has ended."""
    pauses_agent: bool
    has_ended: bool = False
    longest_pause: float = 0
    last_voice_loop_time: float = field(default_factory=now)
    _words: tuple[object, str] = (None, "")

    @property
    def words(self) -> str:
        """What it says to the agent so far. Empty for noise or an acknowledgement."""
        heard = self.transcription.text or ""
        if self._words[0] != (version := (heard, self.transcription.is_done)):
            seconds, level = len(self.levels) * WINDOW_SECONDS, max(self.levels, default=-100)
            text = cleaned(heard, self.project, seconds=seconds, level=level)
            self._words = (
                version,
                "" if self.cuts_in and sounds_like_acknowledgement(text) else text,
            )
        return self._words[1]

    def add(self, window: bytes, activity: Activity, clock: float) -> None:
        if activity.is_visitor:
            self.longest_pause = max(self.longest_pause, clock - self.last_voice_at)
            self.last_voice_at, self.last_voice_loop_time = clock, now()
            if activity.is_speech:
                self.levels.append(activity.level)
        self.transcription.add(window, clock - self.last_voice_at)

    def end(self) -> None:
        self.has_ended = True
        self.transcription.end()


@dataclass(frozen=True)
class Turn:
    """All that the visitor says before the agent answers. Each segment has words."""

    segments: tuple[Segment, ...]

    @property
    def text(self) -> str:
        return " ".join(segment.words for segment in self.segments)

    @property
    def pauses(self) -> list[float]:
        between = (b.started_at - a.last_voice_at for a, b in itertools.pairwise(self.segments))
        return [*between, *(segment.longest_pause for segment in self.segments)]


@dataclass
class Reply:
    """What the agent is thinking about or saying."""

    created_at: float
    question: Turn | None = None
    """The spoken turn that it answers, for as long as that turn can be taken back."""
    protected_seconds: float = 0
    """No voice interrupts it until so much of it has been played."""
    answers_part: bool = False
    """Its turn reached the longest length, so the visitor may not have finished."""
    has_started: bool = False
    is_audible: bool = False
    played_seconds: float = 0
    written_seconds: float = 0

    @property
    def is_protected(self) -> bool:
        return self.played_seconds < self.protected_seconds
