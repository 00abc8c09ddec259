"""A typed turn, as `/say` and `nevermute say` take it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from model_layer import AllModelsFailedError, Image, Message, Registry, Reply
from model_layer.events import Event, Trace, TraceEvent
from model_layer.ledger import digest

from . import logs
from .config import Config, Project
from .dialogue import Dialogue
from .errors import RefusedError
from .fleet import Fleet
from .knowledge import Passage
from .mind import Mind
from .prompt import MAX_TEXT_CHARACTERS
from .storage.call_log import CallLog
from .storage.conversations import new_session
from .storage.store import LocalStore
from .ticket import Ticket
from .timeline import Timeline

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


class Turn:
    """Its question is kept only once it has been answered, or a tool has run for it."""

    def __init__(self, mind: Mind, dialogue: Dialogue, question: Message, log: CallLog) -> None:
        self.session = dialogue.session
        self.passages: list[Passage] = []
        self._mind, self._dialogue, self._log = mind, dialogue, log
        self._unconfirmed = [question]
        self._timeline = Timeline("text", mind.project.policy.primary)
        self._timeline.facts.heard = question.text

    async def events(self, trace: Trace | None = None) -> AsyncGenerator[Event, None]:
        def follow(event: TraceEvent) -> None:
            self._timeline.trace(event)
            if trace:
                trace(event)

        facts, said = self._timeline.facts, ""
        logs.label_this_task(call=self._log.call, turn=facts.id)
        request, self.passages = await self._dialogue.request(self._unconfirmed, self._confirm)
        try:
            async with aclosing(self._mind.gateway.stream(request, trace=follow)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        reply = event
                    else:
                        said += event.text
                        yield event
            self._dialogue.add(await self._confirm(reply.messages[-1]))
        except AllModelsFailedError:
            facts.failed = True
            await self._dialogue.stored()
            raise
        except BaseException:
            facts.interrupted = True
            raise
        finally:
            facts.reply, facts.passages = said, [passage.source for passage in self.passages]
            kept = self._log.keep(self._timeline.record())
        await asyncio.wait([kept], timeout=_STORING_SECONDS)
        await self._dialogue.stored()
        yield reply

    async def _confirm(self, message: Message) -> Message:
        if self._unconfirmed:
            self._dialogue.add(self._unconfirmed.pop())
        return message


class TypedChat:
    def __init__(self, config: Config, store: LocalStore) -> None:
        self.config, self._store = config, store
        self.fleet = fleet = Fleet(config)
        self._registry = registry = Registry(config.endpoints, limits=fleet.limits)
        self._minds = {p.id: Mind(p, registry, fleet.health) for p in config.projects.values()}

    async def wake(self) -> None:
        await self.fleet.start()
        for mind in self._minds.values():
            mind.wake()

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
    ) -> Turn:
        """Refuse bad input at once; the model is asked when the turn's events are read."""
        question = Message.user("" if images and not text.strip() else checked_text(text), *images)
        if (mind := self._minds.get(project.id)) is None:  # an edit has just removed it
            raise RefusedError("unknown_project", f"there is no project {project.id!r}")
        session, history = await self.resume(project, session)
        ticket = Ticket(project=project.id, session=session, visitor="")
        call = f"say-{project.id}-{digest(session)}"  # which must not give the session away
        log = CallLog(self._store, call, ticket, self.config.keeps_transcripts, "typed")
        return Turn(mind, Dialogue(mind, self._store, session, history), question, log)

    async def aclose(self) -> None:
        for mind in self._minds.values():
            await mind.aclose()
        await self._registry.aclose()
        await self.fleet.aclose()
