"""Watches each call's heartbeat, and sends a new agent when one has died."""

import asyncio
import logging
import secrets

from agent import logs
from agent.errors import RefusedError
from agent.rooms import JOIN_SECONDS, AgentCommand, LiveKit, topics
from agent.storage import HEARTBEAT_SECONDS, CallUpdate, LiveCall, LocalStore

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_OVERDUE_SECONDS = 2.5 * HEARTBEAT_SECONDS
_ECHO_SECONDS = 2.0
_SETTLING_SECONDS = 3.0  # the wait before the same call is checked again
_STARTING_SECONDS = 5.0  # an agent in the room answers no echo until it has loaded its tools
_BOTH_GONE = "the agent and the visitor were both gone"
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
                await asyncio.sleep(_SETTLING_SECONDS)
                continue
            for call in (call for call in silent if call.room not in takeovers):
                takeovers[call.room] = asyncio.create_task(_take_over(store, livekit, call))
    finally:
        for task in takeovers.values():
            task.cancel()


async def _take_over(store: LocalStore, livekit: LiveKit, call: LiveCall) -> None:
    logs.label_this_task(call=call.room)
    try:
        if ending := await _replace_if_dead(livekit, call, store.records.clock() - call.began):
            await store.note(
                CallUpdate(call=call.room, ticket=call.ticket, ending=ending, is_complete=True)
            )
            if not call.ticket.room:  # a room that we did not open may hold other people
                await livekit.close_room(call.room)
    except RefusedError as error:
        log.debug("cannot look into %s: %s", call.room, error)
    except Exception:
        log.exception("could not rescue the call in %s", call.room)
    await asyncio.sleep(_SETTLING_SECONDS)


async def _replace_if_dead(livekit: LiveKit, call: LiveCall, age: float) -> str | None:
    """Replace the call's agent if it is dead. If the call cannot continue, return the reason."""
    room, ticket = call.ticket.room or call.room, call.ticket
    agents = await livekit.agents(room, ticket)
    if agents and not call.has_beaten and age < _STARTING_SECONDS:
        return None
    if agents and await _is_alive(livekit, room, agents):
        return None
    if not await _is_present(livekit, room, ticket.visitor):
        may_yet_come = age < JOIN_SECONDS and not (call.has_turns or ticket.room)
        return None if may_yet_come else _BOTH_GONE
    log.warning("the agent in %s is gone; sending another", room)
    progress = {"seconds_used": age, "is_waiting_for_person": call.handover == "waiting"}
    for _ in range(_DISPATCHES):
        if await livekit.replace_agent(room, ticket.model_copy(update=progress)):
            return None
        if not await _is_present(livekit, room, ticket.visitor):  # or an agent would be alone
            return _BOTH_GONE
    log.error("ending the call in %s, since no worker takes it over", room)
    return "no worker took over"


async def _is_present(livekit: LiveKit, room: str, identity: str) -> bool:
    return any(each.identity == identity for each in await livekit.participants(room))


async def _is_alive(livekit: LiveKit, room: str, agents: list[str]) -> bool:
    """Whether an agent answers an echo. A full disk or our own downtime also stops heartbeats."""
    nonce = secrets.token_hex(4)
    await livekit.tell(room, agents, AgentCommand(kind="echo", text=nonce))
    await asyncio.sleep(_ECHO_SECONDS)
    present = await livekit.participants(room)
    return any(each.attributes.get(topics.ECHO_ATTRIBUTE) == nonce for each in present)
