"""`/sessions`: a business's backend says who is calling, and gets a link for that one visitor."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from agent.errors import RefusedError

from ..access import TOKEN
from ..context import NamedProject, Running, Visit, count_request, read_body, read_visit, takes

router = APIRouter(tags=["visitors"])

_MAX_BODY_BYTES = 8 * 1024  # the context travels with each heartbeat


class NewSession(BaseModel):
    model_config = ConfigDict(extra="forbid")

    context: dict[str, Any] | None = None


class IssuedSession(BaseModel):
    session: str
    url: str


@router.post("/api/run/{project_id}/sessions", openapi_extra=takes(NewSession))
async def create_session(
    request: Request, project: NamedProject, context: Running
) -> IssuedSession:
    """Starts a conversation that holds `context`. Its session then needs no key."""
    if not context.access.may_issue_sessions(request, project):
        await count_request(request, context)
        code = "key_required" if project.access_key_env else "unauthorized"
        raise RefusedError(code, f"send the project's key or {TOKEN}, as a bearer token")
    limit = f"a context is limited to {_MAX_BODY_BYTES} bytes"
    body = await read_body(request, NewSession, _MAX_BODY_BYTES, limit)
    session = await context.chat.issue_session(project, body.context or {})
    # A browser does not send the fragment, so no server logs the session.
    url = request.url_for("run", project_id=project.id).replace(fragment=f"session={session}")
    return IssuedSession(session=session, url=str(url))


@router.post("/api/run/{project_id}/forget", status_code=204, openapi_extra=takes(Visit))
async def forget(request: Request, project: NamedProject, context: Running) -> None:
    """Erases a conversation, so that its session opens nothing. The calls' records stay."""
    session = (await read_visit(request, project, context, Visit)).session
    if not session:
        raise RefusedError("bad_request", "session: it is missing")
    if await context.store.history(project.id, session) is not None:
        await context.store.conversations.delete(session)
