"""A visitor who has gone quiet is asked whether they are there, and then bidden goodbye."""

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
        self._signs_of_life = 0

    def note_visitor(self) -> None:
        """For words or a picture. Noise does not count, or a fan would keep a call open."""
        self._signs_of_life += 1

    async def until_abandoned(self, seconds: float) -> None:
        while True:
            signs = self._signs_of_life
            for phrase in (phrases.CHECK_IN, phrases.GOODBYE):
                if not await self._stays_silent(signs, seconds):
                    break
                await self._say(phrase)
            else:
                if self._signs_of_life == signs and not self._is_busy():
                    return

    async def _stays_silent(self, signs: int, seconds: float) -> bool:
        ticks = 0
        while ticks < _TICKS:
            await asyncio.sleep(seconds / _TICKS)
            if self._signs_of_life != signs:
                return False
            ticks = 0 if self._is_busy() else ticks + 1
        return True
