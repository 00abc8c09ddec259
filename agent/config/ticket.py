"""One call's settings, which the web server gives to the agent. A visitor cannot change them."""

import hmac
import json
import re
import unicodedata
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import BaseModel, BeforeValidator

from model_layer.language import Language

_LONGEST_ID = 200
# Twilio gives these for a withheld number. On a keypad they spell "anonymous" and the like.
_WITHHELD = ("266696687", "86282452253", "7378742833", "8656696", "2562533")


def visitor_id(given: object) -> str:
    """Raises `ValueError` unless it is an integer, a UUID, or one short line of text."""
    text = str(given).strip() if isinstance(given, str | UUID) or type(given) is int else ""
    with_plain_spaces = unicodedata.normalize("NFKC", text)
    if not (0 < len(text) <= _LONGEST_ID and with_plain_spaces.isprintable()):
        raise ValueError(f"a visitor's id is one line of 1 to {_LONGEST_ID} characters")
    return text


VisitorId = Annotated[str, BeforeValidator(visitor_id)]


def known_number(given: object) -> str | None:
    """None if it was withheld. An extension gets `tel:`, or it could equal a customer's id."""
    digits = re.sub(r"[.-]", "", text := str(given)).removeprefix("+")
    if not re.fullmatch(r"0*[1-9][0-9]*", digits) or digits in _WITHHELD:
        return None
    return f"tel:{digits}" if len(digits) < 7 else "+" * text.startswith("+") + digits


class Ticket(BaseModel):
    project: str
    session: str
    visitor: str
    """Their identity in the room."""
    visitor_id: str | None = None
    """The business's own id for them, from `/sessions`, `/dial` or `on-start`."""
    language: Language | None = None
    """The browser's language, used until the visitor speaks."""
    operator: bool = False
    """Whether the visitor may inspect the call, and run drills in it."""
    has_details: bool = False
    """Whether the visitor is told which model answers."""
    timezone: str | None = None
    """The visitor's, used if the project has none."""
    seconds_used: float = 0
    """Seconds of the call so far. Above zero only when an agent replaces one that died."""
    context: dict[str, Any] = {}
    """Who is calling, as the business's backend described them."""
    call: str | None = None
    room: str | None = None
    """These two are set for a room that we did not open, since its name may be used again."""
    phone: Literal["sip", "bridge"] | None = None
    """How a telephone reaches the room: through LiveKit SIP, or through a web server."""
    is_outbound: bool = False
    answered_by: Literal["person", "machine"] | None = None
    """Who answered an outbound call, if the carrier has told."""
    knows_of_recording: bool = False
    """The visitor's client has told them that the call is recorded, so the agent need not."""
    resumes: bool = False
    """The visitor's client says that this goes on from the last call, as after a reload."""
    is_waiting_for_person: bool = False
    """Set after a takeover or a reload, if a person had been asked for."""
    had_person: bool = False
    """Set after a takeover, if a person had joined the call."""
    takeovers: int = 0
    """How many replacement agents were sent in a row, with no steady service between them."""
    is_in_token: bool = False
    """The visitor can read it, so the agent reads the context and their id from the store."""
    fence: int = 0
    """The agent's fencing number. It is higher for each later agent of the session."""
    is_new_session: bool = False
    """Nothing is stored for it yet, so the call can begin without asking the store."""

    @property
    def far_number(self) -> str | None:
        """The visitor's number, in a telephone call."""
        if not self.phone:
            return None
        return known_number(self.context.get("called" if self.is_outbound else "caller"))

    @property
    def known_as(self) -> str | None:
        return self.visitor_id or self.far_number

    def anonymous(self) -> Self:
        return self.model_copy(update={"context": {}, "visitor_id": None})

    def signed(self, secret: str, room: str) -> str:
        """A dispatch's metadata. Some clients choose their own, so ours carries a signature."""
        fields = (self.anonymous() if self.is_in_token else self).model_dump(mode="json")
        return json.dumps(fields | {"signature": _signature(fields, secret, room)})

    @classmethod
    def verified(cls, metadata: dict[str, Any], secret: str, room: str) -> Self | None:
        fields = dict(metadata)
        given = str(fields.pop("signature", "")).encode(errors="replace")
        is_ours = hmac.compare_digest(given, _signature(fields, secret, room).encode())
        return cls.model_validate(fields) if is_ours else None


def _signature(fields: dict[str, Any], secret: str, room: str) -> str:
    text = json.dumps(["ticket", room, fields], sort_keys=True)
    return hmac.digest(secret.encode(), text.encode(), "sha256").hex()
