"""Stands as the session's VAD, and passes on what the ears find, so audio is analysed once."""

import asyncio
import time

from livekit import rtc
from livekit.agents import vad

from .activity import WINDOW_SECONDS, Activity, Change

_EVENTS = {"began": vad.VADEventType.START_OF_SPEECH, "ended": vad.VADEventType.END_OF_SPEECH}


class Relay(vad.VAD):
    def __init__(self) -> None:
        super().__init__(capabilities=vad.VADCapabilities(update_interval=WINDOW_SECONDS))
        self._stream: _Relaying | None = None

    def stream(self) -> vad.VADStream:
        self._stream = _Relaying(self)
        return self._stream

    def tell(self, activity: Activity, change: Change | None) -> None:
        """Of silence between utterances, the session need know nothing."""
        if self._stream and (activity.is_speaking or change):
            event = vad.VADEvent(
                type=_EVENTS.get(change or "", vad.VADEventType.INFERENCE_DONE),
                samples_index=0,
                timestamp=time.time(),
                speech_duration=activity.spoken,
                silence_duration=activity.quiet,
                speaking=activity.is_speaking,
                raw_accumulated_silence=activity.quiet,
                raw_accumulated_speech=0 if activity.quiet else activity.spoken,
            )
            self._stream.send(event)


class _Relaying(vad.VADStream):
    def send(self, event: vad.VADEvent) -> None:
        if not self._event_ch.closed:
            self._event_ch.send_nowait(event)

    def push_frame(self, frame: rtc.AudioFrame) -> None:
        pass

    async def _main_task(self) -> None:
        await asyncio.Event().wait()
