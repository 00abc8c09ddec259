"""Watches each call's heartbeat, and sends a new agent when one has died.

A worker reports a job that died, and removes its agent from the room. That call is looked into at
once, and needs no liveness check. A dead worker or a frozen job is found by its silence.

Every web server watches every call. The store lets only one of them replace an agent.
LiveKit Cloud limits a project's API requests, so every loop here that asks LiveKit is paced.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

from agent import logs
from agent.config import Config, Ticket
from agent.errors import RefusedError
from agent.rooms import LiveKit, topics
from agent.rooms.presence import Presence
from agent.rooms.server_api import JOIN_SECONDS, ONE_LOOK, STEADY_LOOKS
from agent.storage import LocalStore
from agent.storage.database import StoreError
from agent.storage.records import LiveCall
from agent.storage.schema import AGENTS_DIED, BOTH_GONE, NO_WORKER, CallUpdate
from agent.storage.store import HEARTBEAT_SECONDS
from model_layer.tasks import TaskSet

from .phone.announcements import Announcements
from .phone.sip import watch_callers

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_UNJOINED_SECONDS = 2.0  # between looks for visitors who have not come yet
_OVERDUE_SECONDS = 1.5 * HEARTBEAT_SECONDS
_SETTLING_SECONDS = 2.0  # the wait before the same call is checked again
_LONGEST_SETTLING_SECONDS = 10.0  # it grows while the checks find nothing to do
_STARTING_SECONDS = 8.0  # an agent answers no liveness check until it has loaded its tools
_REPLACING_SECONDS = 10.0  # a dispatch, and the new agent's start
_REJOINING_SECONDS = 15.0  # after LiveKit restarts, the visitor may be slow to return
_UNEXPLAINED_SECONDS = 2.0  # a telephone is asked to wait only if its silence gets longer
_TELLING_SECONDS = 0.5  # for a packet to reach the visitor before the room closes
_DISPATCHES = 2 * [STEADY_LOOKS] + 8 * [ONE_LOOK]
"""Each takes up to 6 s. In all, that is longer than a worker's restart on a busy machine.

