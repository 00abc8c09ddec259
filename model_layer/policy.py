"""Which models to try, and the timeouts and retries for them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .errors import ModelError, RateLimitError

_RATE_LIMIT_FACTOR = 4
_DEFAULT_DEADLINE = 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """Times are in seconds."""

    primary: str
    fallback: str | Sequence[str] = ()
    timeout: float = 8.0
    """For an attempt's first speakable text or tool call, and for any gap after it."""
    max_attempts: int = 2
    """For each model."""
    backoff: float = 0.3
    hedge_after: float | Literal["auto", "off"] = "auto"
    """The silence after which the next model starts beside this one."""
    deadline: float | None = None
    """For the whole turn. By default a minute, or more if the timeouts add up to more."""
    max_tool_rounds: int = 5

    @property
    def chain(self) -> tuple[str, ...]:
        fallback = (self.fallback,) if isinstance(self.fallback, str) else self.fallback
        return tuple(dict.fromkeys((self.primary, *fallback)))

    @property
    def hedges(self) -> bool:
        return self.hedge_after != "off"

    @property
    def asks_once(self) -> bool:
        """Whether a turn sends exactly one request, because it has no retry and no fallback."""
        return self.max_attempts == len(self.chain) == 1

    @property
    def turn_seconds(self) -> float:
        every_timeout = self.timeout * (self.max_attempts * len(self.chain) + 1)
        return self.deadline or max(_DEFAULT_DEADLINE, every_timeout)

    def pause_after(self, attempt: int, error: ModelError) -> float:
        """The backoff before the next attempt. Jitter stops rooms from retrying together."""
        factor = _RATE_LIMIT_FACTOR if isinstance(error, RateLimitError) else 1
        jitter = random.random() * self.backoff
        return max(attempt * self.backoff * factor, error.retry_after or 0) + jitter
