"""A call with no room, for tests in virtual time.

The listener, conversation, speaker and LiveKit session are real. The microphone, loudspeaker,
recogniser, voice and models are fakes.
"""

import asyncio
from contextlib import aclosing, asynccontextmanager, closing
from types import SimpleNamespace
from unittest import mock

from livekit import rtc
from livekit.agents.voice import io

from agent.call.control import CallControl
from agent.call.session import FRAME_MS, make_session
from agent.call.turn_recorder import TurnRecorder
from agent.call.voice_agent import VoiceAgent
from agent.config import Ticket, load_config
from agent.conversation.assistant import Assistant
from agent.conversation.conversation import Conversation
from agent.listening.listener import Listener
from agent.speaking.phrase_cache import PhraseCache
from agent.speaking.speaker import Speaker
from agent.speech_services.chain import SAMPLE_RATE, Chain, Link
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE, Synthesizer
from agent.storage.schema import Spent
from agent.storage.store import CallLog, NoStore
from bridge import GatewayLLM
from model_layer import Registry
from model_layer.tasks import TaskSet
from tests.support.fakes import FakeProvider, now
from tests.support.listening import Scripted, buzz
from tests.support.stand_in import tone

_FRAME_SECONDS = FRAME_MS / 1000
_FRAME_SAMPLES = round(_FRAME_SECONDS * INPUT_SAMPLE_RATE)
_TICK = 0.02


class Microphone(io.AudioInput):
    def __init__(self):
        super().__init__(label="fake")
        self.unsent = b""

    async def __anext__(self):
        await asyncio.sleep(_FRAME_SECONDS)
        size = 2 * _FRAME_SAMPLES
        frame, self.unsent = self.unsent[:size].ljust(size, b"\0"), self.unsent[size:]
        return rtc.AudioFrame(frame, INPUT_SAMPLE_RATE, 1, _FRAME_SAMPLES)


class Loudspeaker(io.AudioOutput):
    """Plays in real time, and notes when it made sound."""

    def __init__(self):
        super().__init__(label="fake", capabilities=io.AudioOutputCapabilities(pause=True))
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


class Page:
    def __init__(self):
        self.events, self.models, self.cards, self.attributes = [], [], [], {}

    def send(self, topic, **fields):
        self.events.append(fields["type"])
        self.cards += filter(None, [fields.get("card")])

    def set_attribute(self, name, value):
        self.attributes[name] = value

    async def name_model(self, model, *, is_fallback):
        self.models.append((model, is_fallback))


class Notes(NoStore):
    """Keeps each update to the call's record. A test sets what has been spent `today`."""

    def __init__(self):
        self.updates, self.today = [], 0

    def note(self, entry):
        self.updates.append(entry)
        return super().note(entry)

    async def spent(self, project, timezone, call):
        return Spent(today=self.today)


class Call(SimpleNamespace):
    async def say(self, text, seconds=1.5, then=0):
        """Returns the time of the last word."""
        self.recogniser.text, self.microphone.unsent = text, buzz(seconds)
        ended = now() + seconds
        await asyncio.sleep(seconds + then)
        return ended

    @property
    def history(self):
        return [(message.role, message.text) for message in self.agent.conversation.history]

    @property
    def spoken(self):
        return " ".join(text for _, text in self.voice.asked)


@asynccontextmanager
async def roomless_call(*models, context=None):
    """Project 1 of the config file. The models answer as a:m, b:m and so on."""
    project, registry = load_config().project(), Registry()
    for prefix, model in zip("abcdef", models, strict=False):
        model.spec = f"{prefix}:m"
        registry.register(prefix, FakeProvider(model))
    call = Call(recogniser=Scripted(), voice=Humming(), page=Page(), records=[], store=Notes())
    call.microphone, call.loudspeaker = Microphone(), Loudspeaker()
    voices = Chain([Link("lab:voice", call.voice)], probe=None)
    listener = Listener(project, Chain([Link("lab:stt", call.recogniser)], probe=None), lambda _: 1)
    finished_turns = asyncio.Queue()

    def keep(turn):
        call.records.append(turn)
        finished_turns.put_nowait(turn)

    recorder = TurnRecorder(project.policy.primary, keep)
    with mock.patch("time.time", asyncio.get_running_loop().time), closing(listener):
        async with (
            aclosing(Assistant(project, registry)) as assistant,
            aclosing(TaskSet()) as tasks,
        ):
            conversation = Conversation(
                assistant, call.store, "session", [], context=context, in_room=True
            )
            speaker = Speaker(
                voices, PhraseCache(project, voices), conversation.language, recorder.note_unspoken
            )
            session = make_session(listener, GatewayLLM(assistant.gateway), speaker)
            session.input.audio, session.output.audio = call.microphone, call.loudspeaker
            call.agent = VoiceAgent(session, listener, conversation, speaker, recorder, call.page)
            await session.start(call.agent, record=False)
            tasks.start(call.loudspeaker.play())
            tasks.start(call.agent.take_turns())
            log = CallLog(call.store, "call", Ticket(project="1", session="s", visitor="v"), True)
            call.control = CallControl(call.agent, call.page, log, finished_turns)
            call.ending = tasks.start(call.control.run())
            async with aclosing(session):
                yield call
