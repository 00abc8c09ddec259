"""DashScope's streaming recognisers (Paraformer and Fun-ASR) and its voice (CosyVoice)."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

from livekit import rtc

from model_layer import Endpoint, TransientError
from model_layer.language import Language

from .dashscope_client import Client
from .interfaces import INPUT_SAMPLE_RATE, Recogniser, Synthesizer, Utterance

_LONGEST_CONTEXT = 400

_SAMPLE_RATE = 24_000
_DEFAULT_VOICE = "longanyang"


class DashScopeRecogniser(Recogniser):
    streams = True

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        *,
        language: Language | None,
        vocabulary: Sequence[str] = (),
        vocabulary_id: str | None = None,
    ) -> None:
        parameters: dict[str, Any] = {"format": "pcm", "sample_rate": INPUT_SAMPLE_RATE}
        if language:
            parameters["language_hints"] = [language]
        elif not model.startswith("fun-asr"):  # Fun-ASR uses one hint, or detects with none
            parameters["language_hints"] = ["zh", "en"]
        if vocabulary_id:
            parameters["vocabulary_id"] = vocabulary_id
        self._payload: dict[str, Any] = {
            "task": "asr",
            "function": "recognition",
            "model": model,
            "parameters": parameters,
        }
        if vocabulary and model.startswith("fun-asr"):  # Paraformer takes only a stored list
            words = {"type": "input_text", "text": ", ".join(vocabulary)[:_LONGEST_CONTEXT]}
            self._payload["input"] = {"context": [{"role": "user", "content": [words]}]}
        self._client = Client(endpoint)

    async def transcribe(self, utterance: Utterance) -> str:
        heard = ""
        task = self._client.run(self._payload, utterance.chunks())
        async with contextlib.aclosing(task) as results:
            async for result in results:
                text, is_final = _sentence(result)
                utterance.partial_text = _joined(heard, text)
                heard = utterance.partial_text if is_final else heard
        return heard

    async def aclose(self) -> None:
        await self._client.aclose()


def _sentence(result: object) -> tuple[str, bool]:
    """The sentence's text so far, and whether it is final."""
    match result:
        case {"output": {"sentence": {"heartbeat": True}}}:
            return "", False
        case {"output": {"sentence": {"text": str(text), **rest}}}:
            return text.strip(), bool(rest.get("sentence_end", rest.get("end_time") is not None))
    raise TransientError("malformed frame: a result with no sentence")


def _joined(before: str, after: str) -> str:
    """Joins two sentences, with a space only between ASCII characters. Chinese takes none."""
    spaced = before and after and (before[-1] + after[0]).isascii()
    return f"{before} {after}" if spaced else before + after


class DashScopeSynthesizer(Synthesizer):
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
