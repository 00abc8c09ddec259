"""Cuts the visitor's audio into utterances, and passes on those that are meant for the agent."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    APIConnectOptions,
    LanguageCode,
    stt,
    utils,
)

from model_layer.failover import now
from model_layer.language import main_language

from ..config import Project
from ..turns.detector import TurnDetector
from ..turns.floor import Floor
from .activity import WINDOW_SAMPLES, Activity, Likelihood
from .chain import Chain
from .hearing import Hearing
from .interfaces import HEARING_RATE, Recogniser
from .plugins import ONE_TRY
from .relay import Relay
from .transcripts import tidied

_WINDOW_BYTES = 2 * WINDOW_SAMPLES
_LEAD_IN_WINDOWS = 16  # half a second, since speech is noticed only once it is under way
_LONGEST_UTTERANCE_BYTES = 45 * 2 * HEARING_RATE  # a longer one is written down in parts
_FORETELL_SECONDS = 0.22  # a shorter silence is too often a comma to spend a model's request on


class Ears(stt.STT[Any]):
    """Never raises into the session: when no recogniser answers, it calls `on_unheard`.

    `on_utterance` is told when the speech ended, or None if it was not meant for the agent.
    """

    def __init__(
        self,
        project: Project,
        chain: Chain[Recogniser],
        *,
        likelihood: Likelihood,
        relay: Relay,
        turns: TurnDetector,
        floor: Floor,
        on_utterance: Callable[[float | None], None],
        on_wrong_guess: Callable[[], None],
        on_unheard: Callable[[], object],
    ) -> None:
        capabilities = stt.STTCapabilities(
            streaming=True, interim_results=False, offline_recognize=False
        )
        super().__init__(capabilities=capabilities)
        self.project, self.chain = project, chain
        self.likelihood, self.relay, self.turns, self.floor = likelihood, relay, turns, floor
        self.on_utterance, self.on_unheard = on_utterance, on_unheard
        self.on_wrong_guess = on_wrong_guess

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS, **_: Any
    ) -> stt.RecognizeStream:
        return _Listening(stt=self, conn_options=ONE_TRY, sample_rate=HEARING_RATE)

    async def _recognize_impl(self, buffer: utils.AudioBuffer, **_: Any) -> stt.SpeechEvent:
        raise NotImplementedError("these ears only stream")


class _Listening(stt.RecognizeStream):
    _stt: Ears

    async def _run(self) -> None:
        self._activity = Activity(self._stt.likelihood)
        self._lead_in = deque[bytes](maxlen=_LEAD_IN_WINDOWS)
        self._ended = asyncio.Queue[Hearing]()
        self._current: Hearing | None = None
        self._foretold: str | None = None
        writing, unheard = asyncio.create_task(self._write_down()), bytearray()
        try:
            async for frame in self._input_ch:
                unheard += frame.data.cast("B") if isinstance(frame, rtc.AudioFrame) else b""
                while len(unheard) >= _WINDOW_BYTES:
                    self._follow(bytes(unheard[:_WINDOW_BYTES]))
                    del unheard[:_WINDOW_BYTES]
        finally:
            await utils.aio.cancel_and_wait(writing)
            if self._current:
                await self._current.aclose()

    def _follow(self, window: bytes) -> None:
        change = self._activity.hear(window)
        self._stt.relay.tell(self._activity, change)
        self._lead_in.append(window)
        if change == "began":
            self._begin(b"".join(self._lead_in))
        elif hearing := self._current:
            if change == "went on" and hearing.guess is not None:
                self._stt.on_wrong_guess()
            hearing.add(window, self._activity.quiet)
            if change == "ended":
                self._stt.turns.listen(hearing.samples, self._activity.quiet)
                self._end(hearing)
            elif len(hearing.samples) > _LONGEST_UTTERANCE_BYTES:
                self._end(hearing)
                self._begin(b"")
            else:
                self._foretell()

    def _begin(self, samples: bytes) -> None:
        ears = self._stt
        self._current = Hearing(ears.chain, ears.floor.visitor_began(), samples, self._foretell)

    def _end(self, hearing: Hearing) -> None:
        hearing.end()
        self._stt.floor.visitor_paused(now() - hearing.last_sound_at)
        self._ended.put_nowait(hearing)
        self._current = None

    def _foretell(self) -> None:
        """Let the session begin a reply, unless the words may not be meant for the agent."""
        hearing, floor = self._current, self._stt.floor
        if not (hearing and hearing.guess) or hearing.guess is self._foretold:
            return
        if self._activity.quiet >= _FORETELL_SECONDS and floor.is_plainly_a_turn(hearing.overlap):
            self._foretold = hearing.guess
            if text := tidied(hearing.guess, self._stt.project):
                self._pass_on(stt.SpeechEventType.PREFLIGHT_TRANSCRIPT, text, hearing)

    async def _write_down(self) -> None:
        """One at a time, to keep their order, while the next is already being listened to."""
        ears = self._stt
        while True:
            async with aclosing(hearing := await self._ended.get()):
                heard = await hearing.end()
            text = tidied(heard or "", ears.project)
            if is_for_agent := bool(text) and ears.floor.is_for_agent(text, hearing.overlap):
                self._pass_on(stt.SpeechEventType.FINAL_TRANSCRIPT, text, hearing)
            else:
                ears.on_utterance(None)
            if heard is None:
                ears.on_unheard()
            ears.floor.written_down(passed_on=is_for_agent)

    def _pass_on(self, kind: stt.SpeechEventType, text: str, hearing: Hearing) -> None:
        self._stt.on_utterance(hearing.last_sound_at)
        words = stt.SpeechData(text=text, language=LanguageCode(main_language(text) or "en"))
        ended_at = time.time() - (now() - hearing.last_sound_at)
        self._event_ch.send_nowait(
            stt.SpeechEvent(kind, alternatives=[words], speech_end_time=ended_at)
        )