A visitor whom no worker has served yet waits only for the first, as at `/connect`.
"""
_LOST = b'{"type": "lost"}'
_MOST_TAKEOVERS = 3
_STEADY_SECONDS = 60  # an agent that lives this long, or finishes a turn, restarts that count


async def watch_calls(store: LocalStore, livekit: LiveKit, config: Callable[[], Config]) -> None:
    async with aclosing(TaskSet()) as tasks:
        watcher = _Watcher(store, livekit, config, tasks)
        await asyncio.gather(
            watcher.watch_joined(),
            watcher.watch_unjoined(),
            watcher.announcements.keep_ready(),
            watch_callers(store, livekit, config),
        )


class _Watcher:
    def __init__(
        self, store: LocalStore, livekit: LiveKit, config: Callable[[], Config], tasks: TaskSet
    ) -> None:
        self._store, self._livekit, self._config, self._tasks = store, livekit, config, tasks
        self.announcements = Announcements(store, livekit, config, tasks)
        self._checking: set[tuple[str, int, bool]] = set()
        """A new agent, or the report of a death, does not wait for the call's earlier check."""
        self._idle_checks: dict[str, tuple[int, float]] = {}
        """For each call, how many checks in a row found nothing to do, and when that lapses."""

    async def watch_joined(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            for call in filter(_was_joined, await self._silent_calls()):
                self._start_check(call)

    async def watch_unjoined(self) -> None:
        """One request covers all such calls, since most are page views that nobody will join."""
        records = self._store.records
        while True:
            await asyncio.sleep(_UNJOINED_SECONDS)
            calls = [call for call in await self._silent_calls() if not _was_joined(call)]
            try:
                occupied = await self._livekit.occupied([call.room for call in calls])
                for call in calls:
                    if call.room in occupied:
                        self._start_check(call)
                    elif records.clock() - call.began > JOIN_SECONDS + _REJOINING_SECONDS:
                        await records.discard(call.room)
            except (RefusedError, StoreError) as error:
                log.debug("cannot look for late visitors: %s", error)
            except Exception:
                log.exception("cannot look for late visitors")

    async def _silent_calls(self) -> list[LiveCall]:
        try:
            return await self._store.records.silent_calls(_OVERDUE_SECONDS)
        except Exception as error:
            log.error("cannot watch the calls: %r", error)
            await asyncio.sleep(_OVERDUE_SECONDS)
            return []

    def _start_check(self, call: LiveCall) -> None:
        if (case := (call.room, call.ticket.fence, call.is_reported_dead)) not in self._checking:
            self._checking.add(case)
            task = self._tasks.start(self._check(call))
            task.add_done_callback(lambda _: self._checking.remove(case))

    async def _check(self, call: LiveCall) -> None:
        logs.label_this_task(call=call.room)
        project = self._config().projects.get(call.ticket.project)
        limit = project.max_call_length if project else None
        needs_nothing = False
        try:
            takeover = _Takeover(self._store, self._livekit, self.announcements, call, limit)
            needs_nothing = await takeover.run()
        except (RefusedError, StoreError) as error:
            log.debug("cannot look into %s: %s", call.room, error)
        except Exception:
            log.exception("could not rescue the call in %s", call.room)
        await asyncio.sleep(self._longer_pause(call.room) if needs_nothing else _SETTLING_SECONDS)

    def _longer_pause(self, call: str) -> float:
        now = asyncio.get_running_loop().time()
        self._idle_checks = {key: x for key, x in self._idle_checks.items() if x[1] > now}
        count = self._idle_checks.get(call, (0, 0))[0] + 1
        self._idle_checks[call] = count, now + 2 * _LONGEST_SETTLING_SECONDS
        return min(count * _SETTLING_SECONDS, _LONGEST_SETTLING_SECONDS)


def _was_joined(call: LiveCall) -> bool:
    """Another client's call is recorded only once its visitor is there."""
    return call.has_started or call.has_turns or bool(call.ticket.room)


class _Takeover:
    def __init__(
        self,
        store: LocalStore,
        livekit: LiveKit,
        announcements: Announcements,
        call: LiveCall,
        max_call_length: float | None,
    ) -> None:
        self._store, self._livekit, self._call = store, livekit, call
        self._announcements = announcements
        self._room, self._max_call_length = call.ticket.room or call.room, max_call_length
        self._had_person = call.handover == "joined"

    async def run(self) -> bool:
        """Replaces a dead agent, or ends the call. Returns True if someone still serves it."""
        call, ticket = self._call, self._call.ticket
        is_first_agent = not (call.has_beaten or ticket.takeovers)
        is_unserved = is_first_agent and ticket.is_in_token and not call.is_reported_dead
        if is_unserved:  # its agent was sent only when the visitor joined
            await asyncio.sleep(_STARTING_SECONDS)
        is_unserved |= ticket.phone == "sip" and not call.has_started  # it is still ringing
        present = await self._presence()
        if present.agents and is_first_agent and self._age < _STARTING_SECONDS:
            return False
        if present.agents and await self._livekit.is_agent_alive(self._room, present):
            return True  # an outage or a full disk also stops heartbeats
        if not present.has_visitor:
            await self._note_if_person_left(present)
            silence = self._store.records.clock() - call.seen
            if _was_joined(call) and silence >= _REJOINING_SECONDS:
                await self._end(BOTH_GONE, present)
        elif call.has_moved:
            await self._end("the conversation went on in another call", present)
        elif ending := await self._replace(
            present, _DISPATCHES[:1] if is_unserved else _DISPATCHES
        ):
            if (present := await self._presence()).has_operator:
                return True  # the call goes on for as long as a person has it
            await self._note_if_person_left(present)
            if await self._claim(self._call.ticket.takeovers):
                log.error("ending the call in %s: %s", self._room, ending)
                await self._end(ending, present, is_lost=True)
        return False

    async def _replace(
        self, present: Presence, dispatches: Sequence[Sequence[float]]
    ) -> str | None:
        """Sends another agent. If the call cannot have one, returns why."""
        if (earlier := self._takeovers_in_a_row()) >= _MOST_TAKEOVERS:
            return AGENTS_DIED
        for attempt, looks in enumerate(dispatches):
            await self._note_if_person_left(present)
            if self._is_too_long() and not present.has_operator:
                break
            if not await self._claim(earlier + 1):
                return None
            if not attempt:
                log.warning("the agent in %s is gone; sending another", self._room)
            is_prompt = self._call.is_reported_dead and not attempt
            if await self._send_agent(present, looks, _UNEXPLAINED_SECONDS if is_prompt else 0):
                return None
            present = await self._presence()
            if not present.has_visitor:  # another agent would have nobody to serve
                return None
        return NO_WORKER

    async def _send_agent(
        self, present: Presence, looks: Sequence[float], quiet_seconds: float
    ) -> bool:
        """Returns whether it came. A telephone is asked to wait once `quiet_seconds` have gone."""
        ticket = await self._next_ticket()
        has_come = partial(self._store.records.has_agent_come, self._call.room, ticket.fence)

        async def ask_to_wait() -> None:
            if quiet_seconds:  # a new agent would not speak until the phrase is over
                await asyncio.sleep(quiet_seconds)
                if await has_come():
                    return
            self._announcements.ask_to_wait(self._room, ticket)

        async with aclosing(TaskSet()) as tasks:
            if ticket.phone and self._call.has_started and not present.has_operator:
                tasks.start(ask_to_wait())
            return await self._livekit.replace_agent(self._room, ticket, present, looks, has_come)

    async def _note_if_person_left(self, present: Presence) -> None:
        """No agent saw them go."""
        call = self._call
        if call.handover == "joined" and not present.has_operator:
            update = CallUpdate(call=call.room, ticket=call.ticket, handover="returned")
            await self._store.note(update)  # the store takes any update for a heartbeat
            self._call = replace(call, handover="returned", seen=self._store.records.clock())

    def _takeovers_in_a_row(self) -> int:
        call = self._call
        sent = call.ticket.fence / 1000  # a fencing number follows the clock, in milliseconds
        was_steady = call.answered > sent or call.seen - sent >= _STEADY_SECONDS
        return 0 if was_steady else call.ticket.takeovers

    @property
    def _age(self) -> float:
        return self._store.records.clock() - self._call.began

    def _is_too_long(self) -> bool:
        limit = self._max_call_length
        return bool(limit and self._call.has_started and self._age >= limit)

    async def _claim(self, takeovers: int) -> bool:
        """Whether this server may act on the call. Earlier agents then lose their records."""
        ticket = self._call.ticket.model_copy(update={"takeovers": takeovers})
        call = replace(self._call, ticket=ticket)
        if fence := await self._store.records.claim_takeover(call, _REPLACING_SECONDS):
            self._call = replace(call, ticket=ticket.model_copy(update={"fence": fence}))
        return bool(fence)

    async def _next_ticket(self) -> Ticket:
        call, ticket = self._call, self._call.ticket
        # A record may hold no context, so it is read from the conversation.
        context = await self._store.context(ticket.project, ticket.session)
        progress = {
            "context": context or ticket.context,
            "seconds_used": self._age if call.has_started else 0,  # a late joiner's begins now
            "is_waiting_for_person": call.handover == "waiting"
            or (ticket.is_waiting_for_person and not call.has_started),
            "had_person": self._had_person,
            "is_new_session": False,
            "is_in_token": False,
        }
        return ticket.model_copy(update=progress)

    async def _end(self, ending: str, present: Presence, *, is_lost: bool = False) -> None:
        """`is_lost` tells the visitor that no agent will come."""
        call, ticket = self._call, self._call.ticket
        update = CallUpdate(call=call.room, ticket=ticket, ending=ending, is_complete=True)
        update.has_started = (
            bool(ticket.phone) and not call.has_started
        )  # a missed call is reported
        if not await self._store.note(update):
            return
        if is_lost and ticket.phone == "sip":
            await self._announcements.see_off(self._room, ticket)
        elif is_lost:
            with suppress(RefusedError):  # the room has just closed
                await self._livekit.send(self._room, [ticket.visitor], topics.EVENT, _LOST)
            await asyncio.sleep(_TELLING_SECONDS)
        # Another client's room may hold other people, or be in use for another call by now.
        if not ticket.room or (is_lost and not present.has_other_people):
            await self._livekit.close_room(self._room)

    async def _presence(self) -> Presence:
        return await self._livekit.presence(self._room, self._call.ticket)
