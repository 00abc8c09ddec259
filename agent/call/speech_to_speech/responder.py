"""Plays a speech-to-speech model's audio, and gives any other words of the reply to the voices."""

import asyncio
import math
import re
from collections.abc import Callable, Sequence
from contextlib import aclosing

from model_layer import TextDelta
from model_layer.failover import now
from model_layer.language import HAN

from ...conversation.conversation import Conversation
from ...conversation.turn import Turn
from ...speaking.phrase_cache import PhraseCache
from ...speaking.speaker import Sounds, Words
from ...speech_services.chain import BYTES_A_SECOND, Chain
from ...speech_services.interfaces import Synthesizer
from ...text.speaking_time import seconds_to_say
from ..responder import Cascade, ReplyText
from .model import RealtimeModel

_SENDING_SECONDS = 0.1
_PIECE_BYTES = BYTES_A_SECOND // 2
_AHEAD_SECONDS = 2.5  # the listener must know this much of what is still to be said
_WORD = re.compile(rf"\s*(?:[{HAN}]|[^\s{HAN}]+)|\s+")


class SpeechToSpeech(Cascade):
    """The gateway races the models, so a chat model's words may follow at any point."""

    def __init__(
        self,
        conversation: Conversation,
        voices: Chain[Synthesizer],
        phrase_cache: PhraseCache,
        models: Sequence[RealtimeModel],
    ) -> None:
        super().__init__(conversation, voices, phrase_cache)
        self._models = [model for model in models if not model.unusable]

    async def send_audio(self, turn_so_far: Callable[[], bytes]) -> None:
        """Streams the visitor's speech to the first healthy model. Runs for the whole call."""
        health = self._conversation.assistant.gateway.health
        while True:
            healthy = [model for model in self._models if not health[model.spec].reason_to_avoid]
            for model in healthy:
                model.hear(turn_so_far() if model is healthy[0] else b"")
            await asyncio.sleep(_SENDING_SECONDS)

    async def answer(self, turn: Turn) -> Sounds:
        reply, speaker = _MixedReply(turn), self._speaker(turn.timeline)
        async with reply.writing(self._model):
            while (part := await reply.parts.get()) is not None:
                sounds = part.sounds() if isinstance(part, _ModelSpeech) else speaker.speak(part)
                async with aclosing(sounds):
                    async for sound in sounds:
                        yield sound


class _ModelSpeech:
    """Audio that a model made. It is given out late, when more is known of its words' times."""

    def __init__(self) -> None:
        self._audio, self._text = bytearray(), ""
        self._has_ended, self._changed = False, asyncio.Event()

    def add(self, audio: bytes, text: str) -> None:
        self._audio += audio
        self._text += text
        self._changed.set()

    def end(self) -> None:
        self._has_ended = True
        self._changed.set()

    async def sounds(self) -> Sounds:
        played_out_at, unworded = -math.inf, 0.0
        while self._audio or self._text or not self._has_ended:
            if not (self._audio or self._text):
                self._changed.clear()
                await self._changed.wait()
                continue
            await asyncio.sleep(max(0, played_out_at - now() - _AHEAD_SECONDS))
            piece = bytes(self._audio[:_PIECE_BYTES])
            del self._audio[:_PIECE_BYTES]
            unworded += (seconds := len(piece) / BYTES_A_SECOND)
            played_out_at = max(played_out_at, now()) + seconds
            words = self._take_words(unworded, of=unworded + len(self._audio) / BYTES_A_SECOND)
            if piece:
                yield piece
            if words:
                yield Words(words, unworded)
                unworded = 0

    def _take_words(self, seconds: float, *, of: float) -> str:
        """The whole words in the first `seconds`, if the text is spread evenly over the audio."""
        end = len(self._text)
        if seconds < of:
            allowed, end = seconds / of * seconds_to_say(self._text), 0
            for word in _WORD.finditer(self._text):
                if (allowed := allowed - seconds_to_say(word[0])) < 0:
                    break
                end = word.end()
        words, self._text = self._text[:end], self._text[end:]
        return words


class _MixedReply(ReplyText):
    """A reply in parts. Each is a model's own speech, or text for the voices."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.parts = asyncio.Queue[_ModelSpeech | asyncio.Queue[str | None] | None]()
        self._part: _ModelSpeech | asyncio.Queue[str | None] | None = None

    def _take(self, delta: TextDelta) -> None:
        if delta.audio is None:
            super()._take(delta)
            return
        speech = self._part if isinstance(self._part, _ModelSpeech) else _ModelSpeech()
        self._go_on_with(speech)
        speech.add(delta.audio, delta.text)
        # Its words may come later than its sound, and no filler must cut in.
        self._note(delta.text or self._last or " ", len(delta.audio) / BYTES_A_SECOND)

    def _put(self, text: str | None) -> None:
        if text is None:
            self._go_on_with(None)
            return
        pieces = self._part if isinstance(self._part, asyncio.Queue) else asyncio.Queue()
        self._go_on_with(pieces)
        pieces.put_nowait(text)

    def _go_on_with(self, part: _ModelSpeech | asyncio.Queue[str | None] | None) -> None:
        if part and part is self._part:
            return
        if isinstance(self._part, _ModelSpeech):
            self._part.end()
        elif self._part:
            self._part.put_nowait(None)
        self._part = part
        self.parts.put_nowait(part)
