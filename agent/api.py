"""What a project's own tools import: `from agent import Call, Card`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_WebUrl = Annotated[str, Field(pattern=r"(?i)^https?://\S+$", max_length=2000)]
_LinkUrl = Annotated[str, Field(pattern=r"(?i)^(https?://|mailto:|tel:)\S+$", max_length=2000)]


def _as_links(links: Any) -> Any:
    """Accepts `{label: url}` and plain URLs, besides a list of links."""
    if isinstance(links, Mapping):
        return [{"label": label, "url": url} for label, url in links.items()]
    return [{"label": each[:200], "url": each} if isinstance(each, str) else each for each in links]


class Link(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str = Field(max_length=200)
    url: _LinkUrl


class Card(BaseModel):
    """Something to show on the visitor's page. Its text is never spoken, and never HTML."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str = Field("", max_length=200)
    text: str = Field("", max_length=4000)
    picture: _WebUrl | None = None
    links: Annotated[Sequence[Link], BeforeValidator(_as_links), Field(max_length=10)] = ()


@dataclass(frozen=True, slots=True)
class End:
    say: str = ""


@dataclass(frozen=True, slots=True)
class HandOver:
    reason: str = ""
    say: str = ""
    number: str | None = None


@dataclass(frozen=True, slots=True)
class Say:
    text: str


Action = Card | End | HandOver | Say


class Call:
    """The call in which a tool runs. A tool gets it through a parameter annotated `Call`.

    Its methods return at once, and may be called from an async tool or a blocking one.
    """

    def __init__(
        self,
        session: str,
        context: Mapping[str, Any] | None = None,
        *,
        id: str = "",
        visitor: str | None = None,
        state: dict[str, Any] | None = None,
        language: str = "en",
        in_room: bool = False,
        idempotency_key: str = "",
        on_action: Callable[[Action], object] = lambda _: None,
        allowed: Callable[[str], str] = str,
    ) -> None:
        self.id = id
        """The id of the call's record, as in webhooks and the console. It opens nothing."""
        self.visitor = visitor
        """Your id for the visitor, or else their number. Only `on-start` can change it."""
        self.state = {} if state is None else state
        """JSON values that the call's tools share, up to 16 KB. The call's end clears it."""
        self.session = session
        """The conversation's id. Anyone who has it can continue the conversation."""
        self.context: dict[str, Any] = copy.deepcopy(dict(context or {}))
        """A copy of what your backend gave for the session, and of what `on-start` added."""
        self.language = language
        """The code of this turn's language, such as `zh`, for choosing the words of `say`."""
        self.in_room = in_room
        """False in a typed conversation through `/say`."""
        self.idempotency_key = idempotency_key
        """The same for this tool and these arguments until the turn is answered, in any process."""
        self._on_action, self._allowed = on_action, allowed

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> NoReturn:
        raise TypeError(
            "only a plain function or method can take a Call; list it as it is in `tools`"
        )

    def show(self, card: Card | Mapping[str, Any]) -> None:
        self._on_action(Card.model_validate(card))

    def say(self, text: str) -> None:
        """Make these exact words the turn's reply. No model is asked after this tool."""
        self._on_action(Say(str(text)))

    def end(self, say: str = "") -> None:
        """End the call after this turn. `say` is its reply; without it, the model replies."""
        self._on_action(End(str(say or "")))

    def hand_over(self, reason: str = "", *, say: str = "") -> None:
        """Ask a person to take the call. Staff see `reason`, and the visitor is told `say`."""
        self._on_action(HandOver(str(reason or ""), str(say or "")))

    def transfer(self, number: str, *, say: str = "") -> None:
        """Put a telephone call through, after saying `say`. In a browser it is `hand_over`.

        Raises `ValueError` unless the config's `phone.allow` has the number.
        """
        number = self._allowed(str(number))
        self._on_action(HandOver(f"transfer to {number}", str(say or ""), number))
