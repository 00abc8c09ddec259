"""Asks a silent visitor whether they are still there, and then says goodbye."""

import asyncio
from collections.abc import Awaitable, Callable

from ..text import phrases

_TICKS = 30


class SilenceWatch:
    def __init__(
        self, is_busy: Callable[[], bool], say: Callable[[phrases.Phrase], Awaitable[object]]
    ) -> None:
        self._is_busy = is_busy
        self._say = say
        self._input_count = 0

    def note_visitor(self) -> None:
        """Call it for words or a picture, but not for noise, or a fan would keep a call open."""
        self._input_count += 1

    async def until_abandoned(self, seconds: float) -> None:
        while True:
            count = self._input_count
            for phrase in (phrases.CHECK_IN, phrases.GOODBYE):
                if not await self._stays_silent(count, seconds):
                    break
                await self._say(phrase)
            else:
                if self._input_count == count and not self._is_busy():
                    return

    async def _stays_silent(self, count: int, seconds: float) -> bool:
        ticks = 0
        while ticks < _TICKS:
            await asyncio.sleep(seconds / _TICKS)
            if self._input_count != count:
                return False
            ticks = 0 if self._is_busy() else ticks + 1
        return True
