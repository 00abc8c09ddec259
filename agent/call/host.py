"""The course of a call: the welcome, the heartbeat, the web server's orders, and the end."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from livekit import rtc
from livekit.agents import CloseEvent, CloseReason, JobContext, utils

from .. import phrases, topics
from ..config import Project
from ..config.environment import setting
from ..listening.silence import SilenceWatch
from ..orders import Order
from ..rooms import JOIN_SECONDS
from ..speech.phrasebook import Phrasebook
from ..storage.call_log import CallLog
from .announcer import Announcer
from .persona import Persona

log = logging.getLogger(__name__)

_LAST_WORD_SECONDS = 0.7  # for a goodbye to reach the visitor before the room closes
_ROOM_IS_GONE = (rtc.DisconnectReason.ROOM_DELETED, rtc.DisconnectReason.ROOM_CLOSED)


class Host:
    """An agent that stops without an ending leaves the room open, for another to take over."""

    def __init__(self, job: JobContext, project: Project, persona: Persona, calls: CallLog) -> None:
        self._job, self._project, self._persona, self._log = job, project, persona, calls
        self._ending: str | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        job.room.on("data_received", self._obey)
        job.room.on("disconnected", self._on_disconnected)
        self.spawn(calls.beat())

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._collect)

    async def welcome(
        self, announcer: Announcer, phrasebook: Phrasebook, silence: SilenceWatch
    ) -> None:
        job, ticket = self._job, self._log.ticket
        try:
            await asyncio.wait_for(job.wait_for_participant(identity=ticket.visitor), JOIN_SECONDS)
        except (TimeoutError, RuntimeError):  # the latter if the room closes first
            self._end("the visitor never came")
            return
        log.info("call %s in %s", "resumed" if ticket.seconds_used else "began", job.room.name)
        self.spawn(announcer.run())
        self.spawn(self._keep_time())
        with suppress(RuntimeError):  # the session is closing already
            if self._project.turn_taking == "manual":
                await self._show({topics.PUSH_TO_TALK_ATTRIBUTE: "true"})
            await self._persona.open(is_taking_over=bool(ticket.seconds_used))
            await self._show({topics.READY_ATTRIBUTE: "true"})
            self.spawn(phrasebook.prepare(self._persona.language))
            if self._project.check_in_after:
                await silence.until_abandoned(self._project.check_in_after)
                await asyncio.sleep(_LAST_WORD_SECONDS)
                self._end("the visitor went silent")

    def on_session_closed(self, event: CloseEvent) -> None:
        if event.reason == CloseReason.PARTICIPANT_DISCONNECTED:
            self._end("the visitor hung up")
        self._job.shutdown("the session closed")

    async def aclose(self) -> None:
        await utils.aio.cancel_and_wait(*self._tasks)

    def _end(self, ending: str) -> None:
        if not self._ending:
            self._ending = ending
            log.info("call ended in %s: %s", self._job.room.name, ending)
            self._log.end(ending)
            if self._job.room.isconnected():
                self._job.delete_room()
            self._job.shutdown(ending)

    async def _keep_time(self) -> None:
        if limit := self._project.max_call_length:
            await asyncio.sleep(limit - self._log.ticket.seconds_used)
            with suppress(RuntimeError):
                await self._persona.session.interrupt(force=True)
                await self._persona.remark(phrases.TIME_UP)
            await asyncio.sleep(_LAST_WORD_SECONDS)
            self._end("it reached max-call-length")

    def _obey(self, packet: rtc.DataPacket) -> None:
        secret = setting("LIVEKIT_API_SECRET")
        match Order.verified(packet.data, secret, self._job.room.name):
            case Order(kind="echo", text=text):
                self.spawn(self._show({topics.ECHO_ATTRIBUTE: text}))
            case Order(kind="speak", text=text):
                with suppress(RuntimeError):
                    self._persona.session.say(text)

    async def _show(self, attributes: dict[str, str]) -> None:
        if self._job.room.isconnected():
            await self._job.room.local_participant.set_attributes(attributes)

    def _on_disconnected(self, reason: rtc.DisconnectReason.ValueType) -> None:
        if reason in _ROOM_IS_GONE:
            self._end("the room closed")

    def _collect(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("part of the call failed", exc_info=error)
