"""`/connect`: opens a new room with an agent in it."""

import re
import secrets

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from agent.storage import CallUpdate, fence_after, or_default

from ..context import NamedProject, Running, Visit, read_visit, takes

router = APIRouter(tags=["visitors"])


class Admission(BaseModel):
    url: str
    token: str
    room: str
    session: str
    server_url: str = Field(description="`url`, as LiveKit's `TokenSource.endpoint` reads it.")
    participant_token: str = Field(description="`token`, likewise.")


@router.post("/api/run/{project_id}/connect", openapi_extra=takes(Visit))
async def connect(request: Request, project: NamedProject, context: Running) -> Admission:
    """Opens a room with an agent in it, and gives the visitor's token."""
    body, livekit = await read_visit(request, project, context, Visit), context.rooms()
    ticket = await context.chat.resume(project, body.session)
    await context.chat.check_budget(project)
    preferred = re.findall(r"(?:^|,) *([a-z]+)", request.headers.get("accept-language", "").lower())
    ticket.visitor = f"visitor-{secrets.token_hex(4)}"
    ticket.language = next((each for each in preferred if each in project.languages), None)
    ticket.operator = context.access.may_inspect(request)
    records, conversations = context.store.records, context.store.conversations
    ticket.fence = fence_after(0, records.clock())
    if not ticket.is_new_session:
        ticket.fence = await conversations.next_fence(ticket.session)
        ticket.is_waiting_for_person = await records.was_handed_over(ticket.session)
    room, token = await livekit.open_room(ticket)
    context.store.note(CallUpdate(call=room, ticket=ticket))  # in case the agent dies first
    await or_default(context.store.append(project.id, ticket.session, []), True)
    url = context.signalling_url(request)
    return Admission(
        url=url,
        token=token,
        room=room,
        session=ticket.session,
        server_url=url,
        participant_token=token,
    )
