"""Watches each call's heartbeat, and sends a new agent when one has died.

Every web server watches every call. The store lets only one of them replace an agent.
"""

import asyncio
import logging
import secrets
from dataclasses import replace

from agent import logs
from agent.errors import RefusedError
from agent.rooms import JOIN_SECONDS, AgentCommand, LiveKit, topics
from agent.storage import (
    BOTH_GONE,
    HEARTBEAT_SECONDS,
    NO_WORKER,
    CallUpdate,
    LiveCall,
    LocalStore,
    StoreError,
)

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_OVERDUE_SECONDS = 1.5 * HEARTBEAT_SECONDS
_ECHOES, _ECHO_SECONDS = 3, 0.5
_SETTLING_SECONDS = 1.0  # the wait before the same call is checked again
_STARTING_SECONDS = 8.0  # an agent in the room answers no echo until it has loaded its tools
_REPLACING_SECONDS = 10.0  # a dispatch, and the new agent's start
_REJOINING_SECONDS = 15.0  # after LiveKit restarts, the visitor may be slow to return
_DISPATCHES = 10  # each takes up to 6 s; in all, longer than a worker's restart on a busy machine


async def watch_calls(store: LocalStore, livekit: LiveKit) -> None:
    takeovers: dict[str, asyncio.Task[None]] = {}
    try:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            takeovers = {room: task for room, task in takeovers.items() if not task.done()}
            try:
                silent = await store.records.silent_calls(_OVERDUE_SECONDS)
            except Exception as error:
                log.error("cannot watch the calls: %r", error)
                await asyncio.sleep(_OVERDUE_SECONDS)
                continue
            for call in (call for call in silent if call.room not in takeovers):
                takeovers[call.room] = asyncio.create_task(_Takeover(store, livekit, call).run())
    finally:
        for task in takeovers.values():
            task.cancel()


class _Takeover:
    def __init__(self, store: LocalStore, livekit: LiveKit, call: LiveCall) -> None:
        self._store, self._livekit, self._call = store, livekit, call
        self._room = call.ticket.room or call.room

    async def run(self) -> None:
        logs.label_this_task(call=self._call.room)
        try:
            if ending := await self._replace_if_dead():
                await self._end(ending)
        except (RefusedError, StoreError) as error:
            log.debug("cannot look into %s: %s", self._room, error)
        except Exception:
            log.exception("could not rescue the call in %s", self._room)
        await asyncio.sleep(_SETTLING_SECONDS)

    async def _replace_if_dead(self) -> str | None:
        """Replace the call's agent if it is dead. If the call cannot go on, return why."""
        call, age = self._call, self._store.records.clock() - self._call.began
        agents = await self._livekit.agents(self._room, call.ticket)
        if agents and not call.has_beaten and age < _STARTING_SECONDS:
            return None
        if agents and await self._is_alive(agents):
            return None
        if not await self._has_visitor():
            if call.has_started or call.has_turns or call.ticket.room:
                silence = self._store.records.clock() - call.seen
                return None if silence < _REJOINING_SECONDS else BOTH_GONE
            return None if age < JOIN_SECONDS else "the visitor never came"
        if call.has_moved:
            return "the conversation went on in another call"
        progress = {
            "seconds_used": age if call.has_started else 0,  # a late joiner's call begins now
            "is_waiting_for_person": call.handover == "waiting",
            "is_new_session": False,
        }
        for attempt in range(_DISPATCHES):
            if not await self._claim():
                return None
            if not attempt:
                log.warning("the agent in %s is gone; sending another", self._room)
            ticket = self._call.ticket.model_copy(update=progress)
            if await self._livekit.replace_agent(self._room, ticket):
                return None
            if not await self._has_visitor():  # or an agent would be alone
                return None
        log.error("ending the call in %s, since no worker takes it over", self._room)
        return NO_WORKER

    async def _claim(self) -> bool:
        """Whether this server may send the next agent. Earlier agents then lose their records."""
        if fence := await self._store.records.claim_takeover(self._call, _REPLACING_SECONDS):
            ticket = self._call.ticket.model_copy(update={"fence": fence})
            self._call = replace(self._call, ticket=ticket)
        return bool(fence)

    async def _end(self, ending: str) -> None:
        ticket = self._call.ticket
        update = CallUpdate(call=self._call.room, ticket=ticket, ending=ending, is_complete=True)
        if await self._store.note(update) and not ticket.room:  # another's room may hold others
            await self._livekit.close_room(self._room)

    async def _has_visitor(self) -> bool:
        present = await self._livekit.participants(self._room)
        return any(each.identity == self._call.ticket.visitor for each in present)

    async def _is_alive(self, agents: list[str]) -> bool:
        """Whether an agent answers an echo. A full disk or an outage also stops heartbeats.

        Any new answer counts, since another server may be asking at the same time.
        """
        earlier = await self._echoes()
        for _ in range(_ECHOES):
            echo = AgentCommand(kind="echo", text=secrets.token_hex(4))
            await self._livekit.tell(self._room, agents, echo)
            await asyncio.sleep(_ECHO_SECONDS)
            if await self._echoes() - earlier:
                return True
        return False

    async def _echoes(self) -> set[str]:
        present = await self._livekit.participants(self._room)
        return {echo for each in present if (echo := each.attributes.get(topics.ECHO_ATTRIBUTE))}
