"""Interfaces for a recogniser and a voice. They raise `ModelError`, with no retry or timeout."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Self

from livekit import rtc

from model_layer import ModelError
from model_layer.language import HAN

INPUT_SAMPLE_RATE = 16_000

_UNSPACED = re.compile(f"[{HAN}\u3000-\u30ff\uff00-\uffef]")


class NoResultError(ModelError):
    """A recogniser sent nothing. The audio may have been noise, so the next one is asked."""

    blame = "request"


def joined(before: str, after: str) -> str:
    """Joins two pieces of a transcript, with a space unless either side is Chinese or Japanese."""
    is_spaced = before and after and not _UNSPACED.search(before[-1] + after[0])
    return f"{before} {after}" if is_spaced else before + after


def frame_of(samples: bytes, rate: int = INPUT_SAMPLE_RATE) -> rtc.AudioFrame:
    return rtc.AudioFrame(samples, rate, 1, len(samples) // 2)


class Utterance:
    """The visitor's speech as it arrives, as 16-bit mono. Each reader gets it from the start."""

    def __init__(self) -> None:
        self.partial_text = ""
        """The words so far, which a streaming recogniser writes here for live captions."""
        self.confidences: dict[str, float] = {}
        """How sure a recogniser is of each transcript that it may return, 0 to 1."""
        self._samples = bytearray()
        self._ended = False
        self._changed = asyncio.Event()

    @classmethod
    def of(cls, samples: bytes) -> Self:
        utterance = cls()
        utterance.add(samples)
        utterance.end()
        return utterance

    @property
    def seconds(self) -> float:
        return len(self._samples) / 2 / INPUT_SAMPLE_RATE

    def add(self, samples: bytes) -> None:
        self._samples += samples
        self._changed.set()

    def end(self) -> None:
        self._ended = True
        self._changed.set()

    def note_confidence(self, text: str, confidence: float) -> None:
        """A recogniser that has no confidence gives 0. Some give 1, or a logarithm."""
        if 0 < confidence < 1:
            self.confidences[text] = confidence

    def extends(self, samples: bytes | bytearray) -> bool:
        """Whether it begins with these samples, and has more."""
        return 0 < len(samples) < len(self._samples) and self._samples.startswith(samples)

    async def chunks(self, start: int = 0) -> AsyncIterator[bytes]:
        """Yields the audio from byte `start`, in chunks of at most 0.1 s."""
        position = start
        while position < len(self._samples) or not self._ended:
            if chunk := bytes(self._samples[position : position + INPUT_SAMPLE_RATE // 5]):
                position += len(chunk)
                yield chunk
            else:
                self._changed.clear()
                await self._changed.wait()

    async def whole(self) -> rtc.AudioFrame:
        """Waits for its end."""
        return frame_of(b"".join([chunk async for chunk in self.chunks()]))


class SpeechService:
    is_serial: bool = False
    """Whether a request waits for the one before it to end."""

    def warm(self) -> None:
        """Start to connect, so that the first turn need not wait."""

    async def aclose(self) -> None:
        """Release connections."""


class Recogniser(SpeechService, ABC):
    streams: bool = False
    """Whether it takes an utterance while the visitor is still speaking."""

    @abstractmethod
    async def transcribe(self, utterance: Utterance) -> str: ...


class Synthesizer(SpeechService, ABC):
    @abstractmethod
    def synthesize(self, text: str) -> AsyncGenerator[rtc.AudioFrame, None]:
        """Yields mono frames at one sample rate. Closing the generator cancels the request."""
