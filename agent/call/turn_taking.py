"""Connects the listener to a LiveKit session, and carries out what the listener decides."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    AgentSession,
    APIConnectOptions,
    LanguageCode,
    UserInputTranscribedEvent,
    stt,
    utils,
)

from model_layer.failover import now
from model_layer.language import main_language

from .. import phrases, topics
from ..listening import events
from ..listening.listener import Listener
from ..speech.interfaces import HEARING_RATE
from ..speech.plugins import ONE_TRY
from .announcer import Announcer
from .journal import Journal
from .persona import Persona

log = logging.getLogger(__name__)

_Kind = stt.SpeechEventType


class ListenerSTT(stt.STT[Any]):
    """To the session, the listener is a streaming recogniser that also ends the turns."""

    def __init__(self, listener: Listener) -> None:
        capabilities = stt.STTCapabilities(
            streaming=True, interim_results=True, offline_recognize=False
        )
        super().__init__(capabilities=capabilities)
        self.listener = listener
        self.outbox = asyncio.Queue[stt.SpeechEvent]()

    def send(self, kind: _Kind, text: str, ended_at: float) -> None:
        words = stt.SpeechData(text=text, language=LanguageCode(main_language(text) or "en"))
        unix_time = time.time() - (now() - ended_at)
        self.outbox.put_nowait(
            stt.SpeechEvent(kind, alternatives=[words], speech_end_time=unix_time)
        )

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS, **_: Any
    ) -> stt.RecognizeStream:
        return _Stream(stt=self, conn_options=ONE_TRY, sample_rate=HEARING_RATE)

    async def _recognize_impl(self, buffer: utils.AudioBuffer, **_: Any) -> stt.SpeechEvent:
        raise NotImplementedError("the listener only streams")


class _Stream(stt.RecognizeStream):
    _stt: ListenerSTT

    async def _run(self) -> None:
        sending = asyncio.create_task(self._send())
        try:
            async for frame in self._input_ch:
                if isinstance(frame, rtc.AudioFrame):
                    self._stt.listener.hear(frame.data.tobytes())
        finally:
            await utils.aio.cancel_and_wait(sending)

    async def _send(self) -> None:
        while True:
            self._event_ch.send_nowait(await self._stt.outbox.get())


class TurnTaking:
    def __init__(
        self,
        session: AgentSession[None],
        transcripts: ListenerSTT,
        may_speak: asyncio.Event,
        persona: Persona,
        journal: Journal,
        announcer: Announcer,
    ) -> None:
        self._session, self._transcripts, self._may_speak = session, transcripts, may_speak
        self._persona, self._journal, self._announcer = persona, journal, announcer

    async def run(self) -> None:
        """Start it once the session has started."""
        while True:
            event = await self._transcripts.listener.events.get()
            try:
                await self._carry_out(event)
            except Exception:
                if not self._session.output.audio:  # the session has closed
                    return
                log.exception("could not take a turn")
                with suppress(RuntimeError):
                    self._persona.remark(phrases.NOT_HEARD)

    async def _carry_out(self, event: events.Event) -> None:
        output = self._session.output.audio
        assert output
        match event:
            case events.Pause():
                self._may_speak.clear()
                output.pause()
            case events.Resume():
                self._may_speak.set()
                output.resume()
            case events.Interruption(continues_turn=False):
                await self._session.interrupt()
            case events.Interruption():
                await self._persona.take_back_turn()
                self._announcer.send(topics.EVENT, type="continued")
            case events.Caption(text=""):
                self._announcer.send(topics.EVENT, type="withdrawn")
            case events.Caption(text):
                caption = UserInputTranscribedEvent(transcript=text, is_final=False)
                self._session.emit("user_input_transcribed", caption)
            case events.LikelyTurn(text, ended_at):
                self._journal.note_utterance(ended_at)
                self._transcripts.send(_Kind.PREFLIGHT_TRANSCRIPT, text, ended_at)
            case events.FinishedTurn(text, ended_at):
                self._journal.note_utterance(ended_at)
                self._transcripts.send(_Kind.FINAL_TRANSCRIPT, text, ended_at)
                self._transcripts.send(_Kind.END_OF_SPEECH, text, ended_at)
            case events.WentOn():
                self._journal.note_wrong_guess()
            case events.Ignored():
                self._journal.note_utterance(None)
            case events.NotUnderstood():
                self._persona.remark(phrases.NOT_HEARD)
