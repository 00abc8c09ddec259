"""Which models to try, and how patiently."""

import random
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    primary: str
    fallback: tuple[str, ...] = ()
    timeout: float = 8.0
    """Seconds that an attempt may take to its first text, and for any gap after it."""
    max_attempts: int = 2
    """For each model."""
    backoff: float = 0.3

    @property
    def chain(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.primary, *self.fallback)))

    def pause_after(self, attempt: int) -> float:
        """Grows with each attempt; the jitter keeps rooms from retrying in step."""
        return (attempt + random.random()) * self.backoff
