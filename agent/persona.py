"""The agent in the room: it answers through the gateway, and apologises when nothing can."""

import json
import logging
from collections.abc import AsyncIterable, AsyncIterator, Sequence

from livekit import rtc
from livekit.agents import Agent, APIError, ModelSettings, llm, utils

from bridge.history import to_chat_context, to_messages
from model_layer import Message
from model_layer.language import Language, main_language

from . import phrases
from .config import Project
from .prompt import reply_language
from .rooms import MODEL_TOPIC

log = logging.getLogger(__name__)

_APOLOGY_AT = "apology_at"  # in a message's `extra`: where the model's words end


class _Written(str):
    """Text that remembers which model wrote it, on its way to the captions."""

    model: str | None

    def __new__(cls, text: str, model: str | None) -> "_Written":
        written = super().__new__(cls, text)
        written.model = model
        return written


class Persona(Agent):
    def __init__(
        self,
        project: Project,
        room: rtc.Room,
        history: Sequence[Message],
        browser_language: Language | None,
    ) -> None:
        # The instructions are the request builder's to give.
        super().__init__(instructions="", chat_ctx=to_chat_context(history))
        self._project = project
        self._room = room
        self.language: Language = (
            reply_language(project, history)
            or main_language(project.greeting or "")
            or browser_language
            or "en"
        )

    async def greet(self) -> None:
        greeting = self._project.greeting
        if greeting := phrases.GREETING[self.language] if greeting is None else greeting:
            await self.session.say(greeting)

    def excuse(self, phrase: phrases.Phrase) -> None:
        self.session.say(phrase[self.language], add_to_chat_ctx=False)

    async def llm_node(
        self, chat_ctx: llm.ChatContext, tools: list[llm.Tool], model_settings: ModelSettings
    ) -> AsyncIterator[llm.ChatChunk | str]:
        self.language = reply_language(self._project, to_messages(chat_ctx.items)) or self.language
        said = ""
        try:
            async for chunk in Agent.default.llm_node(self, chat_ctx, tools, model_settings):
                assert isinstance(chunk, llm.ChatChunk)
                if chunk.delta and chunk.delta.content and chunk.delta.extra:
                    said += chunk.delta.content
                    yield _Written(chunk.delta.content, chunk.delta.extra["model"])
                else:
                    yield chunk
        except APIError as error:
            log.error("apologising, since %s", error.message)
            mark = llm.ChoiceDelta(extra={_APOLOGY_AT: len(said)})
            yield llm.ChatChunk(id=utils.shortuuid(), delta=mark)
            yield _Written(("… " if said else "") + phrases.APOLOGY[self.language], None)

    async def transcription_node(
        self, text: AsyncIterable[str], model_settings: ModelSettings
    ) -> AsyncIterator[str]:
        """Name the model here, since only a reply that is really spoken gets this far."""
        announced: str | None = ""
        async for piece in text:
            if isinstance(piece, _Written) and piece.model != announced:
                announced = piece.model
                fallback = announced not in (None, self._project.policy.primary)
                label = json.dumps({"model": announced, "fallback": fallback})
                await self._room.local_participant.send_text(label, topic=MODEL_TOPIC)
            yield piece


def drop_apology(message: llm.ChatMessage) -> None:
    """A model that finds apologies in its history learns to give them."""
    if (end := message.extra.get(_APOLOGY_AT)) is not None:
        message.content = [(message.text_content or "")[:end]]
