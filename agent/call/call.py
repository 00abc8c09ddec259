"""Builds one call from its parts, for a room and for tests alike."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from livekit.agents.voice import io

from model_layer.tasks import TaskSet

from ..conversation.assistant import Assistant
from ..conversation.conversation import Conversation
from ..conversation.events import Event
from ..conversation.ownership import take_call
from ..listening.listener import Listener
from ..listening.voice_activity import Likelihood
from ..speaking.phrase_cache import PhraseCache
from ..speech_services.chain import Chain
from ..speech_services.interfaces import Recogniser, Synthesizer
from ..storage.leases import Release
from ..storage.store import CallLog
from .control import CallControl
from .handover import TransferOutcome
from .player import Player
from .responder import Cascade
from .speech_to_speech.model import RealtimeModel
from .speech_to_speech.responder import SpeechToSpeech
from .visitor_input import VisitorInput
from .voice_agent import VoiceAgent

if TYPE_CHECKING:
    from ..storage.recordings.sending import Outbox
    from .recording import Recording


class Channel(Protocol):
    """The connection to the visitor. No other part of a call knows how they are reached."""

    async def connect(self, call: "LiveCall") -> None:
        """Starts to give the visitor's audio to `call.listener`, and the rest to `call.input`."""

    async def audio_output(self) -> io.AudioOutput:
        """Returns once it can take audio."""

    async def transfer(self, number: str, seconds: float) -> TransferOutcome:
        """Puts a telephone through to this number, which may ring for `seconds`."""

    def show(self, event: Event) -> None:
        """Tells the visitor what they should know of an event. It must not wait."""


@dataclass(frozen=True)
class LiveCall:
    channel: Channel
    conversation: Conversation
    listener: Listener
    agent: VoiceAgent
    input: VisitorInput
    control: CallControl
    phrase_cache: PhraseCache
    tasks: TaskSet
    """Background work that stops when the call does."""
    recording: "Recording | None"

    async def start(self) -> None:
        """Starts to listen and answer. `agent.begin` then greets, and `control.run` ends it."""
        await asyncio.gather(self.channel.connect(self), self.conversation.start())
        self.tasks.start(self.conversation.state.keep_renewing())
        self.agent.player.resume()
        self.tasks.start(self.agent.take_turns())
        self.tasks.start(self.input.run())
        self.tasks.start(self.listener.fill_gaps())


@asynccontextmanager
async def open_call(
    channel: Channel,
    log: CallLog,
    assistant: Assistant,
    recognisers: Chain[Recogniser],
    voices: Chain[Synthesizer],
    voice_likelihood: Likelihood,
    speakers: Sequence[RealtimeModel] = (),
    outbox: "Outbox | None" = None,
) -> AsyncIterator[LiveCall]:
    """Takes the conversation from any earlier agent. It closes once its tools have finished.

    It is recorded if it has an `outbox`.
    """
    project, store, ticket = assistant.project, log.store, log.ticket
    async with AsyncExitStack() as resources:
        history, lease = await take_call(store, ticket, assistant.largest_window)
        resources.callback(store.write, Release(lease=lease))
        conversation = Conversation(assistant, log, history, lease)
        conversation.events.subscribe(channel.show)

        listener = resources.enter_context(
            closing(
                Listener(project, recognisers, voice_likelihood, is_telephone=bool(ticket.phone))
            )
        )
        phrase_cache = PhraseCache(project, voices)
        cascade = conversation, voices, phrase_cache
        responder = SpeechToSpeech(*cascade, speakers) if speakers else Cascade(*cascade)
        player = Player(channel.audio_output, conversation.events)
        agent = VoiceAgent(conversation, listener, responder, player)
        resources.push_async_callback(agent.aclose)
        recognisers.report = agent.note_recognition

        recording = None
        if outbox:
            from .recording import open_recording

            recording = await resources.enter_async_context(
                open_recording(agent, responder, outbox)
            )

        tasks = await resources.enter_async_context(aclosing(TaskSet()))
        if isinstance(responder, SpeechToSpeech):  # it must not hear what is said to a person
            tasks.start(
                responder.send_audio(lambda: b"" if agent.is_quiet else listener.unanswered_audio)
            )
        # After a reload the earlier agent finishes its tools. After a takeover it is dead.
        tasks.start(conversation.follow_late_results(are_expected=not ticket.seconds_used))
        visitor_input, control = VisitorInput(agent, tasks), CallControl(agent, channel.transfer)
        yield LiveCall(
            channel,
            conversation,
            listener,
            agent,
            visitor_input,
            control,
            phrase_cache,
            tasks,
            recording,
        )
