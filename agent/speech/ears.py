"""Cuts the visitor's audio into utterances, and has a chain of recognisers write them down."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    APIConnectOptions,
    APIError,
    LanguageCode,
    stt,
    utils,
    vad,
)

from model_layer.language import main_language

from .services import DEADLINE_SECONDS, ONE_TRY, Link, cause_of

log = logging.getLogger(__name__)


class Ears(stt.STT[Any]):
    """Never raises into the session: when no recogniser answers, it calls `on_unheard`."""

    def __init__(
        self,
        chain: Sequence[Link[stt.STT[Any]]],
        detector: vad.VAD,
        on_unheard: Callable[[], object],
    ) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))
        self._chain = chain
        self._detector = detector
        self._on_unheard = on_unheard

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS, **_: Any
    ) -> stt.RecognizeStream:
        return _Listening(stt=self, conn_options=ONE_TRY)

    async def _recognize_impl(self, buffer: utils.AudioBuffer, **_: Any) -> stt.SpeechEvent:
        text = await self._transcribe(buffer)
        # Few services name the language, and the turn detector's threshold depends on it.
        heard = stt.SpeechData(text=text, language=LanguageCode(main_language(text) or "en"))
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[heard])

    async def _transcribe(self, audio: utils.AudioBuffer) -> str:
        for link in self._chain:
            try:
                async with asyncio.timeout(DEADLINE_SECONDS):
                    event = await link.service.recognize(audio, conn_options=ONE_TRY)
            except (APIError, TimeoutError) as error:
                log.warning("recogniser %s failed: %s", link.spec, cause_of(error))
            else:
                return (event.alternatives[0].text or "").strip() if event.alternatives else ""
        self._on_unheard()
        return ""


class _Listening(stt.RecognizeStream):
    _stt: Ears

    async def _run(self) -> None:
        activity = self._stt._detector.stream()
        feeding = asyncio.create_task(self._feed(activity))
        try:
            async for event in activity:
                if event.type == vad.VADEventType.START_OF_SPEECH:
                    self._event_ch.send_nowait(stt.SpeechEvent(stt.SpeechEventType.START_OF_SPEECH))
                elif event.type == vad.VADEventType.END_OF_SPEECH:
                    await self._write_down(event)
        finally:
            await utils.aio.cancel_and_wait(feeding)
            await activity.aclose()

    async def _feed(self, activity: vad.VADStream) -> None:
        async for frame in self._input_ch:
            if not isinstance(frame, self._FlushSentinel):
                activity.push_frame(frame)
        activity.end_input()

    async def _write_down(self, utterance: vad.VADEvent) -> None:
        ended = time.time() - utterance.silence_duration - utterance.inference_duration
        self._event_ch.send_nowait(
            stt.SpeechEvent(stt.SpeechEventType.END_OF_SPEECH, speech_end_time=ended)
        )
        transcript = await self._stt.recognize(utterance.frames, conn_options=ONE_TRY)
        if transcript.alternatives[0].text:
            transcript.speech_end_time = ended
            self._event_ch.send_nowait(transcript)
