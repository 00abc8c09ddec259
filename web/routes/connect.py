"""`/connect`: a fresh room with an agent in it."""

import secrets

from fastapi import APIRouter, Request
from pydantic import BaseModel

from agent.errors import RefusedError
from agent.rooms import Ticket

from ..context import NamedProject, Running, read_body

router = APIRouter()


class Connect(BaseModel):
    session: str | None = None


@router.post("/api/run/{project_id}/connect")
async def connect(request: Request, project: NamedProject, context: Running) -> dict[str, str]:
    body = await read_body(request, Connect)
    if context.livekit is None:
        raise RefusedError(
            "livekit_unavailable",
            "there is no LiveKit server (LIVEKIT_URL); typed chat still works",
        )
    session, _ = await context.chat.resume(project, body.session)
    prefers_chinese = request.headers.get("accept-language", "").lower().startswith("zh")
    ticket = Ticket(
        project=project.id,
        session=session,
        visitor=f"visitor-{secrets.token_hex(4)}",
        language="zh" if prefers_chinese else None,
    )
    room, token = await context.livekit.open_room(ticket)
    await context.conversations.append(project.id, session, [])
    return {"url": context.livekit.url, "token": token, "room": room, "session": session}
