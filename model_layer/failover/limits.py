"""How much one provider may be asked at once, and in a minute."""

from collections import deque

from . import now


class Limits:
    def __init__(self, concurrency: int | None = None, per_minute: int | None = None) -> None:
        self._concurrency = concurrency
        self._in_flight = 0
        self._starts = deque[float](maxlen=per_minute or 0)

    @property
    def full(self) -> str | None:
        """Why there is no room for another request, if there is none."""
        if self._concurrency and self._in_flight >= self._concurrency:
            return f"its provider is full (max-concurrency {self._concurrency})"
        starts = self._starts
        if starts and len(starts) == starts.maxlen and now() - starts[0] < 60:
            return f"its provider is full (requests-per-minute {starts.maxlen})"
        return None

    def take(self) -> None:
        self._in_flight += 1
        self._starts.append(now())

    def give_back(self) -> None:
        self._in_flight -= 1
