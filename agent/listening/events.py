"""The events that the listener sends to the call. Times are on the event loop's clock."""

from dataclasses import dataclass, field

from ..storage.schema import WaitReason


@dataclass(frozen=True)
class Pause:
    """The visitor may be speaking, so the agent must make no sound."""


@dataclass(frozen=True)
class Resume:
    """The agent may speak again."""


@dataclass(frozen=True)
class Interruption:
    """The visitor wants to speak, so the reply must be cancelled."""

    continues_turn: bool = False
    """True if they had not finished. The next turn replaces their last one and its reply."""


@dataclass(frozen=True)
class Caption:
    """The visitor's words so far. Empty if they turned out not to be a turn."""

    text: str


@dataclass(frozen=True)
class Verdict:
    """Why the listener waited as long as it did."""

    reason: WaitReason
    wait: float = 0
    chance: float | None = None
    """That the visitor had finished."""


@dataclass(frozen=True)
class VisitorWords:
    text: str
    ended_at: float
    came_early: bool = False
    """True if they were said during the last reply, and have waited for its end."""
    audio: bytes = field(default=b"", repr=False, compare=False)
    seconds: float = field(default=0, compare=False)
    """From the first word to the last."""
    verdict: Verdict | None = field(default=None, compare=False)


class LikelyTurn(VisitorWords):
    """The visitor has probably finished, so a reply may be prepared but not played."""


class FinishedTurn(VisitorWords):
    """The visitor has finished."""


@dataclass(frozen=True)
class WentOn:
    """The visitor kept speaking after an early transcript, so that transcript is wasted."""


@dataclass(frozen=True)
class Ignored:
    """An utterance was noise, an echo or an acknowledgement."""


@dataclass(frozen=True)
class NotUnderstood:
    """The visitor spoke, but their words were lost because of an error."""


Event = (
    Pause
    | Resume
    | Interruption
    | Caption
    | LikelyTurn
    | FinishedTurn
    | WentOn
    | Ignored
    | NotUnderstood
)
