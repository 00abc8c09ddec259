"""The one request builder, for the room and for typed chat."""

import re
from collections.abc import Sequence
from datetime import date

from model_layer import Message, Request, Tool
from model_layer.language import Language, language_of, main_language, words_of

from .config import Project
from .knowledge import Passage
from .pictures import NOTE
from .text.acknowledgements import is_acknowledgement

MAX_TEXT_CHARACTERS = 4000

_PERSONA = "You are {name}, a friendly voice assistant."
_MANNER = "Your words are spoken aloud, so answer briefly and in plain sentences."
_LANGUAGE_HINT = {
    "en": "Reply in English.",
    "zh": "请用中文回答。",
    "traditional": "請用繁體中文回答。",
}
# A name, a brand or a code, as in "Wang Li", "iPhone" or "A123", belongs to neither language.
_NAME = re.compile(r"(?:[A-Z][a-z]+ ){1,2}[A-Z][a-z]+|[A-Za-z\d-]*(?:[a-z][A-Z]|[A-Z]{2}|\d)[\w-]*")
_ENGLISH = {"hello", "hi", "good", "english", "please", "you", "me", "what", "why", "how", "help"}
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
    """The project's, or else the visitor's latest. An "OK", a "嗯" or a name changes nothing."""
    if project.language:
        return project.language
    weak = None
    for text in (NOTE.sub("", m.text) for m in reversed(history) if m.role == "user"):
        if (language := main_language(text)) and _shows_no_language(text):
            weak = weak or language
        elif language:
            return language
    return weak


def _shows_no_language(text: str) -> bool:
    words = words_of(text)
    if language_of(text) == "zh":
        return set(words) <= set("嗯恩哦噢喔啊呃唔哈")
    is_name = _NAME.fullmatch(text.strip(" .!?。")) and _ENGLISH.isdisjoint(words)
    return bool(is_name) or is_acknowledgement(text)
