"""The agent in the room. It keeps the dialogue to what was really said and heard."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing

from livekit import rtc
from livekit.agents import Agent, FlushSentinel, ModelSettings, llm
from livekit.agents.voice import SpeechHandle

from bridge import GatewayLLM
from bridge.history import to_messages
from model_layer import Message, ToolCall
from model_layer.language import Language, main_language

from .. import phrases, topics
from ..config import Project
from ..dialogue import Dialogue
from ..knowledge import Passage
from ..prompt import reply_language
from ..toolbox import RESERVED_NAMES
from ..turns.floor import Floor
from ..turns.wording import completeness
from .answer import Answer, without_asides
from .journal import Journal

log = logging.getLogger(__name__)

_ITEMS_KEPT = 20
_HESITATION_SECONDS = 0.6  # before a head start on words that break off, which is often wasted


class Persona(Agent):
    def __init__(
        self,
        project: Project,
        room: rtc.Room,
        dialogue: Dialogue,
        floor: Floor,
        journal: Journal,
        browser_language: Language | None,
    ) -> None:
        super().__init__(instructions="")  # they are the request builder's to give
        self._project, self._room, self._dialogue, self._floor = project, room, dialogue, floor
        self._journal = journal
        # LiveKit may ask for a reply before it is sure that the visitor has finished.
        self._confirmations = defaultdict[str, asyncio.Event](asyncio.Event)
        self._answer: Answer | None = None
        self._passages: list[Passage] = []
        self.language: Language = (
            reply_language(project, dialogue.history)
            or main_language(project.greeting or "")
            or browser_language
            or "en"
        )

    async def open(self, *, is_taking_over: bool) -> None:
        """Greet a new visitor, or answer the question that a dead agent left."""
        history = self._dialogue.history
        if not history and (greeting := self._greeting):
            await self.session.say(greeting)
        elif history and is_taking_over:
            self._dialogue.close_open_calls()
            if self._dialogue.history[-1].role != "assistant":
                await self.session.generate_reply()

    def greet_again(self, _: rtc.RpcInvocationData) -> str:
        """For a visitor whose browser played nothing until they allowed it."""
        if self._greeting and all(message.role != "user" for message in self._dialogue.history):
            self.session.interrupt(force=True)
            self.session.say(self._greeting, add_to_chat_ctx=False)
        return ""

    @property
    def _greeting(self) -> str:
        greeting = self._project.greeting
        return phrases.GREETING[self.language] if greeting is None else greeting

    def remark(self, phrase: phrases.Phrase) -> SpeechHandle:
        """Kept out of the history, since a model that finds apologies there learns to give them."""
        return self.session.say(phrase[self.language], add_to_chat_ctx=False)

    def remember(self, item: llm.ChatMessage) -> None:
        """For a turn that is confirmed, or a reply as far as it was heard."""
        if item.role == "user":
            self._confirmations[item.id].set()
            self._journal.note_question(item.text_content or "")
        elif item.role == "assistant":
            self._journal.note_reply(item.text_content or "", interrupted=item.interrupted)
            item.content = [without_asides(item)]
            if self._passages:
                log.info("answered from %s", "; ".join(each.source for each in self._passages))
        if messages := to_messages([item]):
            self._dialogue.add(*messages)
            if item.role == "assistant":
                self._dialogue.forget_pictures()
        if item.role == "assistant" and not item.interrupted:
            self._forget_old_turns()

    def _forget_old_turns(self) -> None:
        """The dialogue holds them. LiveKit's own copies would grow, and be copied, at each turn."""
        for context in (self._chat_ctx, self.session.history):
            context.truncate(max_items=_ITEMS_KEPT)
        self.session._recorded_events.clear()
        for question in list(self._confirmations)[:-_ITEMS_KEPT]:
            del self._confirmations[question]

    async def llm_node(
        self, chat_ctx: llm.ChatContext, tools: list[llm.Tool], model_settings: ModelSettings
    ) -> AsyncIterator[llm.ChatChunk | str | FlushSentinel]:
        questions = [item for item in chat_ctx.messages() if item.role == "user"][-1:]
        confirmed = self._confirmations[questions[0].id if questions else ""]
        if not questions:  # it was put to the agent before this one
            confirmed.set()
        unconfirmed = () if confirmed.is_set() else to_messages(questions)
        timeline = self._journal.latest
        history = [*self._dialogue.history, *unconfirmed]
        self.language = reply_language(self._project, history) or self.language

        async def gate(calls: Message) -> Message:
            await confirmed.wait()
            if any(call.name not in RESERVED_NAMES for call in calls.all(ToolCall)):
                await self._floor.settled()  # our own tools only read, so they need not wait
            return calls.without_text()  # its words are kept later, as far as they are heard

        async def ask() -> llm.LLMStream:
            if unconfirmed and completeness(unconfirmed[0].text) == "unfinished":
                await asyncio.sleep(_HESITATION_SECONDS)
                await self._floor.all_written()  # and more words would cancel this
            await self._dialogue.tools_finished()
            pending = () if confirmed.is_set() else unconfirmed
            request, self._passages = await self._dialogue.request(pending, gate)
            assert isinstance(self.session.llm, GatewayLLM)
            timeline.facts.passages = [passage.source for passage in self._passages]
            return self.session.llm.respond(request, trace=timeline.trace)

        self._answer = answer = Answer(ask, confirmed, self._dialogue, self.language)
        async with aclosing(answer.chunks()) as chunks:
            async for chunk in chunks:
                timeline.facts.failed = answer.has_failed
                yield chunk

    async def transcription_node(
        self, text: AsyncIterable[str], model_settings: ModelSettings
    ) -> AsyncIterator[str]:
        """Name the model here, since only a reply that is really spoken gets this far."""
        async for piece in text:
            while self._answer and self._answer.writers:
                model = self._answer.writers.popleft()
                fallback = model not in (None, self._project.policy.primary)
                label = json.dumps({"model": model, "fallback": fallback})
                await self._room.local_participant.send_text(label, topic=topics.MODEL)
            yield piece
