"""Records a call, but nothing of the visitor until they have been told."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from livekit import rtc

from model_layer.failover import now, passed
from model_layer.tasks import TaskSet

from ..conversation import events
from ..listening.listener import RELEASE_SECONDS
from ..rooms import topics
from ..speaking.speaker import Sounds, Words
from ..speech_services.chain import SAMPLE_RATE
from ..storage.database import StoreError
from ..storage.recordings.rows import AudioBegan
from ..storage.recordings.sending import Outbox
from ..storage.timeline import Timeline
from ..text import phrases
from .player import Speech
from .recorder import Recorder, Track
from .responder import Responder
from .room_audio import FRAME_MS, read_track
from .room_output import QUEUE_MS
from .voice_agent import VoiceAgent

log = logging.getLogger(__name__)

_ROUND_TRIP_SECONDS = 0.3  # what arrives sooner was said before the notice's end had been heard
_NOTICE_TRIES, _RETRY_SECONDS = 3, 30
_SPEAKS_FOR_AGENT = {topics.OPERATOR_ATTRIBUTE, topics.ANNOUNCER_ATTRIBUTE}


class Recording:
    """No part is stored until the visitor knows. So a call with audio needs no second notice."""

    def __init__(self, agent: VoiceAgent, responder: Responder, outbox: Outbox) -> None:
        self._agent, self._responder, self._outbox = agent, responder, outbox
        self._log = agent.conversation.log
        self.recorder, self.tasks = Recorder(outbox.add), TaskSet()
        self._has_begun, self._knows_at = False, math.inf
        is_manual = agent.conversation.project.turn_taking == "manual"
        self._is_manual, self._hears_until = is_manual, -math.inf if is_manual else math.inf
        agent.conversation.events.subscribe(self._begin_before_greeting)

    async def begin(self) -> None:
        """Starts to record, and returns once any notice has been said."""
        if notice := self._begin():
            await notice.ended.wait()

    def hear_visitor(self, audio: bytes) -> None:
        if passed(self._knows_at) and not passed(self._hears_until):
            self.recorder.visitor.hear(audio)

    def note_button(self, *, is_down: bool) -> None:
        if self._is_manual:
            released = min(self._hears_until, now() + RELEASE_SECONDS)
            self._hears_until = math.inf if is_down else released

    def _begin_before_greeting(self, event: events.Event) -> None:
        """An outbound call does not wait in `begin`, since a machine may have answered."""
        if isinstance(event, events.Began):
            self._begin()

    def _begin(self) -> Speech | None:
        if self._has_begun:
            return None
        self._has_begun = True
        self.recorder.start()
        if self._log.ticket.knows_of_recording:
            self._note_told(at=now())
        elif self._log.ticket.seconds_used:
            self.tasks.start(self._tell_unless_told())
        else:
            return self._tell()
        return None

    async def _tell_unless_told(self) -> None:
        try:
            was_told = await self._log.store.read(AudioBegan(call=self._log.call)) is not None
        except StoreError:
            was_told = False
        if was_told:
            self._note_told(at=now())
        else:
            self._tell()

    def _tell(self, tries: int = _NOTICE_TRIES) -> Speech:
        """Captions alone do not count, as when every voice is down."""
        agent, timeline, has_sounded = self._agent, Timeline("agent", ""), False

        async def sounds() -> Sounds:
            nonlocal has_sounded
            words = agent.conversation.words_for(phrases.RECORDED)
            async with aclosing(self._responder.say(words, timeline)) as spoken:
                async for sound in spoken:
                    has_sounded |= isinstance(sound, bytes) and any(sound)
                    yield sound

        def on_words(words: Words) -> None:
            if words.text:  # so that the listener knows their echo
                agent.listener.note_agent_words(words.text, words.seconds)

        def on_end() -> None:
            if notice.is_interrupted:  # the call is over
                return
            if has_sounded and not (timeline.facts.unspoken or timeline.facts.failed):
                self._note_told(at=now() + _ROUND_TRIP_SECONDS)
            else:
                log.error("not recording, since the notice could not be spoken")
                if tries > 1:
                    self.tasks.start(self._tell_later(tries - 1))

        notice = Speech(sounds())
        notice.is_protected, notice.on_end = True, on_end
        notice.on_words = on_words
        agent.listener.protect_reply()
        agent.player.play(notice)
        return notice

    async def _tell_later(self, tries: int) -> None:
        await asyncio.sleep(_RETRY_SECONDS)
        await self._agent.until_idle()
        self._tell(tries)

    def _note_told(self, at: float) -> None:
        self._knows_at = at
        self._outbox.start()

    def voice_source(self) -> rtc.AudioSource:
        """A source for the agent's track that records what it plays."""
        return _RecordedSource(self.recorder.voice)

    def follow_people(self, room: rtc.Room) -> None:
        """Records the staff who join, and a web server that asks a caller to wait.

        Anyone else in another client's room has not been told, and is left out.
        """
        reading: dict[str, asyncio.Task[None]] = {}

        def look(*_: object) -> None:
            tracks = {
                sid: each.track
                for person in room.remote_participants.values()
                if _SPEAKS_FOR_AGENT & person.attributes.keys()
                for sid, each in person.track_publications.items()
                if each.track and each.kind == rtc.TrackKind.KIND_AUDIO
            }
            for sid in reading.keys() - tracks.keys():
                reading.pop(sid).cancel()
            for sid in tracks.keys() - reading.keys():
                reading[sid] = self.tasks.start(self._record_person(tracks[sid]))

        room.on("track_subscribed", look)
        room.on("track_unsubscribed", look)
        room.on("track_unpublished", look)
        room.on("participant_disconnected", look)
        look()

    async def _record_person(self, track: rtc.Track) -> None:
        speaker = self.recorder.new_speaker()
        try:
            await read_track(track, 2 * FRAME_MS, speaker.hear)
        finally:
            speaker.is_closed = True


class _RecordedSource(rtc.AudioSource):
    def __init__(self, track: Track) -> None:
        super().__init__(SAMPLE_RATE, 1, QUEUE_MS)
        self._track = track

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        self._track.play(frame.data.tobytes(), frame.sample_rate)
        await super().capture_frame(frame)

    def clear_queue(self) -> None:
        self._track.stop()
        super().clear_queue()


@asynccontextmanager
async def open_recording(
    agent: VoiceAgent, responder: Responder, outbox: Outbox
) -> AsyncIterator[Recording]:
    recording = Recording(agent, responder, outbox)
    async with aclosing(recording.tasks):
        recording.tasks.start(recording.recorder.run())
        try:
            yield recording
        finally:
            recording.recorder.finish()
