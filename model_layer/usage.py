"""Tokens and money. None means unknown, which is not zero."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Self, TypeVar

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. For every vendor, the last three are included in the first two."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    @classmethod
    def total(cls, usages: Sequence[Self]) -> Self:
        return cls(*(known_sum(getattr(each, f.name) for each in usages) for f in fields(cls)))


@dataclass(frozen=True, slots=True)
class AudioUsage(Usage):
    """These are included in the input, the output and the cached tokens."""

    input_audio_tokens: int = 0
    output_audio_tokens: int = 0
    cached_audio_tokens: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None
    audio_input: float | None = None
    audio_output: float | None = None

    def of(self, usage: Usage) -> float | None:
        if not (self.input or self.output or self.audio_input or self.audio_output):
            return 0
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        saving = 0 if self.cached is None else (self.input - self.cached)
        total = (
            usage.input_tokens * self.input
            - (usage.cached_tokens or 0) * saving
            + usage.output_tokens * self.output
        )
        if isinstance(usage, AudioUsage):
            if self.audio_input is None or self.audio_output is None:
                return None
            cached = 0 if self.cached is None else usage.cached_audio_tokens
            total += (usage.input_audio_tokens - cached) * (self.audio_input - self.input)
            total += usage.output_audio_tokens * (self.audio_output - self.output)
        return total / 1e6


@dataclass(frozen=True, slots=True)
class Cost:
    """A turn's cost in US dollars."""

    useful: float | None
    """Attempts that wrote some of the reply."""
    wasted: float | None
    """Failed attempts and lost races. A stream that is cut short seldom reports its usage."""
    wasted_estimate: float | None
    """The same, with our own count of tokens wherever the provider gave none."""


def known_sum(values: Iterable[_Number | None]) -> _Number | None:
    total: _Number = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total
