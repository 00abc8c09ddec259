"""The messages that a visitor types in a room. They keep their order. A burst gets one answer."""

import asyncio
from collections import deque
from contextlib import suppress

from model_layer.failover import now
from model_layer.tasks import TaskSet, within

from ..conversation.assistant import MAX_TEXT_CHARACTERS
from ..text import phrases
from .voice_agent import VoiceAgent

_BURST_SECONDS = 0.1  # messages that are closer together than this get one answer
_MOST_MESSAGES, _WINDOW_SECONDS = 20, 20


class TypedMessages:
    def __init__(self, agent: VoiceAgent, uploads: TaskSet) -> None:
        self._agent, self._uploads = agent, uploads
        self._waiting = asyncio.Queue[str | None]()  # None stands for messages that were refused
        self._arrivals = deque[float](maxlen=_MOST_MESSAGES)
        self._is_refusing = False
        self._last_is_for_person = False

    def add(self, text: str) -> None:
        if not (text := text.strip()):
            return
        was_refusing, is_full = self._is_refusing, len(self._arrivals) == _MOST_MESSAGES
        self._is_refusing = is_full and now() - self._arrivals[0] < _WINDOW_SECONDS
        if not self._is_refusing:
            self._arrivals.append(now())
            self._last_is_for_person = self._agent.is_on_hold
            self._waiting.put_nowait(text)
        elif not was_refusing:
            self._waiting.put_nowait(None)

    async def run(self) -> None:
        while True:
            first = await self._waiting.get()
            with suppress(RuntimeError):  # the session has closed
                await self._answer_burst([first])

    async def _answer_burst(self, burst: list[str | None]) -> None:
        agent, spoken_turns = self._agent, self._agent.spoken_turns
        if burst[0]:
            await agent.session.interrupt()
        await self._uploads.wait()  # the text may be about a picture that is still arriving
        with suppress(TimeoutError):
            while True:
                burst.append(await within(self._waiting.get(), _BURST_SECONDS))
        texts = [text for text in burst if text and len(text) <= MAX_TEXT_CHARACTERS]
        has_spoken_since = agent.spoken_turns != spoken_turns  # that turn is answered instead
        for place, text in enumerate(texts, 1):
            is_answered = place == len(texts) and not (has_spoken_since or self._last_is_for_person)
            (agent.answer_typed if is_answered else agent.keep_typed)(text)
        if None in burst:
            agent.say_phrase(phrases.TOO_FAST)
        elif len(texts) < len(burst):
            agent.say_phrase(phrases.TOO_LONG)
