"""Transcribes one utterance: at its first pause, and again if the speech goes on."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import aclosing

from ..speech.chain import Chain
from ..speech.interfaces import Recogniser, Utterance
from ..speech.recognition import Recognition

log = logging.getLogger(__name__)

# The silence that starts each early request. Each is paid for, so a halting speaker gets few.
_PAUSES = (0.09, 0.09, 0.09, 0.25, 0.25)
_PAUSE_OF_A_STREAM = 0.25  # which has heard the words already, and must start over if they go on


class Transcription:
    def __init__(
        self, chain: Chain[Recogniser], audio: bytes, on_result: Callable[[], None]
    ) -> None:
        self.audio = bytearray(audio)
        self._chain, self._on_result = chain, on_result
        self._pauses = list(_PAUSES)
        self._request: asyncio.Task[str | None] | None = None
        self._earlier_text = ""
        self._recognition = self._listen()

    @property
    def is_done(self) -> bool:
        """Whether `text` covers all the speech so far."""
        return self._request is not None and self._request.done()

    @property
    def text(self) -> str | None:
        """Once it is done, the transcript or None for a failure. Until then, the words so far."""
        if self._request and self.is_done:
            return None if self._request.cancelled() else self._request.result()
        return max(self._earlier_text, self._recognition.utterance.partial_text, key=len)

    def add(self, window: bytes, quiet: float) -> None:
        """`quiet` is the seconds since the last sound of the visitor's voice."""
        self.audio += window
        if self._request is None:
            self._recognition.utterance.add(window)
            pause = self._pauses[0] if self._pauses else math.inf
            if quiet >= max(pause, _PAUSE_OF_A_STREAM if self._recognition.is_streaming else 0):
                self.end()
        elif not quiet:
            self._earlier_text = self.text or ""
            self.cancel()
            self._request, self._pauses, self._recognition = None, self._pauses[1:], self._listen()

    def end(self) -> None:
        if self._request is None:
            self._recognition.utterance.end()
            self._request = asyncio.create_task(_transcript(self._recognition))
            self._request.add_done_callback(lambda _: self._on_result())

    def cancel(self) -> None:
        if self._request:
            self._request.cancel()
        self._recognition.cancel()

    def _listen(self) -> Recognition:
        (utterance := Utterance()).add(bytes(self.audio))
        return Recognition(self._chain, utterance)


async def _transcript(recognition: Recognition) -> str | None:
    try:
        async with aclosing(recognition):
            return await recognition.transcript()
    except Exception:
        log.exception("could not transcribe an utterance")
        return None
