"""The operator's routes: calls and their records, health, trends and metrics."""

import json
import math
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import FiniteFloat

from agent.errors import RefusedError
from agent.storage.call_filter import CallFilter
from agent.storage.staff import Member

from .. import erasing, spreadsheet
from ..context import Running
from ..filters import Filter, Moment, fields_of, only_known_parameters, unix_time
from ..staff import Operator, SignedIn, Viewer, signed_in

router = APIRouter(
    tags=["operator"], dependencies=[Depends(signed_in), Depends(only_known_parameters)]
)

_BUCKETS = 48
# JSON allows these in a string, but many readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


@router.get("/api/calls")
async def calls(viewer: Viewer, before: FiniteFloat | None = None) -> dict[str, Any]:
    """The live calls, and one page of the others. Pass `next` as `before` for more."""
    return await viewer.reports.calls(math.inf if before is None else before)


@router.get("/api/calls.jsonl")
async def export(viewer: Viewer, wanted: Filter) -> StreamingResponse:
    """Every matching call with its turns, as one JSON object on each line."""
    lines = (
        json.dumps(call, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"
        async for call in viewer.reports.every_call(wanted)
    )
    return await _download(viewer, wanted, lines, "calls.jsonl", "application/x-ndjson")


@router.get("/api/calls.csv")
async def export_csv(viewer: Viewer, wanted: Filter) -> StreamingResponse:
    """Every matching call as one row for a spreadsheet, with a column for each field."""
    found = viewer.reports.every_call(wanted, with_turns=False)
    lines = spreadsheet.lines(found, list(fields_of(viewer, wanted.project)))
    return await _download(viewer, wanted, lines, "calls.csv", "text/csv")


async def _download(
    viewer: SignedIn, wanted: CallFilter, lines: AsyncIterator[str], name: str, media_type: str
) -> StreamingResponse:
    projects = wanted.project or ", ".join(viewer.member.projects or ["every project"])
    await viewer.audit("export", f"the calls of {projects}")
    saved = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(lines, media_type=media_type, headers=saved)


@router.get("/api/fields")
async def fields(viewer: Viewer, wanted: Filter) -> dict[str, Any]:
    """Each field of `extract`, with how many of the matching calls have each value."""
    named = {name: kinds[0] for name, kinds in fields_of(viewer, wanted.project).items()}
    return {"fields": await viewer.reports.fields(wanted, named)}


@router.get("/api/calls/{call}")
async def one_call(call: str, viewer: Viewer) -> dict[str, Any]:
    if (found := await viewer.reports.call(call)) is None:
        raise RefusedError("unknown_call", "there is no such call")
    return found


@router.delete("/api/calls/{call}", status_code=204)
async def delete(call: str, operator: Operator, context: Running) -> None:
    """Deletes the whole conversation that the call belongs to, with all its calls' records."""
    ticket = await operator.ticket_of(call)
    is_live = await context.store.records.calls_of(ticket.session)
    if any(is_live.values()):
        raise RefusedError("call_is_live", "the conversation is still going on; delete it later")
    await operator.audit("delete", " ".join(is_live))
    await erasing.delete(context, ticket.session)


@router.get("/api/conversations")
async def conversations(
    viewer: Viewer,
    wanted: Filter,
    before: Annotated[FiniteFloat | None, Query(description="An earlier answer's `older`.")] = None,
    after: Annotated[FiniteFloat | None, Query(description="An earlier answer's `newer`.")] = None,
) -> dict[str, Any]:
    """One page of conversations, latest activity first. Each holds one visit's calls.

    `field.NAME=VALUE` also filters, here and in the exports, by a field of `extract`.
    """
    return await viewer.reports.conversations(wanted, before=before, after=after)


@router.get("/api/conversations/{call}")
async def one_conversation(call: str, viewer: Viewer) -> dict[str, Any]:
    """The conversation that a call belongs to, with the turns of all its calls."""
    if (found := await viewer.reports.conversation(call)) is None:
        raise RefusedError("unknown_call", "there is no such call")
    return found


@router.get("/api/costs")
async def costs(viewer: Viewer, context: Running) -> dict[str, Any]:
    """Each project's spending on chat models, and its budget, in US dollars."""
    rows = [
        {"project": each.id, "name": each.name}
        | await viewer.reports.costs(each)
        | each.budget.model_dump()
        for each in context.config.projects.values()
        if viewer.member.sees(each.id)
    ]
    return {"projects": rows}


@router.get("/api/trend")
async def trend(
    viewer: Viewer, hours: Annotated[float, Query(gt=0, le=24 * 31)] = 24
) -> dict[str, Any]:
    return await viewer.reports.trend(hours * 3600, _BUCKETS)


@router.get("/api/health")
async def health(viewer: Viewer, context: Running) -> list[dict[str, Any]]:
    seen = [x.in_a_call() for x in context.config.projects.values() if viewer.member.sees(x.id)]
    specs = {spec for x in seen for spec in (*x.policy.chain, *(y.spec for y in x.stt + x.tts))}
    return [asdict(status) for status in context.chat.cluster.report() if status.spec in specs]


@router.get("/api/me")
async def me(viewer: Viewer) -> Member:
    """Whose token this is. The operator's `projects` is null."""
    return viewer.member


@router.get("/api/audit")
async def audit(_: Operator, context: Running, since: Moment = "") -> list[dict[str, Any]]:
    """Who deleted, exported, listened to or took over which call, oldest first."""
    return await context.store.records.staff.audit(unix_time("since", since, -math.inf))


@router.get("/metrics")
async def metrics(_: Operator, context: Running) -> Response:
    is_ill = defaultdict[tuple[str, str], bool](bool)
    for each in context.chat.cluster.report():  # it has one for each voice of a model
        is_ill[each.kind, each.spec] |= bool(each.illness)
    return Response(await context.metrics.exposition(is_ill), media_type=CONTENT_TYPE_LATEST)
