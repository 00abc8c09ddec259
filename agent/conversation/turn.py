"""The turn driver, for a room, `/say` and `nevermute test`. Only it writes a turn to the history.

A turn is asked, confirmed, replied to, finished and closed. The reply may start before the turn
is confirmed, and start again if the visitor says more.
"""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Protocol

from model_layer import Image, Message, Reply, Request, Text, TextDelta, Tool, ToolCall
from model_layer.events import Event, Trace
from model_layer.failover import now
from model_layer.request import SpokenQuestion

from ..knowledge import Passage
from ..storage.leases import LeaseLostError
from ..storage.timeline import Timeline
from . import claims, events
from .confirmation import Proposal
from .conversation import Conversation
from .turn_tools import TurnTools

log = logging.getLogger(__name__)

Source = Literal["speech", "text", "agent"]


class AskModels(Protocol):
    """`Gateway.stream`, or the bridge in front of it."""

    def __call__(self, request: Request, *, trace: Trace) -> AsyncGenerator[Event, None]: ...


@dataclass
class _Draft:
    """One try at the reply."""

    text: str = ""
    thoughts: list[tuple[int, int]] = field(default_factory=list)
    """The spans of `text` that turned out to be the model's thought."""
    text_of_models: str = ""
    """`text`, with line breaks in place of any exact words."""
    tools: Sequence[Tool] = ()
    models: list[str | None] = field(default_factory=list)
    announced: int = 0
    is_known_silent: bool = False
    passages: Sequence[Passage] = ()
    pictures: Sequence[Image] = ()
    tool_calls: list[Message] = field(default_factory=list)
    reply: Reply | None = None
    opening: Message | None = None
    must_withdraw: bool = False
    """Whether `text` came before a call of a `confirm` tool, and so may say that it is done."""
    has_withdrawn: bool = False

    def add(self, delta: TextDelta) -> None:
        if delta.retracts:
            self.thoughts.append((len(self.text) - len(delta.retracts), len(self.text)))
        self.text += delta.text
        self.text_of_models += delta.text if delta.model else "\n" * len(delta.text)
        if delta.model and self.models[-1:] != [delta.model]:
            self.models.append(delta.model)

    def withdraw(self) -> str:
        """Removes the text so far, and returns it."""
        withdrawn = self.without_thoughts(self.text)
        self.text = self.text_of_models = ""
        self.thoughts, self.tool_calls = [], []
        self.must_withdraw, self.has_withdrawn = False, True
        return withdrawn

    def without_thoughts(self, start_of_text: str) -> str:
        for start, end in reversed(self.thoughts):
            start_of_text = start_of_text[:start] + start_of_text[end:]
        return start_of_text


