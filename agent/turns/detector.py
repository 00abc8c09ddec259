"""Decides whether a turn is over from the visitor's tone and their words together."""

import asyncio

from livekit import rtc
from livekit.agents import LanguageCode, inference, llm

from model_layer.language import main_language, words_of

from ..speech.interfaces import HEARING_RATE
from .floor import Floor
from .wording import completeness, is_acknowledgement, stop_words

_TONE_SECONDS = 1.0  # it takes 30 ms, unless the machine is overloaded
_SURE = 0.65  # at its own threshold of 0.36, it passes many a sentence that is cut off halfway
_HEARD_BYTES = 2 * int(1.2 * HEARING_RATE)  # all that the detector looks at
_HEARD_SILENCE_SECONDS = 0.25  # of which this much is silence, when LiveKit asks it


class TurnDetector:
    """LiveKit answers at once when this says 1, and waits out its longest delay when it says 0."""

    model = "tone and words"
    provider = "nevermute"

    def __init__(self, floor: Floor) -> None:
        self._floor = floor
        # Left unsaid, the version would be the one in LiveKit's cloud.
        self._tone = inference.TurnDetector(version="v1-mini").stream()

    def listen(self, utterance: bytearray, quiet: float) -> None:
        """Call as it ends, with the seconds of silence at its end."""
        end = len(utterance) - 2 * int(HEARING_RATE * max(0, quiet - _HEARD_SILENCE_SECONDS))
        samples = utterance[:end][-_HEARD_BYTES:].rjust(_HEARD_BYTES, b"\0")
        self._tone.push_audio(rtc.AudioFrame(samples, HEARING_RATE, 1, len(samples) // 2))

    async def predict_end_of_turn(
        self, chat_ctx: llm.ChatContext, *, timeout: float | None = None
    ) -> float:
        # If more words come, LiveKit cancels this and asks again with them.
        await self._floor.all_written()
        text = chat_ctx.messages()[-1].text_content or ""
        if (kind := completeness(text)) != "unknown":
            return kind == "complete"
        return await self._sounds_finished(text)

    async def unlikely_threshold(self, language: LanguageCode | None) -> float:
        return 0.5

    async def supports_language(self, language: LanguageCode | None) -> bool:
        return True

    async def aclose(self) -> None:
        await self._tone.aclose()

    async def _sounds_finished(self, text: str) -> bool:
        verdict = self._tone.predict()
        if not (await asyncio.wait([verdict], timeout=_TONE_SECONDS))[0]:
            return False
        language = LanguageCode(main_language(text) or "en")
        is_brief = len(words_of(text)) <= 2 or is_acknowledgement(text) or stop_words(text)
        threshold = (await self._tone.unlikely_threshold(language) or 0) if is_brief else _SURE
        return verdict.result().end_of_turn_probability >= threshold
