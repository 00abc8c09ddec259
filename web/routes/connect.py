"""`/connect`: gives a visitor the token for a new call."""

import re
import secrets
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from agent.config import Ticket
from agent.storage.database import or_default
from agent.storage.leases import fence_after
from agent.storage.schema import CallUpdate
from agent.storage.store import WriteResult

from ..context import Context, NamedProject, Running, Visit, check_default_budget, read_visit, takes

router = APIRouter(tags=["visitors"])


class CallRequest(Visit):
    resume: bool = Field(False, description="After a reload: the call keeps its `call.state`.")
    told_of_recording: bool = Field(
        False, description="The client has told the visitor that the call is recorded."
    )
    _has_our_fields: bool = False

    def model_post_init(self, _: Any, /) -> None:
        self._has_our_fields = bool(self.model_fields_set)

    def is_from_token_source(self, request: Request) -> bool:
        """LiveKit's `TokenSource` sends `{}`, or fields of its own such as `room_name`."""
        length = request.headers.get("content-length", "0")
        has_body = length != "0" or "transfer-encoding" in request.headers
        return has_body and not self._has_our_fields


class Admission(BaseModel):
    url: str
    token: str
    room: str
    session: str = Field(description="Empty if it could not be stored, as on a full disk.")
    server_url: str = Field(description="`url`, as LiveKit's `TokenSource.endpoint` reads it.")
    participant_token: str = Field(description="`token`, likewise.")


@router.post("/api/run/{project_id}/connect", openapi_extra=takes(CallRequest))
async def connect(request: Request, project: NamedProject, context: Running) -> Admission:
    """Opens a room with an agent in it, and gives the visitor's token.

    LiveKit's `TokenSource` asks on every page view, so its room opens only when the token is used.
    """
    body, livekit = await read_visit(request, project, context, CallRequest), context.rooms()
    ticket = await context.chat.resume(project, body.session)
    await context.chat.check_budget(project)
    await check_default_budget(request, project, context)
    preferred = re.findall(r"(?:^|,) *([a-z]+)", request.headers.get("accept-language", "").lower())
    ticket.visitor = f"visitor-{secrets.token_hex(4)}"
    ticket.language = next((each for each in preferred if each in project.languages), None)
    ticket.operator = context.access.may_inspect(request)
    ticket.has_details = project.say_details or context.access.is_operator(request)
    ticket.timezone, ticket.resumes = body.timezone, body.resume
    ticket.knows_of_recording = body.told_of_recording
    records, conversations = context.store.records, context.store.conversations
    ticket.fence = fence_after(0, records.clock())
    if not ticket.is_new_session:
        ticket.fence = await conversations.next_fence(ticket.session)
        ticket.is_waiting_for_person = await _was_cut_off_from_person(ticket, context)
    is_new_session = ticket.is_new_session
    if body.is_from_token_source(request):
        ticket.is_in_token, ticket.is_new_session = True, False  # `/say` may use the session first
        room, token = livekit.room_on_join(ticket)
    else:
        room, token = await livekit.open_room(ticket)
    context.store.note(CallUpdate(call=room, ticket=ticket))  # in case no agent serves the visitor
    stored = await or_default(context.store.append(project.id, ticket.session, []), None)
    url = context.signalling_url(request)
    return Admission(
        url=url,
        token=token,
        room=room,
        session="" if is_new_session and stored is WriteResult.FAILED else ticket.session,
        server_url=url,
        participant_token=token,
    )


async def _was_cut_off_from_person(ticket: Ticket, context: Context) -> bool:
    """Whether the visitor was with a person just now, or waiting for one, as before a reload."""
    if not (call := await context.store.records.last_handover(ticket.session)):
        return False
    if call["handover"] == "joined" and not call["ending"]:  # a dead agent sees nobody leave
        return (await context.rooms().presence(call["id"], ticket)).has_operator
    return call["handover"] in ("waiting", "joined")
