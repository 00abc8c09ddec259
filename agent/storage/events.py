"""The bodies of the webhooks."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..config.extract import FieldValue
from .schema import HandoverState, public_id


class CallFacts(BaseModel):
    call: str = Field(description="The id for `/api/calls/{call}`.")
    project: str
    kind: Literal["room", "typed"]
    session: str = Field(description="The session's SHA-256, in hex. It opens nothing.")
    visitor: str | None = Field(None, description="Your id for them, or else their number.")
    context: dict[str, Any]
    started_at: datetime


class HandoverFacts(CallFacts):
    handover: HandoverState | None
    handover_reason: str


class Utterance(BaseModel):
    role: Literal["user", "assistant"]
    text: str
    at: datetime = Field(description="When the turn began.")


class ToolUse(BaseModel):
    name: str
    arguments: Any
    result: Any = Field(description="A JSON object or array is parsed. Anything else is text.")
    outcome: str = Field(
        description="`ok`, `error`, `proposed`, or `running` if the call ended first."
    )
    at: datetime = Field(description="When the turn began.")


class EndFacts(HandoverFacts):
    ending: str
    transcript: list[Utterance] | None = Field(description="Null if the words are not kept.")
    tool_calls: list[ToolUse]
    summary: str | None
    extracted: dict[str, FieldValue] | None = Field(
        None, description="The fields of `extract`. Null if there are none, or no words are kept."
    )
    cost: float = Field(description="US dollars for chat models, with the summary.")
    has_unpriced: bool = Field(description="Whether `cost` leaves out a model with no known price.")


class CallStarted(BaseModel):
    """The visitor has joined, or a typed conversation has had its first turn."""

    type: Literal["call.started"]
    timestamp: datetime
    data: CallFacts


class CallHandover(BaseModel):
    """A person was asked for, joined, handed the call back, or did not come."""

    type: Literal["call.handover"]
    timestamp: datetime
    data: HandoverFacts


class CallEnded(BaseModel):
    """The call is over."""

    type: Literal["call.ended"]
    timestamp: datetime
    data: EndFacts


def without_words(body: str) -> str:
    """An event's body with no words, no context, and none of the tools' values."""
    data = (event := json.loads(body))["data"]
    blank: dict[str, Any] = {
        "context": {},
        "handover_reason": "",
        "transcript": None,
        "summary": None,
        "extracted": None,
        "visitor": None,
    }
    data |= {name: empty for name, empty in blank.items() if name in data}
    for tool in data.get("tool_calls", ()):
        tool |= {"arguments": None, "result": None}
    return _json(event)


def without_session(body: str, session: str) -> str:
    """An event that an earlier release has queued holds the session itself."""
    (event := json.loads(body))["data"]["session"] = public_id(session)
    return _json(event)


def _json(event: object) -> str:
    return json.dumps(event, ensure_ascii=False, separators=(",", ":"))
