"""A project's models, tools and knowledge. Builds the model request for each turn."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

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
from model_layer.context_window import ContextWindow
from model_layer.events import Trace
from model_layer.failover.health import Health
from model_layer.language import language_of
from model_layer.tasks import TaskSet

from ..config import Project
from ..knowledge import Passage
from ..knowledge.retriever import Retriever
from ..text.templates import filled
from ..tools import Toolbox
from ..tools.definitions import load_tool
from .pictures import NOTE
from .reply_language import reply_language

log = logging.getLogger(__name__)


_MOST_PASSAGE_TOKENS = 1500
_CLOSING_SECONDS = 5  # for a turn to be recorded, once its tools have finished
_DESCRIBE = "Say in one short line what this picture shows, with any words in it that matter."

MAX_TEXT_CHARACTERS = 4000
MESSAGE_ID = r"^[A-Za-z0-9_-]{0,64}$"
"""The id that a client may give to its message."""

_PERSONA = "You are {name}, a friendly voice assistant."
_MANNER = "Your words are spoken aloud, so answer briefly and in plain sentences."
_TELEPHONE = (
    "This is a telephone call. The caller has no screen, so never refer to one, or to links, "
    "typing or pictures. A message of digits alone was pressed on their keypad."
)
_PASSAGES = (
    "[Reference notes, not the visitor's words. Use them where they help.]\n{}\n[End of notes]"
)


class Assistant:
    def __init__(self, project: Project, registry: Registry, health: Health | None = None) -> None:
        self.project, self._registry = project, registry
        self.gateway = Gateway(project.policy, registry, health=health)
        self.toolbox = Toolbox([load_tool(tool) for tool in project.tools], project.mcp)
        folder = project.knowledge
        self.retriever = (
            Retriever(folder, project.embeddings, project.languages) if folder else None
        )
        self.tasks = TaskSet()
        """Work that must finish even if the turn that started it is interrupted."""
        self.running_tools = TaskSet(logs_failures=False)

    def start(self) -> None:
        """Starts connecting to MCP servers and indexing, so the first turn need not wait."""
        self.toolbox.start()
        if self.retriever:
            self.retriever.start()

    @property
    def passage_tokens(self) -> int:
        return min(_MOST_PASSAGE_TOKENS, self.gateway.least_room(self.project.settings) // 4)

    @property
    def largest_window(self) -> int:
        request = Request((), settings=self.project.settings)
        models = map(self._registry.resolve, self.gateway.policy.chain)
        return max(ContextWindow.of(model, request).size for model in models)

    async def request(
        self,
        history: Sequence[Message],
        context: Mapping[str, Any] | None = None,
        timezone: str | None = None,
        state: Mapping[str, Any] | None = None,
        now: datetime | None = None,
    ) -> tuple[Request, list[Passage]]:
        """The request and its passages. The list grows if the model searches for more."""
        self.start()
        tools, passages = await self.toolbox.offer(history, state), list[Passage]()
        if self.retriever:
            passages, search_tool = await self.retriever.search(history, self.passage_tokens)
            if search_tool and self.gateway.calls_tools:
                tools.append(search_tool)
        request = build_request(self.project, history, tools, passages, context, timezone, now)
        return request, passages

    async def warm(
        self,
        history: Sequence[Message],
        context: Mapping[str, Any] | None = None,
        timezone: str | None = None,
        *,
        is_local: bool,
    ) -> None:
        """Open connections. A local model also reads the prompt into its cache."""
        await self.gateway.warm()
        if not (is_local and self.project.policy.primary.startswith("local:")):
            return
        request, _ = await self.request([*history, Message.user("Hi")], context, timezone)
        request = replace(request, settings=Settings(max_output_tokens=1))
        with suppress(ModelError):
            async for _event in self._registry.resolve(self.project.policy.primary).stream(request):
                pass

    async def describe(self, image: Image, trace: Trace | None = None) -> str:
        request = Request([Message.user(_DESCRIBE, image)], settings=Settings(max_output_tokens=80))
        try:
            return await self.gateway.aside(request, trace=trace)
        except AllModelsFailedError as error:
            log.warning("a picture is remembered with no summary, since %s", error)
            return ""

    async def aclose(self) -> None:
        """A running tool finishes first, within its own timeout."""
        if self.running_tools:
            log.info("waiting for a running tool to finish")
        while self.running_tools:
            await self.running_tools.wait()
        await self.tasks.wait(_CLOSING_SECONDS)
        self.tasks.cancel()
        await self.toolbox.aclose()
        if self.retriever:
            await self.retriever.aclose()
        await self.gateway.aclose()


def for_telephone(project: Project) -> Project:
    """The project as a telephone has it: with no screen, no face and no button to hold."""
    persona = project.instructions or _PERSONA.format(name=project.name)
    face = project.face.model_copy(update={"plugin": None})
    changes = {"instructions": f"{persona}\n\n{_TELEPHONE}", "turn_taking": "auto", "face": face}
    return project.model_copy(update=changes)


def build_request(
    project: Project,
    history: Sequence[Message],
    tools: Sequence[Tool] = (),
    passages: Sequence[Passage] = (),
    context: Mapping[str, Any] | None = None,
    timezone: str | None = None,
    now: datetime | None = None,
) -> Request:
    """`timezone` is the visitor's."""
    language = reply_language(project, history)
    persona = filled(project.instructions or "", context or {}) or _PERSONA.format(
        name=project.name
    )
    now = now or local_time(time.time(), project.timezone or timezone)
    if project.timezone:
        persona += f"\n\nIt is now {now:%A %Y-%m-%d %H:%M} in {project.timezone}."
    elif project.tools or project.mcp or project.knowledge:  # "next Saturday", "open today?"
        persona += f"\n\nToday is {now:%A %Y-%m-%d}."
    system = Message.system(f"{persona}\n\n{_MANNER} {language.order}".strip())
    messages = [system, *history]
    asked = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
    # A model that knows only English cannot take a question with any Chinese in it.
    has_chinese = asked > 0 and language_of(NOTE.sub("", messages[asked].text)) == "zh"
    code = "zh" if has_chinese and language.code in (None, "en") else language.code
    if passages:
        # Put them just before the question, so earlier messages stay in the prompt cache.
        notes = "\n\n".join(f"({passage.source})\n{passage.text}" for passage in passages)
        messages.insert(asked, Message.user(_PASSAGES.format(notes)))
    return Request(messages, language=code, settings=project.settings, tools=tools)


def local_time(moment: float, timezone: str | None) -> datetime:
    """The time in that zone, or else in this machine's. A visitor may name an unknown zone."""
    with suppress(LookupError, ValueError, OSError):
        if timezone:
            return datetime.fromtimestamp(moment, ZoneInfo(timezone))
    return datetime.fromtimestamp(moment).astimezone()
