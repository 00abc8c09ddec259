"""Cuts the visitor's audio into utterances, and passes on those that are meant for the agent."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    APIConnectOptions,
    LanguageCode,
    stt,
    utils,
    vad,
)

from model_layer.language import main_language

from ..config import Project
from ..turns.detector import TurnDetector
from ..turns.floor import Floor, Overlap
from .chain import Chain
from .interfaces import HEARING_RATE, Recogniser, Utterance
from .plugins import ONE_TRY
from .recognition import Recognition
from .transcripts import tidied

_LONGEST_UTTERANCE = 45  # seconds; a longer one is written down in parts


class Ears(stt.STT[Any]):
    """Never raises into the session: when no recogniser answers, it calls `on_unheard`."""

    def __init__(
        self,
        project: Project,
        chain: Chain[Recogniser],
        *,
        activity: vad.VAD,
        turns: TurnDetector,
        floor: Floor,
        on_utterance: Callable[[float, bool], None],
        on_unheard: Callable[[], object],
    ) -> None:
        capabilities = stt.STTCapabilities(
            streaming=True, interim_results=False, offline_recognize=False
        )
        super().__init__(capabilities=capabilities)
        self.project, self.chain = project, chain
        self.activity, self.turns, self.floor = activity, turns, floor
        self.on_utterance, self.on_unheard = on_utterance, on_unheard

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS, **_: Any
    ) -> stt.RecognizeStream:
        return _Listening(stt=self, conn_options=ONE_TRY, sample_rate=HEARING_RATE)

    async def _recognize_impl(self, buffer: utils.AudioBuffer, **_: Any) -> stt.SpeechEvent:
        raise NotImplementedError("these ears only stream")


class _Listening(stt.RecognizeStream):
    _stt: Ears

    async def _run(self) -> None:
        self._ended = asyncio.Queue[tuple[Recognition, Overlap, float]]()
        self._current: tuple[Recognition, Overlap] | None = None
        activity = self._stt.activity.stream()
        tasks = [asyncio.create_task(job) for job in (self._feed(activity), self._write_down())]
        try:
            async for event in activity:
                self._follow(event)
        finally:
            await utils.aio.cancel_and_wait(*tasks)
            await activity.aclose()
            if self._current:
                await self._current[0].aclose()

    async def _feed(self, activity: vad.VADStream) -> None:
        async for frame in self._input_ch:
            if isinstance(frame, rtc.AudioFrame):
                activity.push_frame(frame)
                self._stt.turns.listen(frame)
        activity.end_input()

    def _follow(self, event: vad.VADEvent) -> None:
        if event.type == vad.VADEventType.END_OF_SPEECH:
            self._stt.turns.judge_tone()
            self._end(event.silence_duration + event.inference_duration)
            return
        if event.type == vad.VADEventType.START_OF_SPEECH:
            self._begin()
        if self._current:
            utterance = self._current[0].utterance
            utterance.add(b"".join(frame.data.tobytes() for frame in event.frames))
            if utterance.seconds > _LONGEST_UTTERANCE:
                self._end(0)
                self._begin()

    def _begin(self) -> None:
        self._current = Recognition(self._stt.chain, Utterance()), self._stt.floor.visitor_began()

    def _end(self, seconds_ago: float) -> None:
        if self._current:
            recognition, overlap = self._current
            recognition.utterance.end()
            self._stt.floor.visitor_paused(seconds_ago)
            self._ended.put_nowait((recognition, overlap, time.time() - seconds_ago))
        self._current = None

    async def _write_down(self) -> None:
        """One at a time, to keep their order, while the next is already being listened to."""
        ears = self._stt
        while True:
            recognition, overlap, ended_at = await self._ended.get()
            async with aclosing(recognition):
                heard = await recognition.transcript()
            text = tidied(heard or "", ears.project)
            is_for_agent = bool(text) and ears.floor.is_for_agent(text, overlap)
            ears.on_utterance(time.time() - ended_at, is_for_agent)
            if is_for_agent:
                language = LanguageCode(main_language(text) or "en")
                self._event_ch.send_nowait(
                    stt.SpeechEvent(
                        stt.SpeechEventType.FINAL_TRANSCRIPT,
                        alternatives=[stt.SpeechData(text=text, language=language)],
                        speech_end_time=ended_at,
                    )
                )
            elif heard is None:
                ears.on_unheard()
            ears.floor.written_down(passed_on=is_for_agent)
