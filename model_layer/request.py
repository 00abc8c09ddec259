"""What a caller asks for."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from pydantic import BaseModel

from .language import Language
from .messages import Message, ToolCall, ToolResult
from .tools import Tool

Effort = Literal["off", "low", "medium", "high"]
TOOL_CHOICES = ("auto", "none", "required")


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Settings with the same names for every vendor. None means the provider's default."""

    reasoning: Effort = "off"
    temperature: float | None = None
    seed: int | None = None
    max_output_tokens: int | None = None
    context_window: int | None = None
    """Tokens. A model whose own window is known to be smaller keeps its own."""
    tool_choice: str = "auto"
    """Or `none`, `required`, or a tool's name. The last two apply to the first round only."""


@dataclass(frozen=True, slots=True)
class SpokenQuestion:
    text: str
    audio: bytes = field(repr=False)


def _at_once(_calls: Message, run: Callable[[], Awaitable[Message]]) -> Awaitable[Message]:
    return run()


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    _: KW_ONLY
    language: Language | None = None
    """The turn's language. A Chinese turn passes over models that know only English."""
    settings: Settings = Settings()
    tools: Sequence[Tool] = ()
    """Read afresh for each round, so a tool may add others."""
    around_tools: Callable[[Message, Callable[[], Awaitable[Message]]], Awaitable[Message]] = (
        _at_once
    )
    """Wraps each round of tools. It gets the calls, and a function that runs them."""
    result_instead: Callable[[ToolCall], ToolResult | None] = lambda _: None
    """Asked before each tool runs. If it returns a result, the tool does not run."""
    reply_after_tools: Callable[[], str] = str
    """Called after each round of tools. Any text that it returns ends the turn, as its reply."""
    reminder_for: Callable[[str], str] = lambda _: ""
    """Gets a reply that calls no tool. Any text that it returns is sent to the model, once in a
    turn, and only the tool calls of that answer are used."""
    opening: Message | None = None
    """Takes the place of the model's first message. It is the reply, or its tool calls run."""
    output: type[BaseModel] | None = None
    """The reply must be JSON of this shape."""
    spoken: SpokenQuestion | None = None
    """The user's latest words. A model that speaks gets their audio in place of their text."""
    session: str | None = None
    """The conversation's id. Only a stateful provider is sent it."""
