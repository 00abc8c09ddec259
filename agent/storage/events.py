"""The bodies of the webhooks."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from .schema import HandoverState


class CallFacts(BaseModel):
    call: str = Field(description="The id for `/api/calls/{call}`.")
    project: str
    kind: Literal["room", "typed"]
    session: str = Field(description="Anyone who has it can continue the conversation.")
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
    outcome: str = Field(description="`ok`, `error`, or `running` if the call ended first.")


class EndFacts(HandoverFacts):
    ending: str
    transcript: list[Utterance] | None = Field(description="Null with `records.transcripts: off`.")
    tool_calls: list[ToolUse]
    summary: str | None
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
