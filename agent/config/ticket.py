"""One call's settings, which the web server gives to the agent. A visitor cannot change them."""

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
    seconds_used: float = 0
    """Seconds of the call so far. Above zero only when an agent replaces one that died."""
