"""A typed turn, as `/say` and `nevermute say` take it."""

import logging
import sqlite3
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from model_layer import Gateway, Message, Registry, Reply
from model_layer.events import Event

from .config import Config, Project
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
        self._gateways = {
            project.id: Gateway(project.policy, self._registry)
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

    async def say(self, project: Project, text: str, session: str | None = None) -> Turn:
        """Refuse bad input at once; the model is asked when the turn's events are read."""
        question = Message.user(checked_text(text))
        session, history = await self.resume(project, session)
        return Turn(session, self._answer(project, session, history, question))

    async def aclose(self) -> None:
        await self._registry.aclose()

    async def _answer(
        self, project: Project, session: str, history: list[Message], question: Message
    ) -> AsyncGenerator[Event, None]:
        request = build_request(project, [*history, question])
        async with aclosing(self._gateways[project.id].stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    await self._store(project, session, [question, Message.assistant(event.text)])
                yield event

    async def _store(self, project: Project, session: str, messages: list[Message]) -> None:
        try:
            await self._conversations.append(project.id, session, messages)
        except sqlite3.Error as error:  # a full disk should not cost the visitor the answer
            log.error("could not store a turn: %s", error)
