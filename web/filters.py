"""Reads the query of a route that lists calls. What it cannot use is an error, never ignored."""

import math
import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.dependencies.models import Dependant
from pydantic import FiniteFloat

from agent.config.extract import ExtractField, FieldValue
from agent.errors import RefusedError
from agent.storage.call_filter import CallFilter, Outcome

from .staff import SignedIn, Viewer

_FIELD = "field."

Moment = Annotated[str, Query(description="Unix time, or ISO 8601 (UTC by default).")]


async def _filter(
    request: Request,
    viewer: Viewer,
    project: Annotated[str, Query(max_length=200)] = "",
    since: Moment = "",
    until: Moment = "",
    outcome: Outcome | None = None,
    words: Annotated[
        str, Query(max_length=200, description="One turn, context or call's id has them all.")
    ] = "",
    slower_than: Annotated[
        FiniteFloat | None, Query(description="Seconds, voice to voice.")
    ] = None,
    visitor: Annotated[str, Query(max_length=200, description="An id or a number.")] = "",
) -> CallFilter:
    known = fields_of(viewer, project := project.strip())
    fields = dict(
        _wanted_value(key, text, known)
        for key, text in request.query_params.items()
        if key.startswith(_FIELD)
    )
    if "visitor" in request.query_params and not visitor.strip():
        raise RefusedError("bad_request", "visitor: it is empty")  # or it would match everyone
    period = unix_time("since", since, -math.inf), unix_time("until", until, math.inf)
    return CallFilter(project, *period, outcome, words, slower_than, visitor, fields)


Filter = Annotated[CallFilter, Depends(_filter)]


async def only_known_parameters(request: Request) -> None:
    parts = _with_dependencies(request.scope["route"].dependant)
    known = sorted({each.alias for part in parts for each in part.query_params})
    takes_fields = any(part.call is _filter for part in parts)
    for name in request.query_params:
        if name not in known and not (takes_fields and name.startswith(_FIELD)):
            names = ", ".join([*known, f"{_FIELD}NAME"] if takes_fields else known) or "none"
            raise RefusedError("bad_request", f"{name[:80]}: unknown; this route takes {names}")
        if len(request.query_params.getlist(name)) > 1:
            raise RefusedError("bad_request", f"{name[:80]}: it is given twice")


def fields_of(viewer: SignedIn, project: str) -> dict[str, list[ExtractField]]:
    """The fields of one project, or of all that the viewer sees. Several may use one name."""
    found = defaultdict[str, list[ExtractField]](list)
    for each in viewer.context.config.projects.values():
        if viewer.member.sees(each.id) and project in ("", each.id):
            for name, field in each.extract.items():
                found[name].append(field)
    return dict(found)


def unix_time(name: str, text: str, default: float) -> float:
    if not (text := text.strip()):
        return default
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return float(text)
    try:
        # The "+" of an offset arrives as a space, unless the client has encoded it.
        moment = datetime.fromisoformat(re.sub(r"(:[\d.]+) (?=\d)", r"\1+", text.upper()))
    except ValueError:
        expected = "Unix time or ISO 8601, such as 2026-12-01T08:00:00Z"
        raise RefusedError("bad_request", f"{name}: expected {expected}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _wanted_value(
    key: str, text: str, known: dict[str, list[ExtractField]]
) -> tuple[str, FieldValue]:
    written = key.removeprefix(_FIELD).strip()
    names = [written] if written in known else [x for x in known if x.lower() == written.lower()]
    if not names:
        fields = ", ".join(known) or "none"
        raise RefusedError("bad_request", f"{key[:80]}: unknown; the fields are {fields}")
    if text.strip().lower() == "null":
        return names[0], None
    for field in known[names[0]]:
        if (value := field.checked(text)) is not None:
            return names[0], value
    expected = ", ".join(field.choices) or f"a value of the type {field.type}"
    raise RefusedError("bad_request", f"{key}: expected {expected}, or null")


def _with_dependencies(part: Dependant) -> list[Dependant]:
    return [part, *(each for child in part.dependencies for each in _with_dependencies(child))]
