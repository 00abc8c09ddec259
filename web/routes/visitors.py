"""Exports or erases all that a project has stored about one person."""

import json
import re
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Response

from agent.config.ticket import visitor_id
from agent.errors import RefusedError
from agent.storage.schema import public_id, visitor_key
from agent.storage.visitors import erased_name

from .. import erasing
from ..context import Context, Running
from ..filters import only_known_parameters
from ..staff import Operator, Viewer, signed_in

router = APIRouter(
    tags=["operator"], dependencies=[Depends(signed_in), Depends(only_known_parameters)]
)

_ROUTE = "/api/run/{project_id}/visitors/{visitor:path}"

Visitor = Annotated[str, Path(description="Your id for them, or their telephone number.")]


@router.get(_ROUTE)
async def export_visitor(
    project_id: str, visitor: Visitor, viewer: Viewer, context: Running, response: Response
) -> dict[str, Any]:
    """Each conversation in which the visitor was named, whole. The list is empty for a stranger."""
    if not viewer.member.sees(project_id):
        raise _unknown(project_id)
    sessions = await _sessions(context, project_id, visitor)
    conversations: list[dict[str, Any]] = [
        {"session": public_id(session)}
        | await context.store.conversations.export(session)
        | await viewer.reports.export(session)
        for session in sessions
    ]
    calls = [call | {"session": x["session"]} for x in conversations for call in x.pop("calls")]
    for call in calls:
        has_audio = call["audio_began"] is not None
        call["recording"] = f"/api/calls/{call['id']}/audio" if has_audio else None
    await viewer.audit("export", _subject(project_id, [call["id"] for call in calls]))
    response.headers["Cache-Control"] = "no-store"
    named = {"project": project_id, "visitor": visitor.strip()}
    return _without(sessions, named | {"calls": calls, "conversations": conversations})


@router.delete(_ROUTE, status_code=204)
async def erase_visitor(
    project_id: str, visitor: Visitor, operator: Operator, context: Running
) -> None:
    """Erases those conversations. While one has a live call, it erases nothing, and answers 409."""
    sessions, is_live = await _sessions(context, project_id, visitor), dict[str, bool]()
    for session in sessions:
        is_live |= await context.store.records.calls_of(session)
    if any(is_live.values()):
        raise RefusedError("call_is_live", "the visitor is in a call; erase them when it has ended")
    await operator.audit("delete", _subject(project_id, list(is_live)))
    await context.store.refuse_late_writes(project_id, visitor)
    for session in await context.store.sessions_of(project_id, visitor):  # with any new ones
        await erasing.delete(context, session)
    await context.recordings.erase_lost(erased_name(project_id, visitor_key(visitor)))


async def _sessions(context: Context, project: str, visitor: str) -> list[str]:
    """A project that has left the config may still have data."""
    try:
        sessions = await context.store.sessions_of(project, visitor_id(visitor))
    except ValueError as error:
        raise RefusedError("bad_request", f"visitor: {error}") from None
    if not sessions and project not in context.config.projects:
        raise _unknown(project)
    return sessions


def _without(sessions: list[str], data: dict[str, Any]) -> dict[str, Any]:
    """A tool may have put its call's session into a result or into the state."""

    def hide(found: re.Match[str]) -> str:
        return public_id(found[0]) if found[0] in sessions else found[0]

    return dict(json.loads(re.sub(r"[0-9a-f]{32}(?![0-9a-f])", hide, json.dumps(data))))


def _unknown(project: str) -> RefusedError:
    return RefusedError("unknown_project", f"there is no project {project!r}")


def _subject(project: str, calls: list[str]) -> str:
    return " ".join([f"a visitor of {project}", *calls])
