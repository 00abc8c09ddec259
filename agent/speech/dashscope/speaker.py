"""Synthesis by CosyVoice, one task for each clause."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator

from livekit import rtc

from model_layer import Endpoint, TransientError

from ..interfaces import Speaker
from .client import Client

_SAMPLE_RATE = 24_000
_DEFAULT_VOICE = "longanyang"


class DashScopeSpeaker(Speaker):
    def __init__(self, endpoint: Endpoint, model: str, *, voice: str | None) -> None:
        self._payload = {
            "task": "tts",
            "function": "SpeechSynthesizer",
            "model": model,
            "parameters": {
                "text_type": "PlainText",
                "voice": voice or _DEFAULT_VOICE,
                "format": "pcm",
                "sample_rate": _SAMPLE_RATE,
            },
        }
        self._client = Client(endpoint)

    async def synthesize(self, text: str) -> AsyncGenerator[rtc.AudioFrame, None]:
        pending, spoke = b"", False
        async with contextlib.aclosing(self._client.run(self._payload, _whole(text))) as outputs:
            async for output in outputs:
                if isinstance(output, bytes):
                    pending += output
                if samples := len(pending) // 2:  # a frame may end in the middle of a sample
                    audio, pending, spoke = pending[: samples * 2], pending[samples * 2 :], True
                    yield rtc.AudioFrame(audio, _SAMPLE_RATE, 1, samples)
        if not spoke:
            raise TransientError("the task finished with no audio")

    async def aclose(self) -> None:
        await self._client.aclose()


async def _whole(text: str) -> AsyncIterator[str]:
    yield text
