"""What goes to a model: a conversation as messages made of tagged parts."""

from dataclasses import dataclass
from typing import Literal, Self

from .language import Language

Role = Literal["system", "user", "assistant"]


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    kind: Literal["text"] = "text"


Part = Text


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...]

    @classmethod
    def system(cls, text: str) -> Self:
        return cls("system", (Text(text),))

    @classmethod
    def user(cls, text: str) -> Self:
        return cls("user", (Text(text),))

    @classmethod
    def assistant(cls, text: str) -> Self:
        return cls("assistant", (Text(text),))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


@dataclass(frozen=True, slots=True)
class Request:
    messages: tuple[Message, ...]
    language: Language | None = None
    """The turn's language. A Chinese turn passes over models that know only English."""
