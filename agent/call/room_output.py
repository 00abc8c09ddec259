"""Sends the agent's voice to a room, and knows what was playing at each moment.

LiveKit's own output calls native code twenty times a second, and the echo check would have to read
the track back. Together, those take about a fifth of a call's CPU.
"""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from livekit import rtc
from livekit.agents.voice import io
from numpy.typing import NDArray

from model_layer.failover import now, passed

from ..speech_services.chain import BYTES_A_SECOND, SAMPLE_RATE
from ..speech_services.interfaces import INPUT_SAMPLE_RATE

_PACKET_BYTES = BYTES_A_SECOND // 50  # the source would keep a part of one until the next speech
_PIECE_BYTES = BYTES_A_SECOND
_REFILL_SECONDS = 0.5  # the source gets the next piece when it has this much left
QUEUE_MS = 2000  # more than it ever holds, so that it takes each piece at once
_REMEMBERED_SECONDS = 5
_TIMING_FRAMES = 10


@dataclass
class _Piece:
    start: float
    samples: NDArray[np.int16]

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / SAMPLE_RATE

    def copy_into(self, played: bytearray, start: float) -> None:
        """Fills its own part of `played`, which begins at `start` and has the microphone's rate."""
        offset, end = (2 * round((at - start) * INPUT_SAMPLE_RATE) for at in (self.start, self.end))
        first, last = max(0, offset), min(end, len(played), offset + len(self._resampled))
        if first < last:
            played[first:last] = self._resampled[first - offset : last - offset]

    @cached_property
    def _resampled(self) -> bytes:
        """A voice has too little above 8 kHz to need a filter."""
        count = len(self.samples)
        positions = np.arange(0, count, SAMPLE_RATE / INPUT_SAMPLE_RATE)
        return bytes(np.interp(positions, np.arange(count), self.samples).astype(np.int16))


class RoomOutput(io.AudioOutput):
    """It takes one segment at a time. After a pause, it goes on from where it stopped."""

    def __init__(self, source: rtc.AudioSource | None = None) -> None:
        capabilities = io.AudioOutputCapabilities(pause=True)
        super().__init__(label="room", capabilities=capabilities, sample_rate=SAMPLE_RATE)
        self._source = source or rtc.AudioSource(SAMPLE_RATE, 1, QUEUE_MS)
        self._changed = asyncio.Event()
        self._unsent = bytearray()
        self._sent = deque[_Piece]()
        self._seconds_sent = 0.0
        self._has_segment = self._has_started = self._is_flushed = False
        self._is_paused = self._is_interrupted = False
        self._microphone_seconds, self._reported_until = 0.0, now()
        self._microphone_starts = deque[float](maxlen=_TIMING_FRAMES)

    async def publish(self, agent: rtc.LocalParticipant) -> None:
        """Returns once someone has subscribed."""
        track = rtc.LocalAudioTrack.create_audio_track("roomio_audio", self._source)
        options = rtc.TrackPublishOptions(source=rtc.TrackSource.SOURCE_MICROPHONE)
        await (await agent.publish_track(track, options)).wait_for_subscription()

    async def run(self) -> None:
        """Only this task uses the source, or a piece on its way could arrive after a stop."""
        try:
            while True:
                self._changed.clear()
                moment = await self._feed_source()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(moment):
                        await self._changed.wait()
        finally:
            self._source.clear_queue()
            await self._source.aclose()

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        if self._is_flushed:
            await self.wait_for_playout()
        await super().capture_frame(frame)
        self._unsent += frame.data
        self._has_segment = True
        self._changed.set()

    def flush(self) -> None:
        super().flush()
        self._unsent += bytes(-len(self._unsent) % _PACKET_BYTES)
        self._is_flushed = self._has_segment
        self._changed.set()

    def clear_buffer(self) -> None:
        self.flush()
        self._is_interrupted = self._has_segment

    def pause(self) -> None:
        self._is_paused = True
        self._changed.set()

    def resume(self) -> None:
        self._is_paused = False
        self._changed.set()

    def played_during(self, microphone_frame: bytes) -> bytes:
        """What has played from the last frame's end to this one's, at the microphone's rate.

        Frames can come late but never early, so the promptest of the last few gives their times.
        """
        self._microphone_seconds += len(microphone_frame) / 2 / INPUT_SAMPLE_RATE
        self._microphone_starts.append(now() - self._microphone_seconds)
        end = min(self._microphone_starts) + self._microphone_seconds
        start = max(self._reported_until, end - _REMEMBERED_SECONDS)
        played = bytearray(2 * max(0, round((end - start) * INPUT_SAMPLE_RATE)))
        self._reported_until = start + len(played) / 2 / INPUT_SAMPLE_RATE
        for piece in self._sent:
            if piece.start < end and piece.end > start:
                piece.copy_into(played, start)
        return bytes(played)

    @property
    def _empty_at(self) -> float:
        """When the source will have played all that it has."""
        return max(now(), self._sent[-1].end) if self._sent else now()

    async def _feed_source(self) -> float | None:
        """Returns when there will be more to do, if nothing changes."""
        if self._is_paused or self._is_interrupted:
            self._take_back()
        has_played = self._is_flushed and not self._unsent and passed(self._empty_at)
        if has_played or self._is_interrupted:
            self._end_segment()
        if self._is_paused:
            return None
        if len(self._unsent) < _PACKET_BYTES:
            return self._empty_at if self._is_flushed else None
        if passed(self._empty_at - _REFILL_SECONDS):
            await self._send_piece()
        return self._empty_at - _REFILL_SECONDS

    async def _send_piece(self) -> None:
        size = min(_PIECE_BYTES, len(self._unsent) // _PACKET_BYTES * _PACKET_BYTES)
        audio, self._unsent[:size] = bytes(self._unsent[:size]), b""
        while self._sent and self._sent[0].end < now() - _REMEMBERED_SECONDS:
            self._sent.popleft()
        self._sent.append(_Piece(self._empty_at, np.frombuffer(audio, np.int16)))
        self._seconds_sent += size / BYTES_A_SECOND
        if not self._has_started:
            self._has_started = True
            self.on_playback_started(created_at=time.time())
        await self._source.capture_frame(rtc.AudioFrame(audio, SAMPLE_RATE, 1, size // 2))

    def _take_back(self) -> None:
        """Empties the source, and keeps what it had not played."""
        if passed(self._empty_at):
            return
        self._source.clear_queue()
        stopped_at, packet = now(), _PACKET_BYTES // 2
        for piece in reversed(self._sent):
            played = max(0, round((stopped_at - piece.start) * SAMPLE_RATE)) // packet * packet
            piece.samples, unplayed = piece.samples[:played], piece.samples[played:]
            self._unsent[:0] = unplayed.tobytes()
            self._seconds_sent -= len(unplayed) / SAMPLE_RATE
        self._sent = deque(piece for piece in self._sent if len(piece.samples))

    def _end_segment(self) -> None:
        seconds, is_interrupted = self._seconds_sent, self._is_interrupted
        self._unsent.clear()
        self._seconds_sent = 0
        self._has_segment = self._has_started = self._is_flushed = self._is_interrupted = False
        self.on_playback_finished(playback_position=seconds, interrupted=is_interrupted)
