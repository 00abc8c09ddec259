"""What comes back: text as it arrives, then the reply with the story of how it was got."""

from dataclasses import dataclass
from typing import Literal

FinishReason = Literal["stop", "length", "content_filter"]


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str
    model: str


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. None means that the provider did not say, which is not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Finish:
    """The last event of one model's stream."""

    reason: FinishReason = "stop"
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class Attempt:
    model: str
    outcome: Literal["ok", "timeout", "error", "skipped"]
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Timings:
    """Seconds from the start of the turn."""

    first_text: float | None
    total: float


@dataclass(frozen=True, slots=True)
class Reply:
    """The last event of a turn."""

    text: str
    model: str
    fallback: bool
    finish: FinishReason
    attempts: tuple[Attempt, ...]
    usage: Usage
    timings: Timings


ModelEvent = TextDelta | Finish
Event = TextDelta | Reply
