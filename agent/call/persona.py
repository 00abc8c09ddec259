"""The agent in the room. It keeps the dialogue to what was really said and heard."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing

from livekit import rtc
from livekit.agents import Agent, FlushSentinel, ModelSettings, llm
from livekit.agents.types import TimedString
from livekit.agents.utils import is_given
from livekit.agents.voice import SpeechHandle

from bridge import GatewayLLM
from bridge.history import to_messages
from model_layer import Message, ToolCall
from model_layer.language import Language, main_language

from .. import phrases, topics
from ..config import Project
from ..dialogue import Dialogue
from ..knowledge import Passage
from ..listening.listener import Listener
from ..prompt import reply_language
from ..toolbox import RESERVED_NAMES
from .answer import Answer, without_asides
from .journal import Journal

log = logging.getLogger(__name__)

_ITEMS_KEPT = 20


class Persona(Agent):
    def __init__(
        self,
        project: Project,
        room: rtc.Room,
        dialogue: Dialogue,
        listener: Listener,
        journal: Journal,
        browser_language: Language | None,
    ) -> None:
        super().__init__(instructions="")  # they are the request builder's to give
        self._project, self._room, self._dialogue = project, room, dialogue
        self._listener, self._journal = listener, journal
        self._is_taking_back = False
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
            self._listener.protect_reply()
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

    async def take_back_turn(self) -> None:
        """Stop the reply, and forget both it and its question, which was only half a sentence."""
        self._is_taking_back = True
        try:
            await self.session.interrupt()
        finally:
            self._is_taking_back = False
        await self._dialogue.take_back_question()
        self._journal.note_continuation()

    def remember(self, item: llm.ChatMessage) -> None:
        """For a turn that is confirmed, or a reply as far as it was heard."""
        if item.role == "assistant" and self._is_taking_back:
            return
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
        timeline = self._journal.latest

        async def gate(calls: Message) -> Message:
            await confirmed.wait()
            if any(call.name not in RESERVED_NAMES for call in calls.all(ToolCall)):
                await self._listener.until_tools_may_run()  # our own only read, so need not wait
                self._listener.keep_turn()
            return calls.without_text()  # its words are kept later, as far as they are heard

        async def ask() -> llm.LLMStream:
            await self._dialogue.tools_finished()
            pending = () if confirmed.is_set() else to_messages(questions)
            history = [*self._dialogue.history, *pending]
            self.language = reply_language(self._project, history) or self.language
            request, self._passages = await self._dialogue.request(pending, gate)
            assert isinstance(self.session.llm, GatewayLLM)
            timeline.facts.passages = [passage.source for passage in self._passages]
            return self.session.llm.respond(request, trace=timeline.trace)

        self._answer = answer = Answer(ask, confirmed, self._dialogue, lambda: self.language)
        async with aclosing(answer.chunks()) as chunks:
            async for chunk in chunks:
                timeline.facts.failed = answer.has_failed
                yield chunk

    async def transcription_node(
        self, text: AsyncIterable[str], model_settings: ModelSettings
    ) -> AsyncIterator[str]:
        """Only a reply that is really spoken gets here, so this is where its model is named."""
        async for piece in text:
            if isinstance(piece, TimedString) and is_given(piece.end_time):
                self._listener.note_agent_words(piece, piece.end_time - (piece.start_time or 0))
            while self._answer and self._answer.writers:
                model = self._answer.writers.popleft()
                fallback = model not in (None, self._project.policy.primary)
                label = json.dumps({"model": model, "fallback": fallback})
                await self._room.local_participant.send_text(label, topic=topics.MODEL)
            yield piece