class Turn:
    def __init__(
        self,
        conversation: Conversation,
        source: Source,
        before_tools: Callable[[Message], Awaitable[object]] = lambda _: asyncio.sleep(0),
    ) -> None:
        """`before_tools` waits until a message's tool calls may run."""
        self.conversation, self._before_tools = conversation, before_tools
        self.timeline = Timeline(source, conversation.project.policy.primary, self._note_change)
        self.id = self.timeline.facts.id
        """The record has this id, and each of the turn's messages has it as its `turn`."""
        self.question: Message | None = None
        self.spoken: SpokenQuestion | None = None
        self.confirmed = asyncio.Event()
        """Set once the history has the question."""
        self.came_early = False
        """Whether the visitor gave the question before they had the whole of the last reply."""
        self.is_finished = False
        self._emit, self._facts = conversation.events.emit, self.timeline.facts
        self._draft = _Draft()
        self._tools = TurnTools(conversation, self.timeline)
        self._restarts = 0
        self._heard_before = self._heard_from_models = ""

    def ask(self, question: Message, ended_at: float | None = None) -> None:
        """Sets the question. What was made for an earlier guess at it is now wasted."""
        self.question, self._draft = replace(question, turn=self.id), _Draft()
        self._facts.heard, self._facts.failed, self._facts.unspoken = question.text, False, False
        self.timeline.origin, self.timeline.asked_at = ended_at or now(), now()
        self.timeline.first_text_at = self.timeline.model_audio_at = math.inf

    def confirm(self) -> None:
        """Stores the question, since the visitor has finished it."""
        self._facts.confirmed = now() - self.timeline.origin
        self._add_question()
        self._record_so_far()

    def take_back(self) -> None:
        """Removes the turn from the history, since the visitor had not finished after all."""
        own = [each for each in self.conversation.history if each.turn == self.id]
        self.conversation.add(removing=own)
        self.confirmed.clear()
        self.timeline.audible_at = None
        self._emit(events.Notice("continued"))

    async def reply(self, ask_models: AskModels) -> AsyncGenerator[Event, None]:
        """Yields the reply as it is written, and runs its tools."""
        draft, conversation = self._draft, self.conversation
        try:
            if self._restarts > conversation.project.policy.max_tool_rounds:
                raise RuntimeError("the model kept calling a tool that cannot be proposed")
            request, draft.passages = await conversation.request(self._unconfirmed)
            draft.pictures = [each for message in request.messages for each in message.all(Image)]
            request = replace(
                self._tools.attach(request), around_tools=partial(self._around_tools, draft)
            )
            request = replace(request, opening=await self._opening(draft), spoken=self.spoken)
            request, draft.tools = replace(request, reminder_for=claims.reminder_for), request.tools
            async with aclosing(ask_models(request, trace=self.timeline.trace)) as stream:
                async for event in stream:
                    await self._halt_if_dropped(draft)
                    if isinstance(event, Reply):
                        text = draft.without_thoughts(draft.text)
                        draft.reply = replace(event, text=text) if draft.has_withdrawn else event
                        self._record_written_reply()
                        yield draft.reply
                    else:
                        yield self._take_delta(event)
        except Exception as error:
            self._facts.failed = not isinstance(error, LeaseLostError)
            draft.models.append(None)
            raise

    def must_restart_for(self, calls: Message) -> bool:
        """Whether they hold a proposal, and follow words that must not be spoken further."""
        return bool(self.written or calls.text) and self._tools.has_proposal(calls)

    def restart(self, calls: Message, heard: str) -> None:
        """Drops the words so far. The next `reply` begins with these calls."""
        self._restarts += 1
        self._heard_before += f"{heard} " if heard else ""
        self._draft = _Draft(opening=calls.without_text(), models=self._draft.models)

    @property
    def written(self) -> str:
        return self._draft.text

    @property
    def passages(self) -> list[str]:
        """The sources that the model was given, and those that it searched for."""
        return [passage.source for passage in self._draft.passages]

    def announce(self) -> None:
        """Tells which models wrote the reply, and if it has no voice. Call it as words are used."""
        draft, primary = self._draft, self.conversation.project.policy.primary
        for model in draft.models[draft.announced :]:
            self._emit(events.Answering(model, is_fallback=model not in (None, primary)))
        draft.announced = len(draft.models)
        if self._facts.unspoken and not draft.is_known_silent:
            draft.is_known_silent = True
            self._emit(events.Notice("no_voice"))

    def note_audible(self) -> None:
        self.timeline.audible_at = now()
        self._note_change(self.timeline)
        self._record_written_reply()

    def finish(self, kept: str = "", *, heard: str = "", is_interrupted: bool = False) -> None:
        """Adds `kept` to the history: the start of the reply, as far as the visitor got it.

        `heard` is for the record. It also has the fillers and apologies, which a model would copy.
        """
        self.is_finished, draft, conversation = True, self._draft, self.conversation
        got = kept or (heard if heard == draft.text else "")  # a failed typed reply is not kept
        from_models = draft.without_thoughts(draft.text_of_models[: len(got)])
        self._heard_from_models = self._heard_before + from_models
        heard = self._heard_before + heard
        for start, end in draft.thoughts:
            heard = heard.replace(draft.text[start:end], "", 1)
        self._facts.reply, self._facts.interrupted = heard.strip() or None, is_interrupted
        conversation.cards_to_say = [x for x in conversation.cards_to_say if x[:10] not in heard]
        if not kept:
            return
        self.timeline.was_reply_heard = True
        self._add_question()
        conversation.forget_pictures(draft.pictures)
        answer = self._answer(self._give_calls_their_text(draft.without_thoughts(kept)))
        unseen = [each for each in conversation.history if each.all(Image)]
        conversation.add(*answer, *unseen, removing=unseen)  # they belong to the next turn
        if (proposal := self._own_proposal) and kept.rstrip().endswith(proposal.sentence):
            proposal.was_heard = True
            conversation.state.save()
        if draft.passages:
            log.info("answered from %s", "; ".join(self.passages))

    async def close(self) -> None:
        """Records the turn, once its tools have finished."""
        await self._tools.running.wait()
        self.conversation.drop_old_proposal()
        self._facts.unsupported_claim = claims.has_unsupported_claim(
            self._heard_from_models, self.conversation.history, self._draft.tools
        )
        self._note_change(self.timeline)
        self._emit(events.TurnRecorded(self.timeline.record()))

    @property
    def _unconfirmed(self) -> list[Message]:
        return [self.question] if self.question and not self.confirmed.is_set() else []

    def _add_question(self) -> None:
        if question := self._unconfirmed:
            self.conversation.add(*question)
        self.confirmed.set()

    def _give_calls_their_text(self, text: str) -> str:
        """Puts what was said before a tool into its call's message. Returns the rest."""
        for calls in self._draft.tool_calls:
            length, text = len(calls.text.strip()), text.lstrip()
            if said := text[:length]:
                parts = (Text(said), *calls.without_text().parts)
                self.conversation.amend(replace(calls, parts=parts))
            text = text[length:]
        return text.strip()

    def _answer(self, text: str) -> list[Message]:
        reply, is_cut = self._draft.reply, self._facts.interrupted or self._facts.failed
        last = reply.messages[-1] if reply else Message("assistant", ())
        parts = (Text(text), *(() if is_cut else last.without_text().parts))
        return [replace(last, parts=parts, unfinished=is_cut, turn=self.id)] if text else []

    async def _opening(self, draft: _Draft) -> Message | None:
        """The turn's first message, if no model is needed for it."""
        conversation, tools = self.conversation, self._tools
        if draft.opening:
            return draft.opening
        if conversation.tool_reply:  # its own turn was interrupted
            await self._until_tools_may_run(draft, Message("assistant", ()))
            return Message.assistant(conversation.take_tool_reply())
        match await tools.follow_proposal(self._unconfirmed, came_early=self.came_early):
            case ToolCall() as agreed:
                return Message("assistant", (agreed,))
            case Proposal() as again:
                await self._until_tools_may_run(draft, Message("assistant", (again.call,)))
                self._add_question()
                tools.propose(again.call, again.sentence)
                return Message.assistant(again.sentence)
        return None

    async def _around_tools(
        self, draft: _Draft, calls: Message, run: Callable[[], Awaitable[Message]]
    ) -> Message:
        await self._until_tools_may_run(draft, calls)
        self._add_question()
        self._draft.must_withdraw |= bool(self.written) and self._tools.has_proposal(calls)
        stored, task = self._tools.start(calls, run)
        draft.tool_calls.append(replace(stored, parts=calls.parts))
        self._record_so_far()
        return await asyncio.shield(task)

    async def _until_tools_may_run(self, draft: _Draft, calls: Message) -> None:
        await self._halt_if_dropped(draft)
        await self._before_tools(calls)
        await self._halt_if_dropped(draft)

    async def _halt_if_dropped(self, draft: _Draft) -> None:
        """A cancellation takes a moment to reach a reply. Until then, it must do nothing more."""
        if draft is not self._draft or self.is_finished:
            await asyncio.Future()

    def _take_delta(self, delta: TextDelta) -> TextDelta:
        draft = self._draft
        if draft.must_withdraw:
            withdrawn = draft.withdraw()
            draft.add(replace(delta, text=delta.text.lstrip()))
            delta = replace(delta, retracts=withdrawn)
        else:
            draft.add(delta)
        self.timeline.first_text_at = min(self.timeline.first_text_at, now())
        if delta.audio:
            self.timeline.model_audio_at = min(self.timeline.model_audio_at, now())
        return delta

    @property
    def _own_proposal(self) -> Proposal | None:
        proposal = self.conversation.state.proposal
        return proposal if proposal and proposal.turn == self.id else None

    def _note_change(self, timeline: Timeline) -> None:
        self._facts.passages = self.passages
        self._facts.drill |= self.conversation.is_drilling
        self._emit(events.TurnChanged(timeline))

    def _record_written_reply(self) -> None:
        """The whole reply, once it plays. `finish` cuts it to what was played."""
        if self.timeline.audible_at is not None and self.written and not self.is_finished:
            self._record_so_far(self._draft.without_thoughts(self.written))

    def _record_so_far(self, reply: str | None = None) -> None:
        """A partial record, in case this process dies."""
        self._note_change(self.timeline)
        update = {"is_partial": True, "reply": reply}
        self._emit(events.TurnRecorded(self.timeline.record().model_copy(update=update)))
