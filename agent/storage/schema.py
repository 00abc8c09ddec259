"""The fields that are recorded for a call. The inspector, the console and the metrics read them."""

import hashlib
import re
from typing import Literal, Self

from pydantic import BaseModel, Field

from ..config.ticket import Ticket

Stage = Literal["stt", "model", "tool", "tts"]
WaitReason = Literal["words", "dictation", "pauses", "recognition", "button", "length"]
"""What set the wait: the words and their tone, the form of a number or spelling, the visitor's
earlier pauses, a late transcript, the push-to-talk button, or the limit on a turn's length."""
HandoverState = Literal["waiting", "joined", "returned", "unanswered"]

LATEST_UPDATE_SECONDS = 30 * 24 * 3600
"""How long an update may wait for the store, which remembers for that long what was erased."""


def public_id(session: str) -> str:
    """Names a conversation to others. Unlike its session, it opens nothing."""
    return hashlib.sha256(session.encode()).hexdigest()


def visitor_key(visitor: str) -> str:
    """Links a visitor to their data. A number has one key, with or without `+` and punctuation."""
    if number := re.fullmatch(r"(?:tel:)?\+([1-9][0-9 ().-]{6,30})", visitor.strip()):
        visitor = re.sub(r"\D", "", number[1])
    return public_id(f"visitor {visitor.strip()}")


def visitor_keys(ticket: Ticket) -> list[str]:
    return [visitor_key(each) for each in (ticket.visitor_id, ticket.far_number) if each]


def http_status_in(error: str) -> str | None:
    return status[0] if (status := re.search(r"\bHTTP \d{3}\b", error)) else None


class Step(BaseModel):
    """One request to a recogniser, model or voice, or one run of a tool. Times are seconds."""

    stage: Stage
    name: str
    outcome: str
    why: str = ""
    error: str | None = None
    started: float
    """Seconds from the end of the visitor's speech."""
    first: float | None = None
    """Seconds from `started` to the first text or audio."""
    duration: float
    wasted: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars."""
    is_estimate: bool = False
    """The provider gave no token count, so `cost` is from our own."""
    detail: str | None = None
    """The start of a tool's arguments and result."""
    arguments: str | None = None
    result: str | None = None
    """These two are whole. Each is cut after 100,000 characters."""

    def without_words(self) -> Self:
        """A copy with no conversation text. Errors and skip reasons may quote the request."""
        why = "" if self.outcome == "skipped" else self.why
        blank = dict.fromkeys(("detail", "arguments", "result"))
        return self.model_copy(
            update=blank | {"error": http_status_in(self.error or ""), "why": why}
        )


class TurnRecord(BaseModel):
    id: str
    at: float
    """Unix time of the end of the visitor's speech, or of their typed text."""
    source: Literal["speech", "text", "agent"]
    heard: str | None = None
    reply: str | None = None
    interrupted: bool = False
    model: str | None = None
    fallback: bool = False
    failed: bool = False
    """True if no model answered, or the turn is `unheard` or `unspoken`."""
    unheard: bool = False
    """No recogniser could transcribe the visitor."""
    unspoken: bool = False
    """No voice could speak the reply, or a part of it."""
    unsupported_claim: bool = False
    """A model told the visitor that something was done, and no tool did it."""
    drill: bool = False
    """A fault in this turn was made on purpose."""
    operator_text: str | None = None
    """What an operator told the agent to say. `reply` is the part of it that was played."""
    is_partial: bool = False
    """It was stored before its end, and stays so only if its process then died."""
    confirmed: float | None = None
    """Seconds until the visitor was judged to have finished."""
    speech_seconds: float | None = None
    """From the visitor's first word to their last, which is at `at`."""
    finished_chance: float | None = None
    """How likely the listener found it that they had finished, from 0 to 1."""
    planned_wait: float | None = None
    """The seconds of silence that it therefore waited for."""
    wait_reason: WaitReason | None = None
    first_audio: float | None = None
    """Seconds to the first sound of the real answer; a filler does not count."""
    passages: list[str] = []
    steps: list[Step] = []

    def without_transcript(self) -> Self:
        steps = [step.without_words() for step in self.steps]
        blank = {"heard": None, "reply": None, "operator_text": self.operator_text and ""}
        return self.model_copy(update=blank | {"passages": [], "steps": steps})


class Spent(BaseModel):
    """US dollars that the budget counts for a project today, and for one of its calls."""

    today: float = 0
    call: float = 0


BOTH_GONE, NO_WORKER = "the agent and the visitor were both gone", "no worker took over"
AGENTS_DIED = "each agent that took over died"
LOST_ENDINGS = (BOTH_GONE, NO_WORKER, AGENTS_DIED)
"""The endings of a call whose agent died, and was not replaced in time."""

CONNECTION_BROKE = "the visitor's connection broke"
IDLE_ENDING = "there was no turn for 10 minutes"


class CallUpdate(BaseModel):
    """An update to a call's record."""

    call: str
    """The room's name, or a generated id for a typed conversation."""
    ticket: Ticket
    kind: Literal["room", "typed"] = "room"
    turn: TurnRecord | None = None
    ending: str | None = None
    has_started: bool = False
    """The visitor has joined. A replacement agent says so again."""
    handover: HandoverState | None = None
    handover_reason: str = ""
    handover_order: int = 0
    """It rises with each change of a room's handover, also from one agent to the next."""
    is_complete: bool = False
    """The call has ended, and all its turns have been sent."""
    hidden_visitors: list[str] = []
    """The keys of the visitor, once `without_words` has taken their id and number away."""
    waited: float = Field(0, ge=0, allow_inf_nan=False)
    """Seconds since the update was made. Its writer's clock may differ from the store's."""

    def without_words(self) -> Self:
        """A copy with no words and no context. A handover's reason may quote the visitor."""
        blank = {
            "ticket": self.ticket.anonymous(),
            "hidden_visitors": self.visitor_keys,
            "turn": self.turn and self.turn.without_transcript(),
            "handover_reason": "",
        }
        return self.model_copy(update=blank)

    @property
    def visitor_keys(self) -> list[str]:
        return self.hidden_visitors or visitor_keys(self.ticket)

    @property
    def is_heartbeat(self) -> bool:
        return not (
            self.turn or self.ending or self.has_started or self.handover or self.is_complete
        )
