"""Answers typed turns, for `/say` and `nevermute say`."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any

from model_layer import Gateway, Image, Message, Registry
from model_layer.history import digest

from ..cluster import Cluster
from ..config import Config, Project
from ..config.ticket import Ticket
from ..errors import RefusedError
from ..storage import budget
from ..storage.conversations import VisitorOf, new_session
from ..storage.database import or_default
from ..storage.events import EndFacts
from ..storage.keyed_turns import TurnKey
from ..storage.schema import Step
from ..storage.store import CallLog, LocalStore
from ..storage.timeline import Timeline
from .assistant import MAX_TEXT_CHARACTERS, Assistant
from .call_summary import NoAnswerError, summarise
from .typed_turn import TypedTurn


def checked_text(text: str, limit: int = MAX_TEXT_CHARACTERS) -> str:
    if not (text := text.strip()):
        raise RefusedError("empty_text", "the text is empty")
    if len(text) > limit:
        raise RefusedError(
            "text_too_long",
            f"the text has {len(text)} characters; the limit is {limit}",
        )
    return text.encode(errors="replace").decode()  # a terminal can pass bytes that are not text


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

    async def summarise(self, call: EndFacts) -> tuple[list[Step], bool]:
        """Fills in the call's summary and fields, if the budget allows.

        Returns the requests, and whether an outage has left the fields unknown.
        """
        if call.transcript is None or not (assistant := self._assistants.get(call.project)):
            return [], False
        project, requests = assistant.project, Timeline("agent", primary="")
        values, may_try_again = dict.fromkeys(project.extract), False
        if not await budget.exceeded(self._store, project, None):
            ticket = await self._store.records.ticket_of(call.call)
            timezone = project.timezone or (ticket.timezone if ticket else None)
            async with AsyncExitStack() as own:
                gateway = assistant.gateway
                if project.extract and project.policy.asks_once:  # it would send no such request
                    gateway = Gateway(replace(project.policy, max_attempts=2), self._registry)
                    await own.enter_async_context(aclosing(gateway))
                asking = summarise(call, gateway, requests.trace, project.extract, timezone)
                try:
                    call.summary, values = await asking
                except NoAnswerError:
                    may_try_again = bool(project.extract)
        call.extracted = values or None
        return requests.record().steps, may_try_again

    async def issue_session(
        self,
        project: Project,
        context: Mapping[str, Any],
        visitor: str | None = None,
        number: str | None = None,
    ) -> str:
        """A new session that holds `context`, and opens its conversation with no key."""
        await self.check_capacity()
        return await self._store.conversations.issue(project.id, context, visitor, number)

    async def resume(self, project: Project, session: str | None) -> Ticket:
        """A ticket for the session. With no session, it starts a new one."""
        if not session:
            await self.check_capacity()
            return Ticket(
                project=project.id, session=new_session(), visitor="", is_new_session=True
            )
        if not await self._store.conversations.exists(project.id, session):
            raise RefusedError(
                "unknown_session", "this session is unknown or has expired; leave it out to begin"
            )
        context = await self._store.context(project.id, session) or {}
        named = await self._store.read(VisitorOf(project=project.id, session=session))
        return Ticket(
            project=project.id, session=session, visitor="", visitor_id=named, context=context
        )

    async def check_budget(self, project: Project, call: str | None = None) -> None:
        if limit := await budget.exceeded(self._store, project, call):
            raise RefusedError("budget_exceeded", f"this project's {limit} budget has been spent")

    async def say(
        self,
        project: Project,
        text: str,
        session: str | None = None,
        images: Sequence[Image] = (),
        idempotency_key: str = "",
        timezone: str | None = None,
        message_id: str = "",
    ) -> TypedTurn:
        """Refuse bad input at once; the model is asked when the turn's events are read."""
        question = Message.user("" if images and not text.strip() else checked_text(text), *images)
        question = replace(question, id=message_id)
        if (assistant := self._assistants.get(project.id)) is None:  # removed by a config edit
            raise RefusedError("unknown_project", f"there is no project {project.id!r}")
        ticket, key = await self.resume(project, session), None
        ticket.timezone = timezone
        if idempotency_key:
            request = (question.text, [image.url for image in images])
            key = TurnKey.of(idempotency_key, project.id, session, request)
            ticket.session = await self._store.conversations.reserve(key, ticket.session)
            ticket.is_new_session = False  # a repeat of this request may be using it

        async def admit() -> str:
            """The id of the turn's record. The session is hashed in it, to keep it secret."""
            call = f"say-{project.id}-{digest(ticket.session)}"
            if not ticket.is_new_session:
                call = await self._store.records.typed_call_id(call, ticket.session)
            if not (key and await self._store.conversations.answer(key)):
                await self.check_budget(project, call)
            return call

        log = CallLog(self._store, await admit(), ticket, "typed")
        return TypedTurn(assistant, self._store, log, question, key, admit)

    async def aclose(self) -> None:
        for assistant in self._assistants.values():
            await assistant.aclose()
        await self._registry.aclose()
        await self.cluster.aclose()

    async def check_capacity(self) -> None:
        count = await or_default(self._store.conversations.count(), 0)
        if count >= (most := self.config.max_sessions):
            raise RefusedError(
                "too_many_sessions", f"the server holds its limit of {most} conversations"
            )
