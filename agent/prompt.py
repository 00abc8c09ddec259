"""The one request builder, for the room and for typed chat."""

from collections.abc import Sequence

from model_layer import Message, Request, Tool
from model_layer.language import Language, language_of, main_language

from .config import Project

MAX_TEXT_CHARACTERS = 4000

_PERSONA = "You are {name}, a friendly voice assistant."
_MANNER = "Your words are spoken aloud, so answer briefly and in plain sentences."
_LANGUAGE_HINT: dict[Language, str] = {"en": "Reply in English.", "zh": "请用中文回答。"}


def build_request(
    project: Project, history: Sequence[Message], tools: Sequence[Tool] = ()
) -> Request:
    turns = [message for message in history if message.role != "system"]
    language = reply_language(project, turns)
    persona = project.instructions or _PERSONA.format(name=project.name)
    hint = _LANGUAGE_HINT[language] if language else ""
    system = Message.system(f"{persona}\n\n{_MANNER} {hint}".strip())
    has_chinese = bool(turns) and language_of(turns[-1].text) == "zh"
    return Request(
        (system, *turns),
        language="zh" if has_chinese else language,
        settings=project.settings,
        tools=tools,
    )


def reply_language(project: Project, history: Sequence[Message]) -> Language | None:
    """The project's language, or else the one in which the visitor last said any words."""
    said = (main_language(m.text) for m in reversed(history) if m.role == "user")
    return project.language or next(filter(None, said), None)
