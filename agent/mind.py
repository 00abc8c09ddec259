"""What a project thinks with: its models, tools and knowledge. Conversations share one."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from model_layer import (
    AllModelsFailedError,
    Gateway,
    Image,
    Message,
    ModelError,
    Registry,
    Request,
    Settings,
)
from model_layer.failover.health import Health

from .config import Project
from .config.imports import load_tool
from .errors import SetupError
from .knowledge import Knowledge, Passage
from .prompt import build_request
from .toolbox import Toolbox

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MOST_PASSAGE_TOKENS = 1500
_CLOSING_SECONDS = 5  # for a tool to finish and be remembered
_DESCRIBE = "Say in one short line what this picture shows, with any words in it that matter."


class Mind:
    def __init__(self, project: Project, registry: Registry, health: Health | None = None) -> None:
        self.project, self._registry = project, registry
        self.gateway = Gateway(project.policy, registry, health=health)
        self._toolbox = Toolbox([load_tool(tool) for tool in project.tools], project.mcp)
        self._knowledge: asyncio.Task[Knowledge] | None = None
        self._chores: set[asyncio.Task[Any]] = set()

    def wake(self) -> None:
        """Connect and index now, so that the first turn need not."""
        self._toolbox.start()
        if self.project.knowledge and not self._knowledge:
            self._knowledge = self.see_through(asyncio.to_thread(Knowledge, self.project.knowledge))

    async def request(self, history: Sequence[Message]) -> tuple[Request, list[Passage]]:
        """With the passages that it holds. The list grows if the model searches for more."""
        self.wake()
        tools, passages = await self._toolbox.offer(history), []
        if knowledge := await self._indexed():
            room = min(_MOST_PASSAGE_TOKENS, self.gateway.least_room(self.project.settings) // 4)
            passages = knowledge.passages(history, room)
            tools += filter(None, [knowledge.search_tool(passages, room)])
        return build_request(self.project, history, tools, passages), passages

    async def prime(self, history: Sequence[Message]) -> None:
        """Have the primary read the prompt so far into its cache. Only for one that is free."""
        request, _ = await self.request([*history, Message.user("Hi")])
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

    def see_through(self, chore: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """Run it to its end, even if the turn that began it is interrupted."""
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)
        return task

    async def aclose(self) -> None:
        if self._chores:
            _, unfinished = await asyncio.wait(self._chores, timeout=_CLOSING_SECONDS)
            for task in unfinished:
                task.cancel()
        await self._toolbox.aclose()
        await self.gateway.aclose()

    async def _indexed(self) -> Knowledge | None:
        try:
            return await asyncio.shield(self._knowledge) if self._knowledge else None
        except SetupError as error:  # the folder has changed since start-up checked it
            log.error("answering without knowledge: %s", error)
            return None
