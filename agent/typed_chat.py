"""A typed turn, as `/say` and `nevermute say` take it."""

import logging
import sqlite3
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from model_layer import AllModelsFailedError, Gateway, Message, Registry, Reply
from model_layer.events import Event, Trace
from model_layer.failover.health import Health

from .config import Config, Project
from .config.tools import import_tool
from .conversations import Conversations, new_session
from .errors import RefusedError
from .prompt import MAX_TEXT_CHARACTERS, build_request

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Turn:
    session: str
    events: AsyncGenerator[Event, None]


def checked_text(text: str) -> str:
    if not (text := text.strip()):
        raise RefusedError("empty_text", "the text is empty")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise RefusedError(
            "text_too_long",
            f"the text has {len(text)} characters; the limit is {MAX_TEXT_CHARACTERS}",
        )
    return text.encode(errors="replace").decode()  # a terminal can pass bytes that are not text


class TypedChat:
    def __init__(self, config: Config, conversations: Conversations) -> None:
        self._conversations = conversations
        self._registry = Registry(config.endpoints)
        health = Health()
        self._gateways = {
            project.id: Gateway(project.policy, self._registry, health=health)
            for project in config.projects.values()
        }

    async def resume(self, project: Project, session: str | None) -> tuple[str, list[Message]]:
        """The session and its history; a new one if `session` is not given."""
        if not session:
            return new_session(), []
        history = await self._conversations.history(project.id, session)
        if history is None:
            raise RefusedError(
                "unknown_session", "this session is unknown or has expired; leave it out to begin"
            )
        return session, history

    async def say(
        self, project: Project, text: str, session: str | None = None, trace: Trace | None = None
    ) -> Turn:
        """Refuse bad input at once; the model is asked when the turn's events are read."""
        question = Message.user(checked_text(text))
        session, history = await self.resume(project, session)
        return Turn(session, self._answer(project, session, history, question, trace))

    async def aclose(self) -> None:
        for gateway in self._gateways.values():
            await gateway.aclose()
        await self._registry.aclose()

    async def _answer(
        self,
        project: Project,
        session: str,
        history: list[Message],
        question: Message,
        trace: Trace | None,
    ) -> AsyncGenerator[Event, None]:
        tools = [import_tool(path) for path in project.tools]
        request = build_request(project, [*history, question], tools)
        try:
            async with aclosing(self._gateways[project.id].stream(request, trace=trace)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        await self._store(project, session, [question, *event.messages])
                    yield event
        except AllModelsFailedError as error:
            if error.messages:  # or asking again would run the tools again
                await self._store(project, session, [question, *error.messages])
            raise

    async def _store(self, project: Project, session: str, messages: list[Message]) -> None:
        try:
            await self._conversations.append(project.id, session, messages)
        except sqlite3.Error as error:  # a full disk should not cost the visitor the answer
            log.error("could not store a turn: %s", error)
