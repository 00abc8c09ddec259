"""`/connect`: opens a new room with an agent in it."""

import secrets

from fastapi import APIRouter, Request

from agent.storage import CallUpdate

from ..context import NamedProject, Running, Visit, read_visit

router = APIRouter()


@router.post("/api/run/{project_id}/connect")
async def connect(request: Request, project: NamedProject, context: Running) -> dict[str, str]:
    body, livekit = await read_visit(request, project, context, Visit), context.rooms()
    ticket, _ = await context.chat.resume(project, body.session)
    await context.chat.check_budget(project)
    prefers_chinese = request.headers.get("accept-language", "").lower().startswith("zh")
    ticket.visitor = f"visitor-{secrets.token_hex(4)}"
    ticket.language = "zh" if prefers_chinese else None
    ticket.operator = context.access.may_inspect(request)
    room, token = await livekit.open_room(ticket)
    context.store.note(CallUpdate(call=room, ticket=ticket))  # in case the agent dies first
    await context.store.append(project.id, ticket.session, [])
    url = context.signalling_url(request)
    return {
        "url": url,
        "token": token,
        "room": room,
        "session": ticket.session,
        # LiveKit's `TokenSource.endpoint` reads these two.
        "server_url": url,
        "participant_token": token,
    }
