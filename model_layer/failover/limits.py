"""How much one provider may be asked at once, and in a minute."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from . import now


class NoRoomError(Exception):
    """No slot is free. `Limits.full` says why."""


class Limits:
    def __init__(self, concurrency: int | None = None, per_minute: int | None = None) -> None:
        self._concurrency = concurrency
        self._in_flight = 0
        self._starts = deque[float](maxlen=per_minute or 0)
        self._too_many_at_once = f"its provider is full (max-concurrency {concurrency})"
        self._too_many_a_minute = f"its provider is full (requests-per-minute {per_minute})"

    @property
    def full(self) -> str | None:
        """Why there is no room for another request, if there is none."""
        if self._concurrency and self._in_flight >= self._concurrency:
            return self._too_many_at_once
        starts = self._starts
        if starts and len(starts) == starts.maxlen and now() - starts[0] < 60:
            return self._too_many_a_minute
        return None

    async def claim(self) -> None:
        """Take a slot, or raise `NoRoomError`. Shared limits ask their store first."""
        if reason := self.full:
            raise NoRoomError(reason)
        self.take()

    def take(self) -> None:
        self._in_flight += 1
        self._starts.append(now())

    def give_back(self) -> None:
        self._in_flight -= 1

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        await self.claim()
        try:
            yield
        finally:
            self.give_back()
