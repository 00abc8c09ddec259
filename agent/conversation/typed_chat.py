"""Answers typed turns, for `/say` and `nevermute say`."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from model_layer import AllModelsFailedError, Image, Message, Registry, Reply
from model_layer.events import Event, Trace, TraceEvent
from model_layer.history import digest

from .. import logs
from ..cluster import Cluster
from ..config import Config, Project
from ..config.ticket import Ticket
from ..errors import RefusedError
from ..knowledge import Passage
from ..storage.conversations import new_session
from ..storage.store import CallLog, LocalStore
from ..storage.timeline import Timeline
from .assistant import MAX_TEXT_CHARACTERS, Assistant
from .conversation import Conversation

_STORING_SECONDS = 0.2  # so that a client which has its answer can find it in the records


def checked_text(text: str, limit: int = MAX_TEXT_CHARACTERS) -> str:
    if not (text := text.strip()):
        raise RefusedError("empty_text", "the text is empty")
    if len(text) > limit:
        raise RefusedError(
            "text_too_long",
            f"the text has {len(text)} characters; the limit is {limit}",
        )
    return text.encode(errors="replace").decode()  # a terminal can pass bytes that are not text


class TypedTurn:
    """One typed turn. Its question is stored only once it is answered, or a tool runs for it."""

    def __init__(
        self, assistant: Assistant, conversation: Conversation, question: Message, log: CallLog
    ) -> None:
        self.session = conversation.session
        self.passages: list[Passage] = []
        self._assistant, self._conversation, self._log = assistant, conversation, log
        self._unconfirmed = [question]
        self._timeline = Timeline("text", assistant.project.policy.primary)
        self._timeline.facts.heard = question.text

    async def events(self, trace: Trace | None = None) -> AsyncGenerator[Event, None]:
        def follow(event: TraceEvent) -> None:
            self._timeline.trace(event)
            if trace:
                trace(event)

        facts, said = self._timeline.facts, ""
        logs.label_this_task(call=self._log.call, turn=facts.id)
        request, self.passages = await self._conversation.request(self._unconfirmed, self._confirm)
        try:
            async with aclosing(self._assistant.gateway.stream(request, trace=follow)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        reply = event
                    else:
                        said += event.text
                        yield event
            self._conversation.add(await self._confirm(reply.messages[-1]))
        except AllModelsFailedError:
            facts.failed = True
            await self._conversation.stored()
            raise
        except BaseException:
            facts.interrupted = True
            raise
        finally:
            facts.reply, facts.passages = said, [passage.source for passage in self.passages]
            kept = self._log.keep(self._timeline.record())
        await asyncio.wait([kept], timeout=_STORING_SECONDS)
        await self._conversation.stored()
        yield reply

    async def _confirm(self, message: Message) -> Message:
        if self._unconfirmed:
            self._conversation.add(self._unconfirmed.pop())
        return message


class TypedChat:
    def __init__(self, config: Config, store: LocalStore) -> None:
        self.config, self._store = config, store
        self.cluster = cluster = Cluster(config)
        self._registry = registry = Registry(config.endpoints, limits=cluster.limits)
        self._assistants = {
            p.id: Assistant(p, registry, cluster.health) for p in config.projects.values()
        }

    async def start(self) -> None:
        await self.cluster.start()
        for assistant in self._assistants.values():
            assistant.start()

    async def resume(self, project: Project, session: str | None) -> tuple[str, list[Message]]:
        """The session and its history; a new one if `session` is not given."""
        if not session:
            if await self._store.conversations.count() >= (most := self.config.max_sessions):
                raise RefusedError(
                    "too_many_sessions", f"the server holds its limit of {most} conversations"
                )
            return new_session(), []
        history = await self._store.history(project.id, session)
        if history is None:
            raise RefusedError(
                "unknown_session", "this session is unknown or has expired; leave it out to begin"
            )
        return session, history

    async def say(
        self, project: Project, text: str, session: str | None = None, images: Sequence[Image] = ()
    ) -> TypedTurn:
        """Refuse bad input at once; the model is asked when the turn's events are read."""
        question = Message.user("" if images and not text.strip() else checked_text(text), *images)
        if (assistant := self._assistants.get(project.id)) is None:  # removed by a config edit
            raise RefusedError("unknown_project", f"there is no project {project.id!r}")
        session, history = await self.resume(project, session)
        ticket = Ticket(project=project.id, session=session, visitor="")
        call = f"say-{project.id}-{digest(session)}"  # hashed, to keep the session secret
        log = CallLog(self._store, call, ticket, self.config.keeps_transcripts, "typed")
        return TypedTurn(
            assistant, Conversation(assistant, self._store, session, history), question, log
        )

    async def aclose(self) -> None:
        for assistant in self._assistants.values():
            await assistant.aclose()
        await self._registry.aclose()
        await self.cluster.aclose()
