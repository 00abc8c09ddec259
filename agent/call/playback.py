"""The agent's sound on its way to the visitor: pausing it, and following what is really played."""

import asyncio
from collections.abc import Callable

from livekit import rtc
from livekit.agents.voice import io

from ..listening.voice_activity import WINDOW_SECONDS
from ..speech.interfaces import HEARING_RATE

FRAME_MS = round(2000 * WINDOW_SECONDS)
"""Two windows a frame, since each frame costs more than what is in it."""
_PLAYBACK_FRAME_MS = 2 * FRAME_MS  # an echo takes longer than this to come back


class PausableOutput(io.AudioOutput):
    """Stays paused while `may_speak` is clear, though the session resumes it for each speech."""

    def __init__(self, output: io.AudioOutput, may_speak: asyncio.Event) -> None:
        super().__init__(
            label="nevermute",
            capabilities=io.AudioOutputCapabilities(pause=True),
            next_in_chain=output,
            sample_rate=output.sample_rate,
        )
        assert self.next_in_chain
        self._output, self._may_speak = self.next_in_chain, may_speak

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await self._output.capture_frame(frame)
        await super().capture_frame(frame)

    def flush(self) -> None:
        super().flush()
        self._output.flush()

    def clear_buffer(self) -> None:
        self._output.clear_buffer()

    def resume(self) -> None:
        if self._may_speak.is_set():
            super().resume()


async def follow_playback(room: rtc.Room, visitor: str, on_audio: Callable[[bytes], None]) -> None:
    """Passes on the agent's audio as it is sent, or its avatar's if that speaks for it."""
    while not (track := _speaking_track(room, visitor)):  # noqa: ASYNC110 (it has several sources)
        await asyncio.sleep(FRAME_MS / 1000)
    stream = rtc.AudioStream(track, sample_rate=HEARING_RATE, frame_size_ms=_PLAYBACK_FRAME_MS)
    try:
        async for event in stream:
            on_audio(event.frame.data.tobytes())
    finally:
        await stream.aclose()


def _speaking_track(room: rtc.Room, visitor: str) -> rtc.Track | None:
    avatars = [each for each in room.remote_participants.values() if each.identity != visitor]
    for participant in (room.local_participant, *avatars):
        for publication in participant.track_publications.values():
            if publication.kind == rtc.TrackKind.KIND_AUDIO and publication.track:
                return publication.track
    return None
