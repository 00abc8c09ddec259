"""The one request builder, for the room and for typed chat."""

from collections.abc import Sequence

from model_layer import Message, Request
from model_layer.language import Language, language_of, main_language

from .config import Project

MAX_TEXT_CHARACTERS = 4000

_HISTORY_BYTES = 18_000  # about 6,000 tokens in either language, which the smallest window takes
_PERSONA = "You are {name}, a friendly voice assistant."
_MANNER = "Your words are spoken aloud, so answer briefly and in plain sentences."
_LANGUAGE_HINT: dict[Language, str] = {"en": "Reply in English.", "zh": "请用中文回答。"}


def build_request(project: Project, history: Sequence[Message]) -> Request:
    turns = _recent([message for message in history if message.role != "system"])
    language = reply_language(project, turns)
    persona = project.instructions or _PERSONA.format(name=project.name)
    hint = _LANGUAGE_HINT[language] if language else ""
    system = Message.system(f"{persona}\n\n{_MANNER} {hint}".strip())
    has_chinese = bool(turns) and language_of(turns[-1].text) == "zh"
    return Request((system, *turns), language="zh" if has_chinese else language)


def reply_language(project: Project, history: Sequence[Message]) -> Language | None:
    """The project's language, or else the one in which the visitor last said any words."""
    said = (main_language(m.text) for m in reversed(history) if m.role == "user")
    return project.language or next(filter(None, said), None)


def _recent(turns: list[Message]) -> list[Message]:
    size = 0
    for index in reversed(range(len(turns))):
        size += len(turns[index].text.encode())
        if size > _HISTORY_BYTES:
            return turns[min(index + 1, len(turns) - 1) :]
    return turns
