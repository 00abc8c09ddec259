"""A turn through `/say`. The turns of a conversation run in order, on whichever server."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace

from pydantic import BaseModel

from model_layer import AllModelsFailedError, Message, Reply, Request, TextDelta
from model_layer.events import Event, Trace, TraceEvent

from .. import logs
from ..api import Card, End, HandOver
from ..storage import budget
from ..storage.keyed_turns import KeepAnswer, TurnKey
from ..storage.store import CallLog, LocalStore
from . import events
from .assistant import Assistant
from .confirmation import Confirm
from .conversation import Conversation
from .ownership import TurnLease
from .turn import Turn

_STORING_SECONDS = 1.0  # so that a client which has its answer can find it in the records


class Effects(BaseModel):
    """What a turn gives besides its reply."""

    passages: list[str] = []
    cards: list[Card] = []
    confirm: Confirm | None = None
    ends_call: bool = False
    handovers: list[str] = []
    """The reason for each request for a person."""

    def note(self, event: events.Event) -> None:
        match event:
            case events.ToolAction(Card() as card):
                self.cards.append(card)
            case events.ToolAction(HandOver(reason)):
                self.handovers.append(reason)
            case events.Proposed(proposal) if proposal:
                self.confirm = proposal.shown
            case events.ToolAction(End()):
                self.ends_call = True


class _StoredAnswer(BaseModel):
    reply: Reply
    effects: Effects


class TypedTurn:
    """A client asks again after a failure. So the question is stored only once it is answered, or
    a tool runs for it, and a part of a reply is never stored."""

    def __init__(
        self,
        assistant: Assistant,
        store: LocalStore,
        log: CallLog,
        question: Message,
        key: TurnKey | None,
        admit: Callable[[], Awaitable[str]],
    ) -> None:
        """`admit` checks the budget, and gives the call's id. An earlier turn may change both."""
        self.session: str | None = log.ticket.session
        """None after the answer, if a new conversation could not be stored."""
        self.effects = Effects()
        self._assistant, self._store, self._log = assistant, store, log
        self._question, self._key, self._admit = question, key, admit
        self._place: TurnLease | None = None
        self._was_stored = False
        self._closing: asyncio.Task[None] | None = None

    async def events(self, trace: Trace | None = None) -> AsyncGenerator[Event, None]:
        try:
            conversation = await self._wait_for_conversation()
            if self._key and (stored := await self._store.conversations.answer(self._key)):
                earlier = _StoredAnswer.model_validate_json(stored)
                self.effects = earlier.effects
                self.session = self.session if self._was_stored else None
                yield TextDelta(earlier.reply.text, earlier.reply.model)
                yield earlier.reply
                return
            if self._place and self._place.has_waited:
                self._log.call = await self._admit()
            async with aclosing(self._answer(conversation, trace)) as stream:
                async for event in stream:
                    yield event
        finally:
            if self._place and not self._closing:
                self._place.release()

    async def _wait_for_conversation(self) -> Conversation:
        ticket, conversations, history = self._log.ticket, self._store.conversations, None
        if not ticket.is_new_session:
            lease = await conversations.queue_turn(ticket.session)
            self._place = TurnLease(self._store, lease)
            await self._place.until_first()
            window = self._assistant.largest_window
            history = await self._store.history(ticket.project, ticket.session, window)
        self._was_stored = history is not None
        lease_held = self._place.lease if self._place else None
        return Conversation(self._assistant, self._log, history or [], lease_held)

    async def _answer(
        self, conversation: Conversation, own_trace: Trace | None
    ) -> AsyncGenerator[Event, None]:
        def ask_models(request: Request, *, trace: Trace) -> AsyncGenerator[Event, None]:
            def follow(event: TraceEvent) -> None:
                trace(event)
                if own_trace:
                    own_trace(event)

            return self._assistant.gateway.stream(request, trace=follow)

        conversation.events.subscribe(self.effects.note)
        await conversation.start()
        turn, question = Turn(conversation, "text"), self._question
        logs.label_this_task(call=self._log.call, turn=turn.id)
        is_repeat = conversation.has(question.id)
        turn.ask(replace(question, id="") if is_repeat else question)
        if conversation.is_reply_owed and conversation.open_questions[-1] == question:
            turn.confirmed.set()  # the client is trying again
        turn.came_early = is_repeat or bool(self._place and self._place.has_waited)
        self._log.start()
        try:
            async with aclosing(turn.reply(ask_models)) as stream:
                async for event in stream:
                    if isinstance(event, Reply):
                        reply = event
                    else:
                        yield event
            self.effects.passages = turn.passages
            self._keep_answer(reply)
            turn.finish(turn.written, heard=turn.written)
        except BaseException as error:
            has_failed = isinstance(error, AllModelsFailedError)
            turn.finish(heard=turn.written, is_interrupted=not has_failed)
            if has_failed:
                await conversation.stored()
            raise
        finally:
            self._closing = self._assistant.tasks.start(self._close(turn))
        await asyncio.wait([self._closing])
        await conversation.stored()
        if conversation.is_lost and not self._was_stored:
            self.session = None
        yield reply

    def _keep_answer(self, reply: Reply) -> None:
        """It is stored before the reply joins the history, so that no retry is answered twice."""
        if self._key and self._place:
            answer = _StoredAnswer(reply=reply, effects=self.effects).model_dump_json()
            self._store.write(KeepAnswer(key=self._key, lease=self._place.lease, answer=answer))

    async def _close(self, turn: Turn) -> None:
        """Records the turn once its tools have finished, even if the client has left."""
        try:
            await turn.close()
            for reason in self.effects.handovers:
                turn.conversation.events.emit(events.HandoverChanged("waiting", reason))
            if self.effects.ends_call:
                self._end(turn, "a tool ended it")
            await turn.conversation.wait_for_writes(_STORING_SECONDS)
        finally:
            if self._place:
                self._place.release()
        if limit := await budget.exceeded(self._store, self._assistant.project, self._log.call):
            self._end(turn, f"it reached its {limit} budget")

    def _end(self, turn: Turn, ending: str) -> None:
        self.effects.ends_call = True
        turn.conversation.state.end()
        self._log.end(ending, is_complete=True)
