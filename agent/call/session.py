"""Sets up a LiveKit session, and connects its audio to our listener and speaker."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    AgentSession,
    APIConnectOptions,
    LanguageCode,
    room_io,
    stt,
    utils,
)
from livekit.agents.types import ATTRIBUTE_PUBLISH_ON_BEHALF
from livekit.agents.voice import io

from bridge import GatewayLLM
from model_layer.failover import now
from model_layer.language import main_language

from ..listening.listener import Listener
from ..listening.voice_activity import WINDOW_SECONDS
from ..speaking.speaker import Speaker
from ..speech_services.interfaces import INPUT_SAMPLE_RATE
from ..speech_services.plugins import ONE_TRY
from . import livekit_compat

FRAME_MS = round(2000 * WINDOW_SECONDS)
"""Two VAD windows per frame, because the overhead of a frame costs more than its audio."""
_PLAYBACK_FRAME_MS = 2 * FRAME_MS  # an echo takes longer than this to come back
AUDIO_INPUT = room_io.AudioInputOptions(
    sample_rate=INPUT_SAMPLE_RATE,
    frame_size_ms=FRAME_MS,
    auto_gain_control=False,  # browsers control their own gain
)


def make_session(listener: Listener, model: GatewayLLM, speaker: Speaker) -> AgentSession[None]:
    """A session that leaves every decision about turns to the listener."""
    return AgentSession[None](
        vad=None,
        stt=ListenerSTT(listener),
        llm=model,
        tts=speaker,
        tts_text_transforms=None,
        use_tts_aligned_transcript=True,
        turn_handling={
            "turn_detection": "stt",
            "endpointing": {"min_delay": 0},
            "preemptive_generation": {
                "enabled": not model.gateway.is_stateful,
                "preemptive_tts": True,
                "max_speech_duration": math.inf,
            },
            # With no mode, it would use LiveKit's cloud.
            "interruption": {"mode": "vad", "resume_false_interruption": False},
        },
        aec_warmup_duration=None,
        user_away_timeout=None,
        conn_options=livekit_compat.never_close_on_errors(),
    )


def is_replying(session: AgentSession[None]) -> bool:
    speech = session.current_speech
    return speech is not None and not (speech.interrupted or speech.done())


class ListenerSTT(stt.STT[Any]):
    """Presents the listener to the session as a streaming recogniser that also ends turns."""

    def __init__(self, listener: Listener) -> None:
        capabilities = stt.STTCapabilities(
            streaming=True, interim_results=True, offline_recognize=False
        )
        super().__init__(capabilities=capabilities)
        self.listener = listener
        self.outbox = asyncio.Queue[stt.SpeechEvent]()

    def send(self, kind: stt.SpeechEventType, text: str, ended_at: float) -> None:
        words = stt.SpeechData(text=text, language=LanguageCode(main_language(text) or "en"))
        unix_time = time.time() - (now() - ended_at)
        self.outbox.put_nowait(
            stt.SpeechEvent(kind, alternatives=[words], speech_end_time=unix_time)
        )

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS, **_: Any
    ) -> stt.RecognizeStream:
        return _Stream(stt=self, conn_options=ONE_TRY, sample_rate=INPUT_SAMPLE_RATE)

    async def _recognize_impl(self, buffer: utils.AudioBuffer, **_: Any) -> stt.SpeechEvent:
        raise NotImplementedError("the listener only streams")


class _Stream(stt.RecognizeStream):
    _stt: ListenerSTT

    async def _run(self) -> None:
        sending = asyncio.create_task(self._send())
        try:
            async for frame in self._input_ch:
                if isinstance(frame, rtc.AudioFrame):
                    self._stt.listener.hear(frame.data.tobytes())
        finally:
            await utils.aio.cancel_and_wait(sending)

    async def _send(self) -> None:
        while True:
            self._event_ch.send_nowait(await self._stt.outbox.get())


class PausableOutput(io.AudioOutput):
    """Stays paused while the speaker is, although the session resumes it for each new reply."""

    def __init__(self, output: io.AudioOutput, speaker: Speaker) -> None:
        super().__init__(
            label="nevermute",
            capabilities=io.AudioOutputCapabilities(pause=True),
            next_in_chain=output,
            sample_rate=output.sample_rate,
        )
        assert self.next_in_chain
        self._output, self._speaker = self.next_in_chain, speaker

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await self._output.capture_frame(frame)
        await super().capture_frame(frame)

    def flush(self) -> None:
        super().flush()
        self._output.flush()

    def clear_buffer(self) -> None:
        self._output.clear_buffer()

    def resume(self) -> None:
        if not self._speaker.is_paused:
            super().resume()


async def follow_playback(room: rtc.Room, on_audio: Callable[[bytes], None]) -> None:
    """Calls `on_audio` with the audio sent to the visitor, by the agent or by its avatar."""
    while not (track := _speaking_track(room)):  # noqa: ASYNC110 (it has several sources)
        await asyncio.sleep(FRAME_MS / 1000)
    stream = rtc.AudioStream(track, sample_rate=INPUT_SAMPLE_RATE, frame_size_ms=_PLAYBACK_FRAME_MS)
    try:
        async for event in stream:
            on_audio(event.frame.data.tobytes())
    finally:
        await stream.aclose()


def _speaking_track(room: rtc.Room) -> rtc.Track | None:
    agent, others = room.local_participant.identity, room.remote_participants.values()
    avatars = [each for each in others if each.attributes.get(ATTRIBUTE_PUBLISH_ON_BEHALF) == agent]
    for participant in (room.local_participant, *avatars):
        for publication in participant.track_publications.values():
            if publication.kind == rtc.TrackKind.KIND_AUDIO and publication.track:
                return publication.track
    return None
