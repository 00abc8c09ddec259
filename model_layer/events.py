"""What the gateway yields: text as it arrives, then the reply with all its attempts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from .messages import Message, Reasoning, ToolCall, ToolResult
from .request import Settings
from .usage import Cost, Usage

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]
Flaw = Literal[
    "loop",
    "end_token",
    "channels",
    "text_call",
    "duplicate_call",
    "malformed_call",
    "unopened_thought",
]
"""What was wrong with a reply. If its attempt has no error, the reply was corrected and used."""
Outcome = Literal["ok", "filtered", "timeout", "error", "lost", "cancelled", "skipped", Flaw]


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str
    model: str
    """Empty for words that the request or a tool gave."""
    retracts: str = ""
    """The text sent just before this, if it is withdrawn, as when it was the model's thought."""
    audio: bytes | None = field(default=None, repr=False)
    """From a model that speaks: its next samples. It has now said all its text so far."""


class Progress(Enum):
    """Activity from a model that is not text to speak."""

    FIRST_BYTE = "first byte"
    REASONING = "reasoning"
    TOOL_CALL = "tool call"
    ENDING = "ending"
    """The answer is complete, though its usage may follow."""


@dataclass(frozen=True, slots=True)
class Finish:
    """The last event of one model's stream."""

    reason: FinishReason = "stop"
    parts: tuple[Reasoning | ToolCall, ...] = ()
    raw_reason: str | None = None
    repaired: bool = False
    """The server ran several tool calls together, and they had to be separated."""


@dataclass(frozen=True, slots=True)
class Manifest:
    """Tells whether two attempts were asked the same thing, without holding what was said."""

    model: str
    prompt_hash: str
    toolset_hash: str
    sampling: Settings


@dataclass(frozen=True, slots=True)
class Started:
    model: str
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One request to one model. Times are seconds: from the turn's start for `started`."""

    model: str
    outcome: Outcome
    why: str
    error: str | None = None
    started: float = 0
    first_byte: float | None = None
    first_part: float | None = None
    first_text: float | None = None
    duration: float = 0
    finish: str | None = None
    """The finish reason, as the provider wrote it."""
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    estimated_cost: float | None = None
    wasted: bool = False
    manifest: Manifest | None = None


@dataclass(frozen=True, slots=True)
class Timings:
    """In seconds."""

    first_text: float | None
    longest_gap: float
    """Between two pieces of text."""
    total: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """The last event of a turn."""

    text: str
    model: str
    fallback: bool
    finish: FinishReason
    messages: tuple[Message, ...]
    """What this turn adds to the conversation, with its tool calls and reasoning."""
    attempts: tuple[Attempt, ...]
    usage: Usage
    cost: Cost
    timings: Timings


ModelEvent = TextDelta | Progress | Usage | Finish
Event = TextDelta | Reply
TraceEvent = Started | Attempt | ToolCall | ToolResult
Trace = Callable[[TraceEvent], None]
