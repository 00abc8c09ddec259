"""Reads a dispatch, which comes from our web server or from any other LiveKit client."""

import json
import logging
import math
import secrets
from contextlib import suppress
from typing import Any

from livekit import rtc

from ..config import Config, Ticket, setting
from ..rooms import topics
from ..storage.conversations import new_session

log = logging.getLogger(__name__)


def ticket_for(metadata: str, room: str, config: Config) -> Ticket:
    """Our own ticket, or else a new one with no rights. That one names no visitor yet."""
    fields = _fields_in(metadata)
    if ticket := Ticket.verified(fields, setting("LIVEKIT_API_SECRET"), room):
        return ticket
    if "signature" in fields and "visitor" in fields:
        log.warning("a ticket's signature is wrong; use the web server's LIVEKIT_API_SECRET here")
    default = "1" if "1" in config.projects else config.project().id
    if (project := str(fields.get("project", default)).strip()) not in config.projects:
        log.warning("a dispatch names no project of ours (%.40r), so %s answers", project, default)
        project = default
    call = f"nevermute-{project}-{secrets.token_hex(8)}"
    ticket = Ticket(project=project, session=new_session(), visitor="", call=call, room=room)
    ticket.fence, ticket.is_new_session = 1, True
    return ticket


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


def _fields_in(metadata: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(metadata), dict):
            return fields
    return {}
