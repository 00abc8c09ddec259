"""The channel to a visitor in a LiveKit room.

The `AgentSession` is never started. LiveKit's `RoomIO` and avatar plugins attach the microphone,
the captions and an avatar's audio to it, and learn from it what the agent is doing.
"""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from livekit import rtc
from livekit.agents import (
    AgentSession,
    AgentStateChangedEvent,
    CloseEvent,
    CloseReason,
    UserInputTranscribedEvent,
    room_io,
)
from livekit.agents.voice import io
from pydantic import BaseModel, ValidationError

from model_layer.tasks import TaskSet

from ..config import Ticket
from ..conversation import MAX_PICTURE_BYTES, MESSAGE_ID, events, too_large
from ..errors import RefusedError
from ..rooms import AgentCommand, topics
from ..speech_services.interfaces import INPUT_SAMPLE_RATE
from .avatar import start_avatar
from .call import LiveCall
from .dropouts import ask_after_dropouts, microphone_packets
from .handover import TransferOutcome
from .page_updates import PageUpdates
from .room_audio import FRAME_MS, follow_avatar, hear_every_microphone
from .room_output import RoomOutput

_SUBSCRIBING_SECONDS = 5
_HANG_UPS = (
    rtc.DisconnectReason.CLIENT_INITIATED,
    rtc.DisconnectReason.ROOM_DELETED,
    rtc.DisconnectReason.USER_REJECTED,
)
_AUDIO_INPUT = room_io.AudioInputOptions(
    sample_rate=INPUT_SAMPLE_RATE,
    frame_size_ms=FRAME_MS,
    auto_gain_control=False,  # browsers control their own gain
)
# A telephone line adds delay. Shorter frames win some of it back, for a little CPU.
_TELEPHONE_INPUT = replace(_AUDIO_INPUT, frame_size_ms=FRAME_MS // 2)


class _TalkButton(BaseModel):
    down: bool


class RoomChannel:
    def __init__(self, room: rtc.Room, ticket: Ticket, on_avatar_loss: Callable[[], None]) -> None:
        # With its defaults, the session would use LiveKit's cloud.
        self._session = AgentSession[None](vad=None, turn_handling={"turn_detection": "manual"})
        self.page = PageUpdates(room, ticket, self._session.output)
        self._room, self._ticket, self._on_avatar_loss = room, ticket, on_avatar_loss
        self._io: room_io.RoomIO | None = None
        self._output: RoomOutput | None = None
        """None if an avatar speaks for the agent."""
        self._publishing: asyncio.Task[None] | None = None
        self._tasks = TaskSet()
        """They outlast the call's own, since its player waits for the output as it closes."""
        self._activity: events.Activity = "listening"

    async def connect(self, call: LiveCall) -> None:
        room, visitor, session = self._room, self._ticket.visitor, self._session
        self._take_requests(call)
        if recording := call.recording:
            recording.follow_people(room)
        if call.conversation.project.face.plugin and not await self._start_avatar(call):
            self.page.send(topics.EVENT, type="no_avatar")
        options = room_io.RoomOptions(
            participant_identity=visitor,
            audio_input=_TELEPHONE_INPUT if self._ticket.phone else _AUDIO_INPUT,
            audio_output=False,
            text_output=room_io.TextOutputOptions(sync_transcription=False),  # the player times it
            close_on_disconnect=False,
        )
        self._io = room_io.RoomIO(session, room, options=options)
        await self._io.start()
        self._io.register_text_input(
            lambda _, typed: call.input.add_text(typed.text, _id_in(typed.info))
        )
        if session.output.audio:
            call.tasks.start(follow_avatar(room, partial(_hear_avatar, call)))
        else:
            source = recording.voice_source() if recording else None
            session.output.audio = self._output = RoomOutput(source)
            self._tasks.start(self._output.run())
            self._publishing = self._tasks.start(self._publish(self._io, self._output))
        session.emit(
            "agent_state_changed",
            AgentStateChangedEvent(old_state="initializing", new_state=self._activity),
        )
        call.tasks.start(
            hear_every_microphone(room, visitor, session.input, partial(self._hear, call))
        )
        call.tasks.start(ask_after_dropouts(call.agent, lambda: microphone_packets(room, visitor)))

    async def until_answered(self) -> None:
        """Returns once the visitor, who is in the room, can hear the agent."""

    async def begin(self, call: LiveCall) -> None:
        if call.recording:
            await call.recording.begin()
        await call.agent.begin()

    async def transfer(self, number: str, seconds: float) -> TransferOutcome:
        return "failed"

    @property
    def awaits_visitor(self) -> bool:
        """Whether the visitor is expected to be out of the room for a while."""
        return False

    def has_hung_up(self, visitor: rtc.RemoteParticipant) -> bool:
        """Whether a visitor who has just left the room has ended the call."""
        return visitor.disconnect_reason in _HANG_UPS

    def note_command(self, command: AgentCommand) -> None:
        """Takes a command from a web server that is meant for the channel."""

    async def audio_output(self) -> io.AudioOutput:
        """Waits for a listener, but only once: a client that takes no audio gets the captions."""
        if self._publishing:
            await asyncio.wait([self._publishing], timeout=_SUBSCRIBING_SECONDS)
            self._publishing = None
        assert self._session.output.audio
        return self._session.output.audio

    def show(self, event: events.Event) -> None:
        match event:
            case events.Caption("visitor", text, is_last):
                caption = UserInputTranscribedEvent(transcript=text, is_final=is_last)
                self._session.emit("user_input_transcribed", caption)
            case events.ActivityChanged(activity):
                change = AgentStateChangedEvent(old_state=self._activity, new_state=activity)
                self._activity = activity
                self._session.emit("agent_state_changed", change)
            case _:
                self.page.show(event)

    async def aclose(self) -> None:
        self._session.emit("close", CloseEvent(reason=CloseReason.JOB_SHUTDOWN))
        await self._tasks.aclose()
        if self._io:
            await self._io.aclose()

    async def _start_avatar(self, call: LiveCall) -> bool:
        """If the avatar leaves, the sound stops, so a replacement agent starts no avatar."""
        face = call.conversation.project.face
        return not self._ticket.seconds_used and await start_avatar(
            face, self._session, self._room, call.tasks, on_loss=self._on_avatar_loss
        )

    async def _publish(self, room_input: room_io.RoomIO, output: RoomOutput) -> None:
        await room_input.wait_for_ready()  # the visitor has joined
        await output.publish(self._room.local_participant)

    def _hear(self, call: LiveCall, audio: bytes) -> None:
        if self._output:
            call.listener.note_playback(self._output.played_during(audio))
        call.listener.hear(audio)
        if call.recording:
            call.recording.hear_visitor(audio)

    def _take_requests(self, call: LiveCall) -> None:
        def on_sound_allowed(_: rtc.RpcInvocationData) -> str:
            call.agent.greet_again()
            return ""

        def on_typing(_: rtc.RpcInvocationData) -> str:
            call.agent.silence.note_visitor()
            return ""

        def on_talk_button(request: rtc.RpcInvocationData) -> str:
            try:
                button = _TalkButton.model_validate_json(request.payload)
            except ValidationError:
                raise rtc.RpcError(400, 'expected {"down": true} or {"down": false}') from None
            call.listener.note_button(is_down=button.down)
            if call.recording:
                call.recording.note_button(is_down=button.down)
            return ""

        def on_picture(reader: rtc.ByteStreamReader, _sender: str) -> None:
            reading = call.input.add_picture(lambda: _read(reader), _id_in(reader.info))
            reading.add_done_callback(lambda _: reader.close())

        agent = self._room.local_participant
        agent.register_rpc_method(topics.GREET_METHOD, on_sound_allowed)
        agent.register_rpc_method(topics.TYPING_METHOD, on_typing)
        agent.register_rpc_method(topics.TALK_METHOD, on_talk_button)
        self._room.register_byte_stream_handler(topics.PICTURE, on_picture)


def _hear_avatar(call: LiveCall, audio: bytes) -> None:
    call.listener.note_playback(audio)
    if call.recording:
        call.recording.recorder.voice.hear(audio)


def _id_in(stream: rtc.TextStreamInfo | rtc.ByteStreamInfo | None) -> str:
    given = (stream.attributes or {}).get(topics.ID_ATTRIBUTE, "") if stream else ""
    return given if re.fullmatch(MESSAGE_ID, given) else ""


async def _read(reader: rtc.ByteStreamReader) -> bytes:
    data = bytearray()
    try:
        async for chunk in reader:
            data += chunk
            if max(len(data), reader.info.size or 0) > MAX_PICTURE_BYTES:
                raise too_large()
    except rtc.StreamError as error:
        raise RefusedError("bad_image", str(error)) from None
    return bytes(data)
