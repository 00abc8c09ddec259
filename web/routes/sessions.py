"""`/sessions`: a business's backend says who is calling, and gets a link for that one visitor."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from agent.config.ticket import VisitorId
from agent.errors import RefusedError
from agent.storage.schema import public_id

from .. import erasing
from ..access import backend_only, bearer_token, key_required
from ..context import NamedProject, Running, count_request, read_body, read_body_with_context, takes
from ..staff import SignedIn, member_of

router = APIRouter(tags=["visitors"])


class NewSession(BaseModel):
    model_config = ConfigDict(extra="forbid")

    context: dict[str, Any] | None = None
    visitor: VisitorId | None = Field(None, description="Your own id for this person.")


class IssuedSession(BaseModel):
    session: str
    url: str
    public_id: str = Field(description="The `session` that webhooks give. It opens nothing.")


class Forget(BaseModel):
    session: str | None = None
    keep_records: bool = Field(False, description="Delete only the history.")


@router.post("/api/run/{project_id}/sessions", openapi_extra=takes(NewSession))
async def create_session(
    request: Request, project: NamedProject, context: Running
) -> IssuedSession:
    """Starts a conversation that holds `context`. Its session then needs no key."""
    if not context.access.may_issue_sessions(request, project):
        await count_request(request, context)
        raise backend_only(project)
    body = await read_body_with_context(request, NewSession)
    session = await context.chat.issue_session(project, body.context or {}, body.visitor)
    # A browser does not send the fragment, so no server logs the session.
    url = request.url_for("run", project_id=project.id).replace(fragment=f"session={session}")
    return IssuedSession(session=session, url=str(url), public_id=public_id(session))


@router.post("/api/run/{project_id}/forget", status_code=204, openapi_extra=takes(Forget))
async def forget(request: Request, project: NamedProject, context: Running) -> None:
    """Deletes a conversation's history, and erases its words and context from the records.

    Its session then opens nothing. The calls, their costs and the names of their tools stay.
    """
    store, body = context.store, await read_body(request, Forget)
    for session in filter(None, (body.session, bearer_token(request))):
        is_recorded = await store.records.has_session(project.id, session)
        if is_recorded or await store.history(project.id, session) is not None:
            if body.keep_records:
                await store.conversations.delete(session)
                return
            # With no operator's token, any page on this machine would count as the operator.
            if context.access.token and (member := await member_of(request, context)):
                calls = " ".join(await store.records.calls_of(session))
                await SignedIn(member, context).audit("delete", f"the words of {calls}")
            await erasing.forget(context, session)
            return
    await count_request(request, context)
    if not context.access.may_visit(request, project):
        raise key_required()
    if not (
        body.session or (bearer_token(request) and not context.access.has_secret(request, project))
    ):
        raise RefusedError("bad_request", "session: it is missing")
