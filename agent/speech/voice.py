"""Speaks streaming text a sentence at a time, through a chain of voices."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, APIConnectOptions, APIError, tts, utils

from model_layer.language import Language, language_of

from .sentences import SentenceSplitter
from .services import DEADLINE_SECONDS, ONE_TRY, Link, cause_of

log = logging.getLogger(__name__)

SAMPLE_RATE = 24_000  # what the OpenAI plugin gives, whatever the server sent
_READING_SECONDS_A_BYTE = 0.05  # in UTF-8, which suits both languages


class Voice(tts.TTS[Any]):
    """Never raises into the session: with no voice left, captions run on over silence."""

    def __init__(
        self, chain: Sequence[Link[tts.TTS[Any]]], turn_language: Callable[[], Language]
    ) -> None:
        capabilities = tts.TTSCapabilities(streaming=True)
        super().__init__(capabilities=capabilities, sample_rate=SAMPLE_RATE, num_channels=1)
        self._chain = chain
        self._turn_language = turn_language

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.SynthesizeStream:
        return _Speaking(tts=self, conn_options=ONE_TRY)

    def synthesize(
        self, text: str, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.ChunkedStream:
        return self._synthesize_with_stream(text, conn_options=ONE_TRY)


class _Speaking(tts.SynthesizeStream):
    _tts: Voice

    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        output_emitter.initialize(
            request_id=utils.shortuuid(),
            sample_rate=SAMPLE_RATE,
            num_channels=1,
            mime_type="audio/pcm",
            stream=True,
        )
        output_emitter.start_segment(segment_id=utils.shortuuid())
        chain = list(self._tts._chain)
        async for sentence in self._sentences():
            self._mark_started()
            if "zh" in (language_of(sentence), self._tts._turn_language()):
                chain = [link for link in chain if not link.english_only]
            # A voice that fails is left out for the rest of this reply.
            has_words = any(map(str.isalnum, sentence))
            while has_words and chain and not await _speak(chain[0], sentence, output_emitter):
                del chain[0]
            if not (has_words and chain):
                output_emitter.push_frame(_silence_for(sentence))
            output_emitter.flush()

    async def _sentences(self) -> AsyncIterator[str]:
        splitter = SentenceSplitter()
        async for text in self._input_ch:  # which ends with a flush
            for piece in splitter.push(text) if isinstance(text, str) else splitter.flush():
                if piece.strip():
                    yield piece.strip()


async def _speak(link: Link[tts.TTS[Any]], sentence: str, output: tts.AudioEmitter) -> bool:
    clock = asyncio.get_running_loop().time
    try:
        async with (
            asyncio.timeout(DEADLINE_SECONDS) as deadline,
            link.service.synthesize(sentence, conn_options=ONE_TRY) as audio,
        ):
            async for chunk in audio:
                output.push_frame(chunk.frame)
                deadline.reschedule(clock() + DEADLINE_SECONDS)
    except (APIError, TimeoutError) as error:
        log.warning("voice %s failed: %s", link.spec, cause_of(error))
        return False
    return True


def _silence_for(sentence: str) -> rtc.AudioFrame:
    samples = int(SAMPLE_RATE * _READING_SECONDS_A_BYTE * len(sentence.encode()))
    return rtc.AudioFrame.create(SAMPLE_RATE, 1, samples)
