"""`/connect`: opens a new room with an agent in it."""

import secrets

from fastapi import APIRouter, Request
from pydantic import BaseModel

from agent.config import Ticket
from agent.storage import CallUpdate

from ..context import Running, VisitedProject, read_body

router = APIRouter()


class Connect(BaseModel):
    session: str | None = None


@router.post("/api/run/{project_id}/connect")
async def connect(request: Request, project: VisitedProject, context: Running) -> dict[str, str]:
    body, livekit = await read_body(request, Connect), context.rooms()
    session, _ = await context.chat.resume(project, body.session)
    prefers_chinese = request.headers.get("accept-language", "").lower().startswith("zh")
    ticket = Ticket(
        project=project.id,
        session=session,
        visitor=f"visitor-{secrets.token_hex(4)}",
        language="zh" if prefers_chinese else None,
        operator=context.access.may_inspect(request),
    )
    room, token = await livekit.open_room(ticket)
    context.store.note(CallUpdate(call=room, ticket=ticket))  # in case the agent dies first
    await context.store.append(project.id, session, [])
    return {
        "url": context.signalling_url(request),
        "token": token,
        "room": room,
        "session": session,
    }
