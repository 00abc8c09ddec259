"""`/dial`: a business's backend has the agent ring a number."""

import json
import logging
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, BackgroundTasks, Request
from pydantic import BaseModel, ConfigDict, Field

from agent.config import Project, setting
from agent.config.phone import Twilio
from agent.config.ticket import VisitorId
from agent.errors import RefusedError
from agent.rooms import LiveKit
from agent.rooms.server_api import new_room
from agent.storage.keyed_turns import TurnKey

from ..access import backend_only
from ..context import (
    IdempotencyKey,
    NamedProject,
    Running,
    count_request,
    read_body_with_context,
    takes,
)
from ..phone import twilio
from ..phone.addresses import Addresses, addresses_for
from ..phone.calls import FAILED, NO_AGENT_FREE, Leg, PhoneCalls
from ..phone.line import CarrierError
from ..phone.sip import ring_out

log = logging.getLogger(__name__)

router = APIRouter(tags=["telephone"])


class Dial(BaseModel):
    model_config = ConfigDict(extra="forbid")

    number: str = Field(description="With its country code. It must be in `phone.allow`.")
    context: dict[str, Any] = {}
    visitor: VisitorId | None = Field(None, description="Your own id for this person.")


class Dialled(BaseModel):
    call: str = Field(description="The id that the webhooks give.")


@router.post("/api/run/{project_id}/dial", status_code=202, openapi_extra=takes(Dial))
async def dial(
    request: Request,
    project: NamedProject,
    context: Running,
    later: BackgroundTasks,
    idempotency_key: IdempotencyKey = "",
) -> Dialled:
    """Rings a number. The `call.ended` webhook tells how it went, also if nobody answered."""
    if not context.access.has_secret(request, project):
        await count_request(request, context)
        raise backend_only(project)
    body, phone = await read_body_with_context(request, Dial), project.phone
    try:
        number = phone.allowed(body.number)
    except ValueError as error:
        raise RefusedError("forbidden_number", f"number: {error}") from None
    if missing := phone.missing_for_ringing_out():
        raise RefusedError("cannot_dial", f"ringing out needs {', '.join(missing)}")
    livekit, conversations = context.rooms(), context.store.conversations
    call, key = new_room(project.id), None
    if idempotency_key:
        asked = (idempotency_key, number, json.dumps(body.context, sort_keys=True), body.visitor)
        key = TurnKey.of(idempotency_key, project.id, "dial", asked)
    if not (key and await conversations.is_reserved(key)):  # a repeat costs nothing
        await context.chat.check_budget(project)
        await context.chat.check_capacity()
    if key and (first := await conversations.reserve(key, call)) != call:
        return Dialled(call=first)
    own = phone.number or ""
    facts = body.context | {"caller": own, "called": number}
    session = await conversations.issue(project.id, facts, body.visitor, number)
    leg = Leg(call=call, session=session, far_number=number, own_number=own, is_outbound=True)
    calls = PhoneCalls(context, project)
    if phone.twilio:
        addresses = addresses_for(request, project, context.access)
        await _ring_by_twilio(calls, leg, phone.twilio, addresses)
    else:
        later.add_task(_ring_by_sip, calls, leg, project, livekit)
    return Dialled(call=call)


async def _ring_by_twilio(
    calls: PhoneCalls, leg: Leg, carrier: Twilio, addresses: Addresses
) -> None:
    """The room opens only when Twilio reports an answer."""
    account = twilio.Account(carrier.api_url, setting(carrier.account_sid_env), addresses.secret)
    answered, ended = addresses.url("answered", leg), addresses.url("ended", leg)
    try:
        await account.ring(leg.far_number, leg.own_number, answered, ended)
    except CarrierError as error:
        log.error("cannot ring out: %s", error)
        await calls.note_failure(leg, FAILED)


async def _ring_by_sip(calls: PhoneCalls, leg: Leg, project: Project, livekit: LiveKit) -> None:
    """The agent waits in the room while it rings."""
    try:
        ticket = await calls.open_room(leg)
    except RefusedError as error:
        log.error("cannot ring out: %s", error)
        await calls.note_failure(leg, NO_AGENT_FREE)
        return
    if ending := await ring_out(livekit, project, ticket, leg.call, leg.far_number):
        await calls.note_failure(leg, ending)
        with suppress(RefusedError):  # an empty room also closes by itself
            await livekit.close_room(leg.call)
