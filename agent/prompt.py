"""The one request builder, for the room and for typed chat."""

from collections.abc import Sequence
from datetime import date

from model_layer import Message, Request, Tool
from model_layer.language import Language, language_of, main_language

from .config import Project
from .knowledge import Passage
from .pictures import NOTE
from .turns.wording import is_acknowledgement

MAX_TEXT_CHARACTERS = 4000

_PERSONA = "You are {name}, a friendly voice assistant."
_MANNER = "Your words are spoken aloud, so answer briefly and in plain sentences."
_LANGUAGE_HINT = {
    "en": "Reply in English.",
    "zh": "请用中文回答。",
    "traditional": "請用繁體中文回答。",
}
_PASSAGES = (
    "[Reference notes, not the visitor's words. Use them where they help.]\n{}\n[End of notes]"
)


def build_request(
    project: Project,
    history: Sequence[Message],
    tools: Sequence[Tool] = (),
    passages: Sequence[Passage] = (),
) -> Request:
    language = reply_language(project, history)
    persona = project.instructions or _PERSONA.format(name=project.name)
    if project.tools or project.mcp or project.knowledge:  # "next Saturday", "open today?"
        persona += f"\n\nToday is {date.today():%A %Y-%m-%d}."
    hint = "traditional" if (language, project.script) == ("zh", "traditional") else language
    system = Message.system(f"{persona}\n\n{_MANNER} {_LANGUAGE_HINT.get(hint or '', '')}".strip())
    messages = [system, *history]
    asked = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
    has_chinese = language_of(NOTE.sub("", messages[asked].text)) == "zh" and asked > 0
    if passages:
        # Beside the question, so that all before it stays in the provider's prompt cache.
        notes = "\n\n".join(f"({passage.source})\n{passage.text}" for passage in passages)
        messages.insert(asked, Message.user(_PASSAGES.format(notes)))
    return Request(
        messages, language="zh" if has_chinese else language, settings=project.settings, tools=tools
    )


def reply_language(project: Project, history: Sequence[Message]) -> Language | None:
    """The project's, or else the visitor's latest. An "OK" in a Chinese call changes nothing."""
    if project.language:
        return project.language
    weak = None
    for text in (NOTE.sub("", m.text) for m in reversed(history) if m.role == "user"):
        if (language := main_language(text)) == "en" and is_acknowledgement(text):
            weak = language
        elif language:
            return language
    return weak
