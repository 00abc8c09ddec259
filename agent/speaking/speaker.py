"""Speaks streaming text a clause at a time, through a chain of voices."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass

import numpy as np

from model_layer.failover import now, passed
from model_layer.failover.live_attempt import LiveAttempt
from model_layer.failover.race import RaceLostError
from model_layer.language import HAN, Language, words_of

from ..speech_services.chain import BYTES_A_SECOND, SAMPLE_RATE, Chain
from ..speech_services.interfaces import Synthesizer
from ..speech_services.synthesis import synthesize, voices_for
from ..storage.timeline import Timeline, step_of_run
from ..text import phrases
from .clauses import ClauseSplitter
from .phrase_cache import PhraseCache
from .speakable import Speakable

log = logging.getLogger(__name__)

_CHINESE = re.compile(f" ?[{HAN}]+ ?")
_PAUSE_SECONDS = 0.25  # after this long with no text, the finished text is spoken
_PAUSE_IN_NUMBER_SECONDS = 1.0  # "3." may yet become "3.14"
# When audio runs low, cut a piece after this long: at a phrase boundary, then between any words.
_HURRY_SECONDS, _LONGEST_WAIT_SECONDS = 0.03, 0.6
_LOW_SECONDS = 0.5  # the next piece is needed when this much audio is left
_AHEAD_SECONDS = 10  # limits the audio that is paid for but lost at an interruption
_READING_SECONDS_A_BYTE = 0.05  # per UTF-8 byte, so one rate fits English and Chinese
_AUDIBLE = 100  # of 32,767
_ONSET_SAMPLES = SAMPLE_RATE // 100


class StockPhrase(str):
    """A filler or an apology. It is spoken apart from the text around it, and not remembered."""


@dataclass(frozen=True)
class Words:
    """The text of the audio that came since the last `Words`."""

    text: str
    seconds: float


Sounds = AsyncGenerator[bytes | Words, None]
"""16-bit samples at `SAMPLE_RATE`, with the words of each piece after its audio."""


class Speaker:
    """Speaks one reply. It never raises: if every voice fails, the words go on in silence."""

    def __init__(
        self,
        voices: Chain[Synthesizer],
        phrase_cache: PhraseCache,
        language: Callable[[], Language],
        timeline: Timeline,
    ) -> None:
        self._voices, self._phrase_cache = voices, phrase_cache
        self._language, self._timeline = language, timeline
        self._links = list(voices.links)
        self._speakable: Speakable | None = None
        self._has_sounded = False
        self._played_out_at = now()

    async def speak(self, texts: asyncio.Queue[str | None]) -> Sounds:
        """None ends the text. A piece is synthesized only when its audio is asked for."""
        try:
            async for piece in self._pieces(texts):
                await asyncio.sleep(self._played_out_at - now() - _AHEAD_SECONDS)
                async with aclosing(self._sounds(piece)) as sounds:
                    async for sound in sounds:
                        yield sound
        except Exception:
            log.exception("apologising, since the reply could not be spoken")
            self._timeline.facts.failed = True
            async with aclosing(self._sounds(StockPhrase(self._apology))) as sounds:
                async for sound in sounds:
                    yield sound

    @property
    def _apology(self) -> str:
        return self._phrase_cache.words_for(phrases.APOLOGY, self._language())

    async def _pieces(self, texts: asyncio.Queue[str | None]) -> AsyncIterator[str]:
        splitter, paused, began = ClauseSplitter(), True, None
        while True:
            wait = _PAUSE_IN_NUMBER_SECONDS if splitter.may_be_inside_number else _PAUSE_SECONDS
            try:
                async with asyncio.timeout(None if paused else wait):
                    text = await texts.get()
            except TimeoutError:
                pieces, paused = splitter.pause(), True
            else:
                if text is None:
                    break
                if isinstance(text, StockPhrase) and text.strip() == self._apology:
                    pieces = [*splitter.drop_unfinished(), text]
                elif isinstance(text, StockPhrase) or self._phrase_cache.audio(text):
                    pieces = [*splitter.flush(), text]
                else:
                    pieces, paused = splitter.push(text), False
            began = now() if began is None else began
            is_needed = passed(self._played_out_at - _LOW_SECONDS)
            if is_needed and not pieces and passed(began + _HURRY_SECONDS):
                pieces = splitter.hurry(anywhere=passed(began + _LONGEST_WAIT_SECONDS))
            for piece in pieces:
                began = None
                yield piece
        for piece in splitter.flush():
            yield piece

    async def _sounds(self, piece: str) -> Sounds:
        seconds = 0.0
        async with aclosing(self._audio(piece)) as audio:
            async for samples in audio:
                if samples:
                    seconds += (length := len(samples) / BYTES_A_SECOND)
                    self._played_out_at = max(self._played_out_at, now()) + length
                    yield samples
        yield Words(piece, seconds)

    async def _audio(self, piece: str) -> AsyncGenerator[bytes, None]:
        if recorded := self._phrase_cache.audio(piece):
            yield recorded
            return
        language, speaker = self._language(), None
        self._speakable = self._speakable or Speakable(language)
        if not (words := self._speakable(piece)):
            return
        links = voices_for(self._links, words, language)
        if not links and language != "zh" and words_of(rest := _CHINESE.sub(" ", words)):
            # No voice can read a Chinese name, but the sentence around it must be heard.
            links, words = voices_for(self._links, rest, language), rest.strip()
        with suppress(RaceLostError):
            if links:
                audio = synthesize(
                    self._voices, links, words, self._note, due=lambda: self._played_out_at
                )
                async with aclosing(audio):
                    async for speaker, samples in audio:  # noqa: B007 (it is read after the loop)
                        if not self._has_sounded:
                            samples = from_first_sound(samples)
                            self._has_sounded = bool(samples)
                        yield samples
                if speaker is not links[0]:  # the voice that took over keeps the rest of the reply
                    self._links.sort(key=lambda link: link is not speaker)
                return
        if links:
            log.error("no voice is left, so this reply goes on in captions alone")
            self._timeline.facts.unspoken = True
        self._links = [link for link in self._links if link not in links]
        yield bytes(2 * int(SAMPLE_RATE * _READING_SECONDS_A_BYTE * len(words.encode())))

    def _note(self, attempt: LiveAttempt) -> None:
        self._timeline.add(step_of_run("tts", attempt))


def from_first_sound(samples: bytes) -> bytes:
    """Removes leading silence. Some voices start with almost half a second of it."""
    values = np.frombuffer(samples, np.int16)
    loud = np.flatnonzero((values > _AUDIBLE) | (values < -_AUDIBLE))
    return samples[2 * max(0, loud[0] - _ONSET_SAMPLES) :] if loud.size else b""
