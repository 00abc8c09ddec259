"""One call's settings, which the web server gives to the agent. A visitor cannot change them."""

import hmac
import json
from typing import Any, Literal, Self

from pydantic import BaseModel

from model_layer.language import Language


class Ticket(BaseModel):
    project: str
    session: str
    visitor: str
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
    """The visitor can read it, so it has no context. The agent reads that from the store."""
    fence: int = 0
    """The agent's fencing number. It is higher for each later agent of the session."""
    is_new_session: bool = False
    """Nothing is stored for it yet, so the call can begin without asking the store."""

    def signed(self, secret: str, room: str) -> str:
        """A dispatch's metadata. Some clients choose their own, so ours carries a signature."""
        fields = self.model_dump(mode="json")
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
