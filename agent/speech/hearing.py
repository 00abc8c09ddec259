"""One utterance, which is written down at its first pause in the hope that it has ended."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from livekit.agents import utils

from model_layer.failover import now

from ..turns.floor import Overlap
from .activity import END_SECONDS
from .chain import Chain
from .interfaces import Recogniser, Utterance
from .recognition import Recognition

# The silence that sets off each guess. A wrong one is paid for, so a halting speaker gets few.
_PAUSES = (0.09, 0.09, 0.09, 0.25, 0.25)
_PAUSE_OF_A_STREAM = 0.25  # which has heard the words already, and must start over if they go on


class Hearing:
    def __init__(
        self,
        chain: Chain[Recogniser],
        overlap: Overlap,
        samples: bytes,
        on_guess: Callable[[], None],
    ) -> None:
        self.overlap = overlap
        self.samples = bytearray(samples)
        self.last_sound_at = now()
        self._chain, self._on_guess = chain, on_guess
        self._pauses = list(_PAUSES)
        self._writing: asyncio.Task[str | None] | None = None
        self._abandoned: list[asyncio.Task[str | None]] = []
        self._recognition = self._listen()

    @property
    def guess(self) -> str | None:
        """What was said, if it has been written down and nothing has followed it."""
        writing = self._writing
        return writing.result() if writing and writing.done() and not writing.cancelled() else None

    def add(self, window: bytes, quiet: float) -> None:
        self.samples += window
        self.last_sound_at = self.last_sound_at if quiet else now()
        if self._writing is None:
            self._recognition.utterance.add(window)
            pause = self._pauses[0] if self._pauses else END_SECONDS
            if quiet >= max(pause, _PAUSE_OF_A_STREAM if self._recognition.is_streaming else 0):
                self.end()
        elif not quiet:
            self._writing.cancel()
            self._abandoned.append(self._writing)
            self._writing, self._pauses, self._recognition = None, self._pauses[1:], self._listen()

    def end(self) -> asyncio.Task[str | None]:
        """Its result is None if no recogniser answered."""
        if self._writing is None:
            self._recognition.utterance.end()
            self._writing = asyncio.create_task(_written(self._recognition))
            self._writing.add_done_callback(lambda _: self._on_guess())
        return self._writing

    async def aclose(self) -> None:
        await utils.aio.cancel_and_wait(*self._abandoned, *filter(None, [self._writing]))
        await self._recognition.aclose()

    def _listen(self) -> Recognition:
        (utterance := Utterance()).add(bytes(self.samples))
        return Recognition(self._chain, utterance)


async def _written(recognition: Recognition) -> str | None:
    async with aclosing(recognition):
        return await recognition.transcript()
