"""Answers typed turns, for `/say` and `nevermute say`."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from model_layer import AllModelsFailedError, Image, Message, Registry, Reply
from model_layer.events import Event, Trace, TraceEvent
from model_layer.history import digest

from .. import logs
from ..api import Card, End, HandOver
from ..cluster import Cluster
from ..config import Config, Project
from ..config.ticket import Ticket
from ..errors import RefusedError
from ..knowledge import Passage
from ..storage import budget
from ..storage.conversations import new_session
from ..storage.events import Utterance
from ..storage.schema import Step
from ..storage.store import CallLog, LocalStore
from ..storage.timeline import Timeline
from .assistant import MAX_TEXT_CHARACTERS, Assistant
from .call_summary import summarise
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

    def __init__(self, conversation: Conversation, question: Message, log: CallLog) -> None:
        self.session = conversation.session
        self.passages: list[Passage] = []
        self.cards: list[Card] = []
        self.ends_call = self.asks_for_person = False
        self._assistant, self._conversation, self._log = conversation.assistant, conversation, log
        self._unconfirmed = [question]
        self._timeline = Timeline("text", self._assistant.project.policy.primary)
        self._timeline.facts.heard = question.text

    async def events(self, trace: Trace | None = None) -> AsyncGenerator[Event, None]:
        def follow(event: TraceEvent) -> None:
            self._timeline.trace(event)
            if trace:
                trace(event)

        facts, said = self._timeline.facts, ""
        logs.label_this_task(call=self._log.call, turn=facts.id)
        self._log.start()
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
            kept = self._assistant.tasks.start(self._finish())
        await asyncio.wait([kept])
        await self._conversation.stored()
        yield reply

    async def _finish(self) -> None:
        """Records the turn once its tools have finished, even if the client has left."""
        await self._conversation.tools_finished()
        kept = self._log.keep(self._timeline.record())
        self._follow_tools()
        await asyncio.wait([kept], timeout=_STORING_SECONDS)
        if limit := await budget.exceeded(self._log.store, self._assistant.project, self._log.call):
            self.ends_call = True
            self._log.end(f"it reached its {limit} budget", is_complete=True)

    def _follow_tools(self) -> None:
        while not self._conversation.actions.empty():
            match self._conversation.actions.get_nowait():
                case Card() as card:
                    self.cards.append(card)
                case HandOver(reason):
                    self.asks_for_person = True
                    self._log.note_handover("waiting", reason)
                case End():
                    self.ends_call = True
        if self.ends_call:
            self._log.end("a tool ended it", is_complete=True)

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

    async def summarise(
        self, project_id: str, said: Sequence[Utterance]
    ) -> tuple[str | None, list[Step]]:
        """A call's summary, if the budget allows one, and the requests that it took."""
        assistant, requests = self._assistants.get(project_id), Timeline("agent", primary="")
        if assistant is None or await budget.exceeded(self._store, assistant.project, None):
            return None, []
        return await summarise(said, assistant.gateway, requests.trace), requests.record().steps

    async def issue_session(self, project: Project, context: Mapping[str, Any]) -> str:
        """A new session that holds `context`, and opens its conversation with no key."""
        await self._check_capacity()
        return await self._store.conversations.issue(project.id, context)

    async def resume(self, project: Project, session: str | None) -> tuple[Ticket, list[Message]]:
        """A ticket for the session, and its history. With no session, it starts a new one."""
        if not session:
            await self._check_capacity()
            return Ticket(project=project.id, session=new_session(), visitor=""), []
        history = await self._store.history(project.id, session)
        if history is None:
            raise RefusedError(
                "unknown_session", "this session is unknown or has expired; leave it out to begin"
            )
        context = await self._store.conversations.context(project.id, session) or {}
        return Ticket(project=project.id, session=session, visitor="", context=context), history

    async def check_budget(self, project: Project, call: str | None = None) -> None:
        if limit := await budget.exceeded(self._store, project, call):
            raise RefusedError("budget_exceeded", f"this project's {limit} budget has been spent")

    async def say(
        self, project: Project, text: str, session: str | None = None, images: Sequence[Image] = ()
    ) -> TypedTurn:
        """Refuse bad input at once; the model is asked when the turn's events are read."""
        question = Message.user("" if images and not text.strip() else checked_text(text), *images)
        if (assistant := self._assistants.get(project.id)) is None:  # removed by a config edit
            raise RefusedError("unknown_project", f"there is no project {project.id!r}")
        ticket, history = await self.resume(project, session)
        # The session is hashed, to keep it secret.
        call = await self._store.records.typed_call_id(f"say-{project.id}-{digest(ticket.session)}")
        await self.check_budget(project, call)
        log = CallLog(self._store, call, ticket, self.config.keeps_transcripts, "typed")
        conversation = Conversation(
            assistant, self._store, ticket.session, history, context=ticket.context
        )
        return TypedTurn(conversation, question, log)

    async def aclose(self) -> None:
        for assistant in self._assistants.values():
            await assistant.aclose()
        await self._registry.aclose()
        await self.cluster.aclose()

    async def _check_capacity(self) -> None:
        if await self._store.conversations.count() >= (most := self.config.max_sessions):
            raise RefusedError(
                "too_many_sessions", f"the server holds its limit of {most} conversations"
            )
