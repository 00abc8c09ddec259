"""Opens a telephone call's room, picks an interrupted call up, and records one that failed."""

import secrets
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from agent.config import Project, Ticket
from agent.config.ticket import known_number
from agent.errors import RefusedError
from agent.rooms import AgentCommand, topics
from agent.rooms.server_api import new_room
from agent.rooms.sip import numbers_in
from agent.storage.database import or_default
from agent.storage.schema import AGENTS_DIED, BOTH_GONE, CONNECTION_BROKE, NO_WORKER, CallUpdate

from ..context import Context

VISITOR = "telephone"

BUSY, NO_ANSWER, FAILED = "the number was busy", "nobody answered", "the call could not be placed"
NO_AGENT_FREE, HUNG_UP_EARLY = "no agent was free", "they hung up before the agent spoke"

_MOST_RESCUES = 5
_CUT_OFF = (CONNECTION_BROKE, BOTH_GONE)
_LOST = (NO_WORKER, AGENTS_DIED)


class Leg(BaseModel, frozen=True):
    """One stream of a call. The carrier holds it, sealed, so that any web server can go on."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    call: str
    """The room's name, which is also the record's id."""
    session: str
    far_number: str
    own_number: str
    is_outbound: bool = False
    rescues: int = 0
    is_back_from_transfer: bool = False

    def next(self, **changes: Any) -> Self:
        kept = self.model_dump(exclude={"id", "is_back_from_transfer"})
        return self.model_validate(kept | changes)


class PhoneCalls:
    """A method raises `RefusedError` or `StoreError` if no agent can take the call."""

    def __init__(self, context: Context, project: Project) -> None:
        self._context, self._project, self._store = context, project, context.store

    async def answer(self, caller: str, called: str) -> Leg:
        given = {topics.FAR_NUMBER_ATTRIBUTE: caller, topics.OWN_NUMBER_ATTRIBUTE: called}
        facts = numbers_in(given)
        number = known_number(facts["caller"])
        session = await self._context.chat.issue_session(self._project, facts, number=number)
        call = new_room(self._project.id)
        leg = Leg(
            call=call, session=session, far_number=facts["caller"], own_number=facts["called"]
        )
        try:
            await self.open_room(leg)
        except RefusedError:  # or it would count towards `max-sessions`, and keep the number
            await self._store.conversations.delete(session)
            raise
        return leg

    async def open_room(
        self, leg: Leg, answered_by: Literal["person", "machine"] | None = None
    ) -> Ticket:
        await self._context.chat.check_budget(self._project)
        ticket = await self._ticket(leg)
        ticket.answered_by, ticket.resumes = answered_by, leg.rescues > 0
        ticket.fence = await self._store.conversations.next_fence(leg.session)
        await self._context.rooms().open_room(ticket, leg.call)
        self._store.note(CallUpdate(call=leg.call, ticket=ticket))
        return ticket

    async def pick_up(self, leg: Leg, *, after_transfer: bool = False) -> Leg | None:
        """The next leg of a call whose stream has ended. None if the call is over."""
        record = await self._store.records.progress_of(leg.call)
        ending = record["ending"] if record else CONNECTION_BROKE
        if ending in _LOST:
            raise RefusedError("agent_unavailable", ending)
        if ending and ending not in _CUT_OFF:
            return None
        if not ending and after_transfer:
            await self._context.rooms().check()
            return leg.next(is_back_from_transfer=True)
        if leg.rescues >= _MOST_RESCUES:
            raise RefusedError("agent_unavailable", f"its stream broke {_MOST_RESCUES + 1} times")
        if not ending:
            await self._context.rooms().check()
            return leg.next(rescues=leg.rescues + 1)
        leg = leg.next(rescues=leg.rescues + 1, call=new_room(self._project.id))
        await self.open_room(leg)
        return leg

    async def ending(self, leg: Leg) -> str | None:
        record = await or_default(self._store.records.progress_of(leg.call), None)
        return record["ending"] if record else None

    async def has_ended(self, leg: Leg) -> bool:
        return bool(await self.ending(leg))

    async def was_dropped(self, leg: Leg) -> bool:
        """Whether the call ended through a fault, so that the caller has heard no goodbye."""
        return await self.ending(leg) in (*_LOST, *_CUT_OFF)

    async def end_transfer(self, leg: Leg, outcome: Literal["answered", "hung_up"]) -> None:
        livekit = self._context.rooms()
        present = await livekit.presence(leg.call, await self._ticket(leg))
        if present.agents:
            command = AgentCommand(kind="transfer_ended", text=outcome)
            await livekit.tell(leg.call, present.agents, command)

    async def note_failure(self, leg: Leg, ending: str) -> None:
        """Records a dialled call that no agent has held, so that `call.ended` reports it."""
        record = await or_default(self._store.records.progress_of(leg.call), None)
        if record and record["started"] is not None:
            return
        ticket = await self._store.records.ticket_of(leg.call) or await self._ticket(leg)
        ticket.fence = record["fence"] if record else 0
        self._store.note(
            CallUpdate(
                call=leg.call, ticket=ticket, has_started=True, ending=ending, is_complete=True
            )
        )

    async def _ticket(self, leg: Leg) -> Ticket:
        ticket = await self._context.chat.resume(self._project, leg.session)
        ticket.visitor, ticket.is_outbound = VISITOR, leg.is_outbound
        ticket.phone = "bridge" if self._project.phone.twilio else "sip"
        return ticket
