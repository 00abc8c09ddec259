"""What makes the agent's words and audio. The usual kind is the cascade: a model, then a voice."""

import asyncio
import logging
import unicodedata
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Protocol

from bridge import GatewayLLM
from model_layer import AllModelsFailedError, TextDelta
from model_layer.failover import now, passed
from model_layer.tasks import TaskSet

from ..conversation.conversation import Conversation
from ..conversation.turn import Turn
from ..speaking.clauses import ClauseSplitter
from ..speaking.phrase_cache import PhraseCache
from ..speaking.speaker import Sounds, Speaker, StockPhrase
from ..speech_services.chain import Chain
from ..speech_services.interfaces import Synthesizer
from ..storage.timeline import Timeline
from ..text import phrases
from ..text.speaking_time import seconds_to_say

log = logging.getLogger(__name__)

_FILLER_AFTER_SECONDS = 2.5
_POLL_SECONDS = 0.1
_STORING_SECONDS = 0.1


class Responder(Protocol):
    """Neither method raises: after a failure, the sounds are an apology."""

    @property
    def may_answer_early(self) -> bool:
        """Whether it may be asked before the visitor is known to have finished."""

    def answer(self, turn: Turn) -> Sounds: ...

    def say(self, text: str, timeline: Timeline) -> Sounds: ...


class Cascade:
    def __init__(
        self, conversation: Conversation, voices: Chain[Synthesizer], phrase_cache: PhraseCache
    ) -> None:
        self._conversation, self._voices, self._phrase_cache = conversation, voices, phrase_cache
        self._model = GatewayLLM(conversation.assistant.gateway)

    @property
    def may_answer_early(self) -> bool:
        return not self._model.gateway.is_stateful

    async def answer(self, turn: Turn) -> Sounds:
        text = ReplyText(turn)
        sounds = self._speaker(turn.timeline).speak(text.pieces)
        async with text.writing(self._model), aclosing(sounds):
            async for sound in sounds:
                yield sound

    def say(self, text: str, timeline: Timeline) -> Sounds:
        pieces = asyncio.Queue[str | None]()
        pieces.put_nowait(text)
        pieces.put_nowait(None)
        return self._speaker(timeline).speak(pieces)

    def _speaker(self, timeline: Timeline) -> Speaker:
        conversation = self._conversation
        return Speaker(self._voices, self._phrase_cache, lambda: conversation.language, timeline)


class ReplyText:
    """The model's text, with a filler if it is slow and an apology if it fails."""

    def __init__(self, turn: Turn) -> None:
        self.pieces = asyncio.Queue[str | None]()
        self._turn, self._conversation = turn, turn.conversation
        self._last, self._cards_added = "", 0
        self._spoken_until = now()

    @asynccontextmanager
    async def writing(self, model: GatewayLLM) -> AsyncIterator[None]:
        async with aclosing(TaskSet()) as tasks:
            tasks.start(self._write(model))
            tasks.start(self._fill_silence())
            yield

    async def _write(self, model: GatewayLLM) -> None:
        try:
            if self._turn.timeline.facts.source == "text":
                # The question is stored first, since SQLite stays locked longer beside a busy loop.
                await self._conversation.wait_for_writes(_STORING_SECONDS)
            async with aclosing(self._turn.reply(model.respond)) as events:
                async for event in events:
                    self._add_cards()
                    if isinstance(event, TextDelta):
                        self._take(event)
        except AllModelsFailedError as error:
            log.error("apologising, since %s", error)
            self._add_phrase(phrases.APOLOGY)
        except Exception:
            log.exception("apologising, since the answer failed")
            self._add_phrase(phrases.APOLOGY)
        self._put(None)

    async def _fill_silence(self) -> None:
        """A filler comes once, and never in the middle of a sentence."""
        await self._turn.confirmed.wait()
        self._spoken_until = max(self._spoken_until, now())
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            is_waiting = not self._last or self._conversation.running_tools
            if is_waiting and passed(self._spoken_until + _FILLER_AFTER_SECONDS):
                self._add_phrase(phrases.FILLER, is_followed=True)
                return

    def _add_cards(self) -> None:
        """A telephone has no screen. The model is not told, so it cannot leave them out."""
        for text in self._conversation.cards_to_say[self._cards_added :]:
            self._cards_added += 1
            splitter = ClauseSplitter()
            for clause in (
                *splitter.push(f"{_space_after(self._last)}{text}\n"),
                *splitter.flush(),
            ):
                self._add(StockPhrase(clause))

    def _add_phrase(self, phrase: phrases.Phrase, *, is_followed: bool = False) -> None:
        words = _space_after(self._last) + self._conversation.words_for(phrase)
        self._add(StockPhrase(words + (_space_after(words) if is_followed else "")))

    def _take(self, delta: TextDelta) -> None:
        if delta.text:
            self._add(delta.text)

    def _add(self, text: str) -> None:
        self._note(text, seconds_to_say(text))
        self._put(text)

    def _note(self, text: str, seconds: float) -> None:
        self._last, self._spoken_until = text, max(now(), self._spoken_until) + seconds

    def _put(self, text: str | None) -> None:
        self.pieces.put_nowait(text)


def _space_after(text: str) -> str:
    """What must come between `text` and the next sentence. Chinese and Japanese need nothing."""
    if not text or text[-1].isspace() or unicodedata.east_asian_width(text[-1]) in ("W", "F"):
        return ""
    return " "
