"""What the listener tells the call. Times are the event loop's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pause:
    """The visitor may be speaking, so the agent must make no sound."""


@dataclass(frozen=True)
class Resume:
    """The agent may speak again."""


@dataclass(frozen=True)
class Interruption:
    """The visitor means to speak, so the reply must stop for good."""

    continues_turn: bool = False
    """They had not finished. The next turn replaces their last one and its reply."""


@dataclass(frozen=True)
class Caption:
    """The visitor's words so far. Empty if they turned out not to be a turn."""

    text: str


@dataclass(frozen=True)
class LikelyTurn:
    """The visitor has probably finished, so a reply may be prepared but not played."""

    text: str
    ended_at: float


@dataclass(frozen=True)
class FinishedTurn:
    text: str
    ended_at: float


@dataclass(frozen=True)
class WentOn:
    """The visitor went on after an early transcript, which is therefore wasted."""


@dataclass(frozen=True)
class Ignored:
    """An utterance was noise, an echo or an acknowledgement."""


@dataclass(frozen=True)
class NotUnderstood:
    """The visitor spoke, and a fault lost their words."""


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
