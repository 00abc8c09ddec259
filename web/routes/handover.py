"""The routes by which a person takes a live call over, and hands it back."""

from typing import Any

from fastapi import APIRouter, Request

from agent.config import Ticket
from agent.errors import RefusedError

from ..context import OPERATOR_ONLY, Context, Running

router = APIRouter(tags=["operator"], dependencies=OPERATOR_ONLY)


@router.post("/api/calls/{call}/join")
async def join(call: str, request: Request, context: Running) -> dict[str, Any]:
    """A token for the call's room. The agent is quiet while its holder is in the room."""
    room, ticket = await _live_room(call, context)
    history = await context.store.history(ticket.project, ticket.session) or []
    said = [each for each in history if each.role in ("user", "assistant") and each.text]
    return {
        "url": context.signalling_url(request),
        "token": context.rooms().operator_token(room),
        "transcript": [{"role": each.role, "text": each.text} for each in said],
    }


@router.post("/api/calls/{call}/hand-back")
async def hand_back(call: str, context: Running) -> dict[str, str]:
    """Removes every operator from the room, so that the agent carries on."""
    room, _ = await _live_room(call, context)
    await context.rooms().remove_operators(room)
    return {"status": "sent"}


async def _live_room(call: str, context: Context) -> tuple[str, Ticket]:
    ticket, found = await context.store.records.ticket_of(call), await context.reports.call(call)
    if not (ticket and found and found["live"]):
        raise RefusedError("unknown_call", "there is no such live call")
    return ticket.room or call, ticket
