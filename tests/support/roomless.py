"""A call with no room, for tests in virtual time.

It is built as a room's call is. The channel, recogniser, voice and models are fakes.
"""

import asyncio
from contextlib import aclosing, asynccontextmanager

from livekit import rtc
from livekit.agents.voice import io

from agent.call.call import open_call
from agent.call.room_audio import FRAME_MS
from agent.call.speech_to_speech.model import added_to
from agent.config import Ticket, load_config
from agent.conversation import events
from agent.conversation.assistant import Assistant
from agent.speech_services.chain import SAMPLE_RATE, Chain, Link
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE, Synthesizer
from agent.storage.schema import Spent
from agent.storage.spending import Spending
from agent.storage.store import CallLog, NoStore
from model_layer import Registry
from tests.support.fakes import FakeProvider, now
from tests.support.listening import Scripted, buzz
from tests.support.stand_in import tone

_FRAME_SECONDS = FRAME_MS / 1000
_FRAME_BYTES = 2 * round(_FRAME_SECONDS * INPUT_SAMPLE_RATE)
_TICK = 0.02


class Loudspeaker(io.AudioOutput):
    """Plays in real time, and notes when it made sound."""

    def __init__(self, *, can_pause=True):
        super().__init__(label="fake", capabilities=io.AudioOutputCapabilities(pause=can_pause))
        self.sounded_at = []
        self._captured = self._played = 0
        self._is_paused = self._is_flushed = False

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self._captured += frame.duration

    def flush(self):
        super().flush()
        self._is_flushed = bool(self._captured)

    def clear_buffer(self):
        if self._captured:
            self._finish(interrupted=True)

    def pause(self):
        self._is_paused = True

    def resume(self):
        self._is_paused = False

    async def play(self):
        while True:
            await asyncio.sleep(_TICK)
            if self._played < self._captured and not self._is_paused:
                if not self._played:
                    self.on_playback_started(created_at=now())
                self._played += _TICK
                self.sounded_at.append(now())
            elif self._is_flushed and self._played >= self._captured:
                self._finish(interrupted=False)

    def _finish(self, interrupted):
        played, self._captured, self._played, self._is_flushed = self._played, 0, 0, False
        self.on_playback_finished(playback_position=played, interrupted=interrupted)


class Humming(Synthesizer):
    """A tone of 0.06 s for each character, after 0.15 s."""

    def __init__(self):
        self.asked = []

    async def synthesize(self, text):
        self.asked.append((now(), text))
        await asyncio.sleep(0.15)
        audio = tone(0.06 * len(text))
        yield rtc.AudioFrame(audio, SAMPLE_RATE, 1, len(audio) // 2)


class Notes(NoStore):
    """Keeps each update to the call's record. A test sets what has been spent `today`."""

    def __init__(self):
        self.updates, self.today = [], 0

    def note(self, entry):
        self.updates.append(entry)
        return super().note(entry)

    async def read(self, read):
        return Spent(today=self.today) if isinstance(read, Spending) else await super().read(read)


class FakeChannel:
    """A visitor who says what a test gives, and keeps all that they are shown."""

    def __init__(self, loudspeaker):
        self.recogniser, self.voice, self.loudspeaker = Scripted(), Humming(), loudspeaker
        self.shown, self._unsent = [], b""

    async def connect(self, call):
        self.agent, self.control, self.input = call.agent, call.control, call.input
        self.live, self.transfers, self.transfer_outcome = call, [], "answered"
        self.conversation, self.store = call.conversation, call.conversation.log.store
        call.tasks.start(self.loudspeaker.play())
        call.tasks.start(self._send_audio(call.listener))

    async def audio_output(self):
        return self.loudspeaker

    async def transfer(self, number, seconds):
        self.transfers.append(number)
        await asyncio.sleep(10)
        return self.transfer_outcome

    def show(self, event):
        self.shown.append(event)

    async def say(self, text, seconds=1.5, then=0):
        """Returns the time of the last word."""
        self.recogniser.text, self._unsent = text, buzz(seconds)
        ended = now() + seconds
        await asyncio.sleep(seconds + then)
        return ended

    def all(self, kind):
        return [event for event in self.shown if isinstance(event, kind)]

    @property
    def history(self):
        return [(message.role, message.text) for message in self.conversation.history]

    @property
    def spoken(self):
        return " ".join(text for _, text in self.voice.asked)

    @property
    def records(self):
        return [x.record for x in self.all(events.TurnRecorded) if not x.record.is_partial]

    @property
    def models(self):
        return [(each.model, each.is_fallback) for each in self.all(events.Answering)]

    async def _send_audio(self, listener):
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            frame, self._unsent = self._unsent[:_FRAME_BYTES], self._unsent[_FRAME_BYTES:]
            listener.hear(frame := frame.ljust(_FRAME_BYTES, b"\0"))
            if self.live.recording:
                self.live.recording.hear_visitor(frame)


def registry_of(*models, endpoints=None):
    """The models answer as a:m, b:m and so on."""
    registry = Registry(endpoints)
    for prefix, model in zip("abcdef", models, strict=False):
        model.spec = f"{prefix}:m"
        registry.register(prefix, FakeProvider(model))
    return registry


@asynccontextmanager
async def roomless_call(*models, store=None, loudspeaker=None, outbox=None, **ticket):
    """Project 1 of the config file."""
    ticket = Ticket(**{"project": "1", "session": "session", "visitor": "v"} | ticket)
    channel = FakeChannel(loudspeaker or Loudspeaker())
    log = CallLog(store or Notes(), "call", ticket)
    recognisers = Chain([Link("lab:stt", channel.recogniser)], probe=None)
    channel.voices = Chain([Link("lab:voice", channel.voice)], probe=None)
    config = load_config()
    registry = registry_of(*models, endpoints=config.endpoints)
    project, speech = config.project(), (recognisers, channel.voices, lambda _: 1)
    async with (
        added_to(registry, project, config) as speakers,
        aclosing(Assistant(project.in_a_call(), registry)) as assistant,
        open_call(channel, log, assistant, *speech, speakers, outbox) as call,
    ):
        await call.start()
        channel.ending = call.tasks.start(call.control.run())
        yield channel
