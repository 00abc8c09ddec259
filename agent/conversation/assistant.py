"""A project's models, tools and knowledge. Builds the model request for each turn."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from model_layer import (
    AllModelsFailedError,
    Gateway,
    Image,
    Message,
    ModelError,
    Registry,
    Request,
    Settings,
    Tool,
)
from model_layer.failover.health import Health
from model_layer.language import Language, language_of, main_language, words_of
from model_layer.tasks import TaskSet

from ..config import Project
from ..errors import SetupError
from ..knowledge import Knowledge, Passage
from ..text.acknowledgements import is_acknowledgement
from ..tools import Toolbox
from ..tools.definitions import load_tool
from .pictures import NOTE
from .templates import filled

log = logging.getLogger(__name__)


_MOST_PASSAGE_TOKENS = 1500
_CLOSING_SECONDS = 5  # for a running tool to finish and have its result stored
_DESCRIBE = "Say in one short line what this picture shows, with any words in it that matter."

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


class Assistant:
    def __init__(self, project: Project, registry: Registry, health: Health | None = None) -> None:
        self.project, self._registry = project, registry
        self.gateway = Gateway(project.policy, registry, health=health)
        self._toolbox = Toolbox([load_tool(tool) for tool in project.tools], project.mcp)
        self._knowledge: asyncio.Task[Knowledge | None] | None = None
        self.tasks = TaskSet()
        """Work that must finish even if the turn that started it is interrupted."""

    def start(self) -> None:
        """Starts connecting to MCP servers and indexing, so the first turn need not wait."""
        self._toolbox.start()
        if self.project.knowledge and not self._knowledge:
            self._knowledge = self.tasks.start(asyncio.to_thread(_index, self.project.knowledge))

    async def request(
        self, history: Sequence[Message], context: Mapping[str, Any] | None = None
    ) -> tuple[Request, list[Passage]]:
        """The request and its passages. The list grows if the model searches for more."""
        self.start()
        tools, passages = await self._toolbox.offer(history), []
        if self._knowledge and (knowledge := await asyncio.shield(self._knowledge)):
            room = min(_MOST_PASSAGE_TOKENS, self.gateway.least_room(self.project.settings) // 4)
            passages = knowledge.passages(history, room)
            tools += filter(None, [knowledge.search_tool(passages, room)])
        return build_request(self.project, history, tools, passages, context), passages

    async def warm(
        self,
        history: Sequence[Message],
        context: Mapping[str, Any] | None = None,
        *,
        is_local: bool,
    ) -> None:
        """Open connections. A local model also reads the prompt into its cache."""
        await self.gateway.warm()
        if not (is_local and self.project.policy.primary.startswith("local:")):
            return
        request, _ = await self.request([*history, Message.user("Hi")], context)
        request = replace(request, settings=Settings(max_output_tokens=1))
        with suppress(ModelError):
            async for _event in self._registry.resolve(self.project.policy.primary).stream(request):
                pass

    async def describe(self, image: Image) -> str:
        request = Request([Message.user(_DESCRIBE, image)], settings=Settings(max_output_tokens=80))
        try:
            return await self.gateway.aside(request)
        except AllModelsFailedError as error:
            log.warning("a picture is remembered with no summary, since %s", error)
            return ""

    async def aclose(self) -> None:
        await self.tasks.wait(_CLOSING_SECONDS)
        self.tasks.cancel()
        await self._toolbox.aclose()
        await self.gateway.aclose()


def _index(folder: Path) -> Knowledge | None:
    try:
        return Knowledge(folder)
    except SetupError as error:  # the folder has changed since start-up checked it
        log.error("answering without knowledge: %s", error)
        return None


def build_request(
    project: Project,
    history: Sequence[Message],
    tools: Sequence[Tool] = (),
    passages: Sequence[Passage] = (),
    context: Mapping[str, Any] | None = None,
) -> Request:
    language = reply_language(project, history)
    persona = filled(project.instructions or "", context or {}) or _PERSONA.format(
        name=project.name
    )
    if project.timezone:
        persona += f"\n\nIt is now {project.local_time():%A %Y-%m-%d %H:%M} in {project.timezone}."
    elif project.tools or project.mcp or project.knowledge:  # "next Saturday", "open today?"
        persona += f"\n\nToday is {project.local_time():%A %Y-%m-%d}."
    hint = "traditional" if (language, project.script) == ("zh", "traditional") else language
    system = Message.system(f"{persona}\n\n{_MANNER} {_LANGUAGE_HINT.get(hint or '', '')}".strip())
    messages = [system, *history]
    asked = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
    has_chinese = language_of(NOTE.sub("", messages[asked].text)) == "zh" and asked > 0
    if passages:
        # Put them just before the question, so earlier messages stay in the prompt cache.
        notes = "\n\n".join(f"({passage.source})\n{passage.text}" for passage in passages)
        messages.insert(asked, Message.user(_PASSAGES.format(notes)))
    return Request(
        messages, language="zh" if has_chinese else language, settings=project.settings, tools=tools
    )


def reply_language(project: Project, history: Sequence[Message]) -> Language | None:
    """The project's language, or else the visitor's latest. "OK", "嗯" and names count last."""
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
