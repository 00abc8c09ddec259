"""Runs a call in its room: the start, the heartbeat, the web server's commands, and the end."""

import asyncio
import logging
from contextlib import suppress

from livekit import rtc
from livekit.agents import AgentSession, CloseEvent, CloseReason, JobContext, room_io

from model_layer.tasks import TaskSet

from ..config import setting
from ..rooms import JOIN_SECONDS, AgentCommand, topics
from ..storage.store import CallLog
from ..text import phrases
from .avatar import start_avatar
from .inspector import refuse_drill
from .page_updates import PageUpdates
from .session import AUDIO_INPUT, follow_playback
from .visitor_input import VisitorInput
from .voice_agent import VoiceAgent

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 0.7  # for a goodbye to reach the visitor before the room closes
_ROOM_IS_GONE = (rtc.DisconnectReason.ROOM_DELETED, rtc.DisconnectReason.ROOM_CLOSED)


class CallLifecycle:
    """If the job stops without ending the call, the room stays open for another agent."""

    def __init__(
        self,
        job: JobContext,
        session: AgentSession[None],
        agent: VoiceAgent,
        page: PageUpdates,
        call_log: CallLog,
    ) -> None:
        self.tasks = TaskSet()
        """Background work that stops when the call does."""
        self._job, self._session, self._agent = job, session, agent
        self._page, self._log = page, call_log
        self._project, self._ticket = agent.conversation.assistant.project, call_log.ticket
        self._has_ended = False

    async def start(self) -> None:
        room, agent, visitor = self._job.room, self._agent, self._ticket.visitor
        room.on("data_received", self._on_command)
        room.on("disconnected", self._on_disconnected)
        self._session.on("close", self._on_session_closed)
        self.tasks.start(self._log.send_heartbeats())
        if not self._ticket.operator:
            room.local_participant.register_rpc_method(topics.DRILL_METHOD, refuse_drill)
        visitor_input = VisitorInput(room, agent)
        if self._project.face.plugin and not await self._start_avatar():
            self._page.send(topics.EVENT, type="no_avatar")
        await self._session.start(
            agent,
            room=room,
            room_options=room_io.RoomOptions(
                participant_identity=visitor,
                audio_input=AUDIO_INPUT,
                text_input=room_io.TextInputOptions(visitor_input.receive_text),
            ),
            record=False,
            session_host=False,  # otherwise any visitor could read the prompt and control the agent
        )
        self.tasks.start(agent.take_turns())
        self.tasks.start(follow_playback(room, visitor, agent.listener.note_playback))
        self.tasks.start(agent.listener.fill_gaps())
        self.tasks.start(self._serve_visitor())

    async def aclose(self) -> None:
        await self.tasks.aclose()

    async def _start_avatar(self) -> bool:
        """If the avatar leaves, the sound stops, so a replacement agent starts no avatar."""
        return not self._ticket.seconds_used and await start_avatar(
            self._project.face,
            self._session,
            self._job.room,
            self.tasks,
            on_loss=lambda: self._job.shutdown("the avatar left"),
        )

    async def _serve_visitor(self) -> None:
        job, ticket, agent = self._job, self._ticket, self._agent
        try:
            await asyncio.wait_for(job.wait_for_participant(identity=ticket.visitor), JOIN_SECONDS)
        except (TimeoutError, RuntimeError):  # a RuntimeError if the room closes first
            self._end("the visitor never came")
            return
        log.info("call %s in %s", "resumed" if ticket.seconds_used else "began", job.room.name)
        self.tasks.start(self._page.run())
        self.tasks.start(self._enforce_length_limit())
        with suppress(RuntimeError):  # the session is closing already
            if self._project.turn_taking == "manual":
                await self._set_attribute(topics.PUSH_TO_TALK_ATTRIBUTE, "true")
            await agent.begin(is_taking_over=bool(ticket.seconds_used))
            await self._set_attribute(topics.READY_ATTRIBUTE, "true")
            language = agent.conversation.language()
            self.tasks.start(agent.speaker.phrase_cache.prepare(language, agent.is_idle))
            if self._project.check_in_after:
                await agent.silence.until_abandoned(self._project.check_in_after)
                await asyncio.sleep(_GOODBYE_SECONDS)
                self._end("the visitor went silent")

    async def _enforce_length_limit(self) -> None:
        if limit := self._project.max_call_length:
            await asyncio.sleep(limit - self._ticket.seconds_used)
            with suppress(RuntimeError):
                await self._session.interrupt(force=True)
                await self._agent.say_phrase(phrases.TIME_UP)
            await asyncio.sleep(_GOODBYE_SECONDS)
            self._end("it reached max-call-length")

    def _end(self, ending: str) -> None:
        if not self._has_ended:
            self._has_ended = True
            log.info("call ended in %s: %s", self._job.room.name, ending)
            self._log.end(ending)
            if self._job.room.isconnected():
                self._job.delete_room()
            self._job.shutdown(ending)

    async def _set_attribute(self, name: str, value: str) -> None:
        if self._job.room.isconnected():
            await self._job.room.local_participant.set_attributes({name: value})

    def _on_command(self, packet: rtc.DataPacket) -> None:
        secret = setting("LIVEKIT_API_SECRET")
        match AgentCommand.verified(packet.data, secret, self._job.room.name):
            case AgentCommand(kind="echo", text=text):
                self.tasks.start(self._set_attribute(topics.ECHO_ATTRIBUTE, text))
            case AgentCommand(kind="speak", text=text):
                with suppress(RuntimeError):
                    self._session.say(text)

    def _on_session_closed(self, event: CloseEvent) -> None:
        if event.reason == CloseReason.PARTICIPANT_DISCONNECTED:
            self._end("the visitor hung up")
        self._job.shutdown("the session closed")

    def _on_disconnected(self, reason: rtc.DisconnectReason.ValueType) -> None:
        if reason in _ROOM_IS_GONE:
            self._end("the room closed")
