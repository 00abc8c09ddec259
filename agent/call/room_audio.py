"""Reads a room's audio: the visitor's microphones, and what an avatar says."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

import numpy as np
from livekit import rtc
from livekit.agents.voice import io

from model_layer.failover import now
from model_layer.tasks import TaskSet

from ..listening.voice_activity import WINDOW_SECONDS
from ..rooms import topics
from ..speech_services.interfaces import INPUT_SAMPLE_RATE

FRAME_MS = round(2000 * WINDOW_SECONDS)
"""Two VAD windows per frame, because the overhead of a frame costs more than its audio."""
_PLAYBACK_FRAME_MS = 2 * FRAME_MS  # an echo takes longer than this to come back
_HALF_LIFE_SECONDS = 0.3  # of a microphone's level, so that it is kept between words
_LOUDER = 2  # another microphone must be this many times as loud to take over
_STALLED_SECONDS = 0.3


class LoudestMicrophone:
    """Passes on one microphone at a time. A mix of two that hear the same voice would echo."""

    def __init__(self, hear: Callable[[bytes], None]) -> None:
        self._hear = hear
        self._chosen, self._level, self._heard_at = "", 0.0, now()

    def add(self, microphone: str, audio: bytes) -> None:
        level = float(np.frombuffer(audio, np.int16).std())
        gap = now() - self._heard_at
        kept = self._level * 0.5 ** (gap / _HALF_LIFE_SECONDS)
        if microphone == self._chosen or level > _LOUDER * kept or gap > _STALLED_SECONDS:
            self._chosen, self._level, self._heard_at = microphone, max(level, kept), now()
            self._hear(audio)


def microphones_of(room: rtc.Room, identity: str) -> list[rtc.RemoteTrackPublication]:
    """Those that the agent has subscribed to, muted or not."""
    person = room.remote_participants.get(identity)
    published = person.track_publications.values() if person else ()
    return [x for x in published if x.track and x.source == rtc.TrackSource.SOURCE_MICROPHONE]


async def hear_every_microphone(
    room: rtc.Room, visitor: str, room_input: io.AgentInput, hear: Callable[[bytes], None]
) -> None:
    """`room_input` has only the latest microphone, so several are read here instead."""

    async def read_latest() -> None:
        assert room_input.audio
        async for frame in room_input.audio:
            hear(frame.data.tobytes())

    changed, loudest = asyncio.Event(), LoudestMicrophone(hear)
    room.on("track_subscribed", lambda *_: changed.set())
    room.on("track_unsubscribed", lambda *_: changed.set())
    room.on("track_unpublished", lambda *_: changed.set())
    while True:
        changed.clear()
        tracks = [each.track for each in microphones_of(room, visitor) if each.track]
        room_input.set_audio_enabled(len(tracks) <= 1)
        async with aclosing(TaskSet()) as readers:
            readers.start(read_latest())
            for track in tracks if len(tracks) > 1 else ():
                readers.start(read_track(track, FRAME_MS, partial(loudest.add, track.sid)))
            await changed.wait()


async def follow_avatar(room: rtc.Room, on_audio: Callable[[bytes], None]) -> None:
    """Calls `on_audio` with the audio that the agent's avatar sends to the visitor."""
    while not (track := _avatar_track(room)):  # noqa: ASYNC110 (it has several sources)
        await asyncio.sleep(FRAME_MS / 1000)
    await read_track(track, _PLAYBACK_FRAME_MS, on_audio)


async def read_track(track: rtc.Track, frame_ms: int, on_audio: Callable[[bytes], None]) -> None:
    stream = rtc.AudioStream(track, sample_rate=INPUT_SAMPLE_RATE, frame_size_ms=frame_ms)
    async with aclosing(stream):
        async for event in stream:
            on_audio(event.frame.data.tobytes())


def _avatar_track(room: rtc.Room) -> rtc.Track | None:
    agent, others = room.local_participant.identity, room.remote_participants.values()
    avatars = [each for each in others if each.attributes.get(topics.AVATAR_ATTRIBUTE) == agent]
    for participant in avatars:
        for publication in participant.track_publications.values():
            if publication.kind == rtc.TrackKind.KIND_AUDIO and publication.track:
                return publication.track
    return None
