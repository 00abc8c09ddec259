"""Reads a dispatch, which comes from our web server or from any other LiveKit client."""

import json
import math
import secrets
from contextlib import suppress
from typing import Any

from livekit import rtc

from ..config import Config, Ticket, setting
from ..errors import RefusedError
from ..rooms import sip, topics
from ..storage.conversations import new_session

FOREIGN_FENCE = 1
"""The fencing number of the first agent in a call that another client dispatched."""


def ticket_for(metadata: str, room: str, config: Config) -> Ticket:
    """Our own ticket, or else a new one with no rights. That one names no visitor yet.

    Raises `RefusedError` if no project may answer.
    """
    fields = _fields_in(metadata)
    ours = Ticket.verified(fields, setting("LIVEKIT_API_SECRET"), room)
    if not ours and "signature" in fields and "visitor" in fields:
        problem = "its ticket's signature is wrong; use the web server's LIVEKIT_API_SECRET here"
        raise RefusedError("unauthorized", problem)
    name = ours.project if ours else _project_named(fields, metadata, config)
    if (project := config.projects.get(name)) is None:
        raise RefusedError("unknown_project", f"this worker's config has no project {name[:40]!r}")
    if ours:
        return ours
    if not (project.takes_foreign_dispatch or project.phone.sip):
        problem = f"project {name} answers only our web server; `foreign-dispatch: true` opens it"
        raise RefusedError("key_required", problem)
    call, session = f"nevermute-{name}-{secrets.token_hex(8)}", new_session()
    if sip.project_of(room) == name:
        call, session = sip.call_and_session(room, setting("LIVEKIT_API_SECRET"))
    return Ticket(
        project=name,
        session=session,
        visitor="",
        call=call,
        room=room,
        fence=FOREIGN_FENCE,
        is_new_session=True,
        has_details=project.say_details,
    )


def is_duplicate(room: rtc.Room) -> bool:
    """Whether an agent with the same ticket joined first. Both would answer, and run tools."""
    own = room.local_participant
    if not (fence := own.attributes.get(topics.FENCE_ATTRIBUTE)):
        return False
    everyone = (own, *room.remote_participants.values())
    same = [each for each in everyone if each.attributes.get(topics.FENCE_ATTRIBUTE) == fence]
    return min(same, key=_joining_order) is not own


def _joining_order(participant: rtc.Participant) -> tuple[float, str]:
    joined = participant.joined_at
    return joined.timestamp() if joined else math.inf, participant.identity


def _project_named(fields: dict[str, Any], metadata: str, config: Config) -> str:
    """The default project answers only a dispatch that made no attempt to name one."""
    names = {str(name).strip() for key, name in fields.items() if key.strip().lower() == "project"}
    if len(names) > 1 or (not fields and "project" in metadata.lower()):
        raise RefusedError("bad_request", 'its metadata must be JSON, such as {"project": "2"}')
    return names.pop() if names else "1" if "1" in config.projects else config.project().id


def _fields_in(metadata: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(metadata), dict):
            return fields
    return {}
