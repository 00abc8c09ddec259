"""Wraps any LiveKit STT or TTS plugin as a recogniser or a synthesizer."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from livekit import rtc
from livekit.agents import APIConnectOptions, APIError, APIStatusError, stt, tts, utils

from model_layer import TransientError
from model_layer.classification import classify

from ..logs import redact
from .interfaces import INPUT_SAMPLE_RATE, Recogniser, Synthesizer, Utterance

ONE_TRY = APIConnectOptions(max_retry=0)  # the chain does the retrying

_LONGEST_ERROR = 300
# Many streaming plugins keep their stream open after their last result.
_LAST_RESULT_SECONDS = 0.3
_ALL_SENT = stt.SpeechEvent(stt.SpeechEventType.RECOGNITION_USAGE)  # restarts that wait
_STILL_LISTENING = (stt.SpeechEventType.START_OF_SPEECH, stt.SpeechEventType.INTERIM_TRANSCRIPT)
_WITH_WORDS = (stt.SpeechEventType.INTERIM_TRANSCRIPT, stt.SpeechEventType.FINAL_TRANSCRIPT)


class PluginRecogniser(Recogniser):
    def __init__(self, plugin: stt.STT[Any]) -> None:
        self._plugin = plugin
        self.streams = plugin.capabilities.streaming

    async def transcribe(self, utterance: Utterance) -> str:
        with _classified():
            if self.streams:
                return await self._streamed(utterance)
            audio = _frame(b"".join([chunk async for chunk in utterance.chunks()]))
            event = await self._plugin.recognize(audio, conn_options=ONE_TRY)
            return _text_of(event)

    async def aclose(self) -> None:
        await self._plugin.aclose()

    async def _streamed(self, utterance: Utterance) -> str:
        finals: list[str] = []
        async for event in self._results(utterance):
            utterance.partial_text = " ".join([*finals, _text_of(event)])
            if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                finals.append(_text_of(event))
        return " ".join(finals)

    async def _results(self, utterance: Utterance) -> AsyncIterator[stt.SpeechEvent]:
        events = asyncio.Queue[stt.SpeechEvent | None]()

        async def feed(stream: stt.RecognizeStream) -> None:
            async for chunk in utterance.chunks():
                stream.push_frame(_frame(chunk))
            stream.end_input()
            events.put_nowait(_ALL_SENT)

        async def read(stream: stt.RecognizeStream) -> None:
            try:
                async for event in stream:
                    events.put_nowait(event)
            finally:
                events.put_nowait(None)

        async with self._plugin.stream(conn_options=ONE_TRY) as stream:
            feeding, reading = (asyncio.create_task(job(stream)) for job in (feed, read))
            try:
                settled = False
                while True:
                    try:
                        event = await asyncio.wait_for(events.get(), _LAST_RESULT_SECONDS)
                    except TimeoutError:
                        if settled and feeding.done():
                            return
                        continue
                    if event is None:
                        await reading  # which raises if the plugin failed
                        return
                    if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                        settled = True
                    elif event.type in _STILL_LISTENING:
                        settled = False
                    if event.type in _WITH_WORDS:
                        yield event
            finally:
                await utils.aio.cancel_and_wait(feeding, reading)


class PluginSynthesizer(Synthesizer):
    def __init__(self, plugin: tts.TTS[Any], true_rate: int | None = None) -> None:
        """`true_rate` is the sample rate of raw PCM, which has no header to give it."""
        self._plugin = plugin
        self._true_rate = true_rate

    async def synthesize(self, text: str) -> AsyncGenerator[rtc.AudioFrame, None]:
        audio: tts.SynthesizeStream | tts.ChunkedStream
        with _classified():
            if self._plugin.capabilities.streaming:
                audio = self._plugin.stream(conn_options=ONE_TRY)
                audio.push_text(text)
                audio.end_input()
            else:
                audio = self._plugin.synthesize(text, conn_options=ONE_TRY)
            async with audio:
                async for chunk in audio:
                    frame = chunk.frame
                    mono = frame.data[:: frame.num_channels].tobytes()
                    yield _frame(mono, self._true_rate or frame.sample_rate)

    async def aclose(self) -> None:
        await self._plugin.aclose()


def _frame(samples: bytes, rate: int = INPUT_SAMPLE_RATE) -> rtc.AudioFrame:
    return rtc.AudioFrame(samples, rate, 1, len(samples) // 2)


def _text_of(event: stt.SpeechEvent) -> str:
    return (event.alternatives[0].text or "").strip() if event.alternatives else ""


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        if isinstance(error, APIStatusError) and error.status_code >= 400:
            failure = classify(error.status_code, error.body or error.message)
        else:
            failure = TransientError(error.message)
        failure.args = (redact(str(failure))[:_LONGEST_ERROR],)
        raise failure from None
