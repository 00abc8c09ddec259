"""Puts a call's sounds on one clock and two channels, and cuts them into parts."""

import asyncio
import time
from collections.abc import Callable

import av
import numpy as np
from numpy.typing import NDArray

from model_layer.failover import now

from ..storage.recordings.opus import PACKET_SAMPLES, Encoder
from ..storage.recordings.parts import SAMPLE_RATE, Part

Samples = NDArray[np.int16]

_PART_SECONDS = 2.0
_LATE_SECONDS = 0.5  # a part waits this long for frames that are on their way
_JITTER_SAMPLES = SAMPLE_RATE // 10  # a frame this near to the end of the last one follows it
_MOST_PACKETS = 250  # after a process was frozen, the rest is left out
_FADE_SAMPLES = SAMPLE_RATE // 200


class Track:
    """One source of sound. Times are counted in samples from 1970."""

    def __init__(self, clock: Callable[[], int]) -> None:
        self.is_closed = False
        self._clock, self._end = clock, 0
        self._arrived: list[tuple[int, Samples]] = []
        self._placed: list[tuple[int, Samples]] = []
        self._resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)

    @property
    def is_finished(self) -> bool:
        return self.is_closed and not (self._arrived or self._placed)

    def hear(self, audio: bytes) -> None:
        """Takes a frame that has just ended, at the recording's rate."""
        self._arrived.append((self._clock(), np.frombuffer(audio, np.int16)))

    def play(self, audio: bytes, rate: int) -> None:
        """Takes audio that will sound once all that came before it has."""
        if self._end < self._clock():
            self._end = self._clock()
            self._resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
        frame = av.AudioFrame.from_ndarray(np.frombuffer(audio, np.int16)[None], "s16", "mono")
        frame.sample_rate = rate
        for each in self._resampler.resample(frame):
            self._append(np.frombuffer(each.to_ndarray().tobytes(), np.int16))

    def stop(self) -> None:
        """Drops what `play` has taken but has not sounded yet."""
        at, self._end = self._clock(), 0
        self._placed = [(start, x[: at - start]) for start, x in self._placed if start < at]

    def add_to(self, mix: NDArray[np.int32], start: int) -> None:
        """Adds its sound from `start` on, and forgets all up to the end of `mix`."""
        self._place_arrived(end := start + len(mix))
        for at, samples in self._placed:
            if (first := max(at, start)) < (last := min(at + len(samples), end)):
                mix[first - start : last - start] += samples[first - at : last - at]
        self._placed = [(at, samples) for at, samples in self._placed if at + len(samples) > end]

    def _place_arrived(self, before: int) -> None:
        """Frames can come late but never early, so the later ones say when each one began."""
        starts: list[int] = []
        for arrival, samples in reversed(self._arrived):
            starts.append(min([arrival, *starts[-1:]]) - len(samples))
        while starts and starts[-1] < before + _JITTER_SAMPLES:
            if abs((start := starts.pop()) - self._end) > _JITTER_SAMPLES:
                self._end = start
            self._append(self._arrived.pop(0)[1])

    def _append(self, samples: Samples) -> None:
        self._placed.append((self._end, samples))
        self._end += len(samples)


class Recorder:
    def __init__(self, keep: Callable[[Part, bytes], None]) -> None:
        self._keep, self._encoder = keep, Encoder()
        self._unix_offset = time.time() - now()
        self._tracks: list[tuple[int, Track]] = []
        self._next_packet: int | None = None
        self._is_first_part = True
        self.visitor, self.voice = self._new_track(0), self._new_track(1)

    def new_speaker(self) -> Track:
        """For someone who speaks in the agent's place. Set `is_closed` once they have gone."""
        return self._new_track(1)

    def start(self) -> None:
        """What sounded before this is left out."""
        self._next_packet = self._clock() // PACKET_SAMPLES

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PART_SECONDS - _LATE_SECONDS)
            end = self._clock()
            await asyncio.sleep(_LATE_SECONDS)
            self._cut(end // PACKET_SAMPLES)

    def finish(self) -> None:
        self._cut(self._clock() // PACKET_SAMPLES + 1)

    def _cut(self, end: int) -> None:
        first = max(end if self._next_packet is None else self._next_packet, end - _MOST_PACKETS)
        mix = np.zeros((2, max(0, end - first) * PACKET_SAMPLES), np.int32)
        for channel, track in self._tracks:
            track.add_to(mix[channel], first * PACKET_SAMPLES)
        self._tracks = [each for each in self._tracks if not each[1].is_finished]
        if mix.size:
            if self._is_first_part:  # after a takeover, a start in mid-sound would click
                mix[:, :_FADE_SAMPLES] = mix[:, :_FADE_SAMPLES] * np.linspace(0, 1, _FADE_SAMPLES)
            self._next_packet, self._is_first_part = end, False
            samples = np.clip(mix, -32768, 32767).astype(np.int16)
            self._keep(Part.new(first, end - first), self._encoder.encode(samples))

    def _new_track(self, channel: int) -> Track:
        self._tracks.append((channel, track := Track(self._clock)))
        return track

    def _clock(self) -> int:
        return round((now() + self._unix_offset) * SAMPLE_RATE)
