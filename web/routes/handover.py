"""The routes by which a person takes a live call over, hands it back, or speaks in it."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from agent.config import Ticket
from agent.conversation import checked_text
from agent.errors import RefusedError
from agent.rooms import AgentCommand
from agent.rooms.commands import MAX_SPOKEN_CHARACTERS
from agent.storage.staff import OPERATOR

from ..context import Running, read_body, takes
from ..staff import MayTakeOver, SignedIn

router = APIRouter(tags=["operator"])


class Speak(BaseModel):
    text: str


@router.post("/api/calls/{call}/join")
async def join(
    call: str, request: Request, person: MayTakeOver, context: Running
) -> dict[str, Any]:
    """A token for the call's room. The agent is quiet while its holder is in the room."""
    room, ticket = await _live_room(call, person)
    await person.audit("take-over", call)
    history = await context.store.history(ticket.project, ticket.session) or []
    said = [each for each in history if each.role in ("user", "assistant") and each.text]
    return {
        "url": context.signalling_url(request),
        "token": context.rooms().operator_token(room, person.member.name),
        "visitor_identity": ticket.visitor,
        "transcript": [{"role": each.role, "text": each.text} for each in said],
    }


@router.get("/api/calls/{call}/staff")
async def staff(call: str, person: MayTakeOver, context: Running) -> dict[str, Any]:
    """Who has taken the call over. A name is null if its token has been revoked since."""
    (room, ticket), rooms = await _live_room(call, person), context.rooms()
    members = [OPERATOR, *await context.store.records.staff.members()]
    names = {rooms.alias(room, member.name): member.name for member in members}
    present = (await rooms.presence(room, ticket)).operators
    return {"staff": [{"identity": who, "name": names.get(x)} for who, x in present.items()]}


@router.post("/api/calls/{call}/hand-back")
async def hand_back(call: str, person: MayTakeOver, context: Running) -> dict[str, str]:
    """Removes every operator from the room, so that the agent carries on."""
    room, _ = await _live_room(call, person)
    await person.audit("hand-back", call)
    await context.rooms().remove_operators(room)
    return {"status": "sent"}


@router.post("/api/calls/{call}/speak", openapi_extra=takes(Speak))
async def speak(
    call: str, request: Request, person: MayTakeOver, context: Running
) -> dict[str, str]:
    text = checked_text((await read_body(request, Speak)).text, MAX_SPOKEN_CHARACTERS)
    ticket = await person.ticket_of(call)
    present = await context.rooms().presence(room := ticket.room or call, ticket)
    if not present.agents:
        raise RefusedError("unknown_call", "no agent is in such a room")
    await person.audit("speak", call)
    await context.rooms().tell(room, present.agents, AgentCommand(kind="speak", text=text))
    if not await context.rooms().is_agent_alive(room, present):  # a dead one stays listed
        raise RefusedError("agent_unavailable", "the agent did not reply, and may not have said it")
    return {"status": "sent"}


async def _live_room(call: str, person: SignedIn) -> tuple[str, Ticket]:
    ticket, found = await person.ticket_of(call), await person.reports.call(call)
    if not (found and found["live"]):
        raise RefusedError("unknown_call", "there is no such live call")
    return ticket.room or call, ticket
