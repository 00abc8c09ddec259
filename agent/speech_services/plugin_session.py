"""A streaming LiveKit plugin as a recogniser, with one session for the whole call.

The session gets the visitor's utterances, and silence between them. Vendors differ in when they
make a result final, and most send nothing at all for noise, so the end of a result is partly timed.
"""

import asyncio
import math
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

from livekit.agents import stt

from model_layer import TransientError
from model_layer.failover import now, passed
from model_layer.language import WORD
from model_layer.tasks import TaskSet

from .interfaces import INPUT_SAMPLE_RATE, NoResultError, Recogniser, Utterance, frame_of, joined
from .plugins import ONE_TRY, classified, note_confidence, text_of

_SILENCE_SECONDS = 0.1
_SILENCE = bytes(round(2 * INPUT_SAMPLE_RATE * _SILENCE_SECONDS))
_IDLE_SECONDS = 120  # an open session may be billed
_CONNECTING_SECONDS = 1.5
_SLOWEST_SPEED = 1.25  # times real time; AssemblyAI reads a burst of audio no faster

# How long to wait for more, after the audio's end and the last change to the text.
_AFTER_FINAL_SECONDS, _AFTER_INTERIM_SECONDS, _AFTER_NOTHING_SECONDS = 0.3, 0.5, 0.8
_LATEST_SECONDS = 3  # after a result as late as this, later utterances wait that long too
_TRAILING_SECONDS = 0.45  # a final result that ends this near the audio's end is the last one
_OPEN_TURN_SECONDS = 6  # vendors end a silent turn after about 5 s
_SURE_SPEECH_SECONDS = 2.0  # noise that passes for speech is seldom this long


class StreamingRecogniser(Recogniser):
    streams = is_serial = True

    def __init__(self, plugin: stt.STT[Any]) -> None:
        self._plugin = plugin
        self._session: _Session | None = None
        self._one_at_a_time = asyncio.Lock()
        self._long_misses = 0

    def warm(self) -> None:
        self._open()

    async def transcribe(self, utterance: Utterance) -> str:
        async with self._one_at_a_time:
            with classified():
                session = self._open()
                text = await session.transcribe(utterance)
            if text is not None:
                self._long_misses = 0
                return text
            if utterance.seconds >= _SURE_SPEECH_SECONDS:  # the connection may be dead
                self._long_misses += 1
                await session.aclose()
                if self._long_misses > 1:
                    raise TransientError("it sent no result for two utterances in a row")
            raise NoResultError("it sent no result, as it does for noise")

    async def aclose(self) -> None:
        if self._session:
            await self._session.aclose()
        await self._plugin.aclose()

    def _open(self) -> "_Session":
        if self._session is None or self._session.is_closed:
            self._session = _Session(self._plugin)
        return self._session


class _Session:
    def __init__(self, plugin: stt.STT[Any]) -> None:
        self._stream = plugin.stream(conn_options=ONE_TRY)
        self._answers_flush = plugin.capabilities.manual_flush
        self._transcript = _Transcript()
        self._utterance = Utterance()
        self._sent = bytearray()
        """The current utterance's audio so far."""
        self._position = self._audio_start = self._audio_end = 0.0
        """Seconds of audio in the session: in all, and up to the start and the end of `_sent`."""
        self._missed_audio, self._missed_at = (0.0, 0.0), -math.inf
        """The last utterance that got no result: its place in the audio, and when it ended."""
        self._lateness = 0.0
        self._caught_up_at, self._used_at = now() + _CONNECTING_SECONDS, now()
        self._is_sending = self._is_flushed = self._is_complete = False
        self._changed = asyncio.Event()
        self._tasks = TaskSet(logs_failures=False)
        self._reading = self._tasks.start(self._read())

    @property
    def is_closed(self) -> bool:
        return self._reading.done()

    async def transcribe(self, utterance: Utterance) -> str | None:
        """None if the vendor sent no result. Audio that it has had already is not sent again."""
        if not utterance.extends(self._sent):
            self._sent.clear()
            self._transcript.start_over()
            self._audio_start = self._position
        else:
            self._missed_audio = 0, 0
        self._utterance = utterance
        self._is_sending = True
        self._is_flushed = self._is_complete = False
        try:
            async for chunk in utterance.chunks(start=len(self._sent)):
                self._check()
                self._sent += chunk
                self._send(chunk)
        finally:  # also for a dropped utterance, whose words must not join the next one
            self._is_sending, self._used_at = False, now()
            with suppress(RuntimeError):  # the stream has closed
                self._flush()
        while not (self._is_complete or passed(deadline := self._deadline())):
            self._check()
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._changed.wait()
        if not self._transcript.has_result:
            self._missed_audio = self._audio_start, self._audio_end
            self._missed_at = self._used_at
        return self._transcript.text if self._transcript.has_result else None

    async def aclose(self) -> None:
        await self._tasks.aclose()
        await self._stream.aclose()

    def _deadline(self) -> float:
        transcript = self._transcript
        wait = _AFTER_INTERIM_SECONDS if transcript.is_open else _AFTER_FINAL_SECONDS
        since = max(self._used_at + self._lateness, self._caught_up_at, transcript.changed_at)
        return since + (wait if transcript.has_result else _AFTER_NOTHING_SECONDS)

    def _check(self) -> None:
        if self.is_closed:
            if not self._reading.cancelled():
                self._reading.result()
            raise TransientError("the recogniser closed its session")

    def _send(self, audio: bytes) -> None:
        with suppress(RuntimeError):  # the stream has failed, and `_read` will say why
            self._stream.push_frame(frame := frame_of(audio))
            self._position += frame.duration
            if any(audio):
                busy_from = max(self._caught_up_at, now() - frame.duration)
                self._caught_up_at = busy_from + frame.duration / _SLOWEST_SPEED

    def _flush(self) -> None:
        self._is_flushed, self._audio_end = True, self._position
        # AssemblyAI's flush would only send a chunk that is shorter than it accepts.
        getattr(self._stream, "force_endpoint", self._stream.flush)()

    async def _send_silence(self) -> None:
        """Keeps the session open, and lets a vendor that decides turns itself end them."""
        while self._is_sending or not passed(self._used_at + _IDLE_SECONDS):
            await asyncio.sleep(_SILENCE_SECONDS)
            if not self._is_sending:
                self._send(_SILENCE)
        self._reading.cancel()

    async def _read(self) -> None:
        silence = self._tasks.start(self._send_silence())
        try:
            async with self._stream:
                async for event in self._stream:
                    self._note(event)
        finally:
            silence.cancel()
            self._changed.set()

    def _note(self, event: stt.SpeechEvent) -> None:
        # Not every plugin gives times. Then this is 0.
        times = (each.end_time - self._stream.start_time_offset for each in event.alternatives)
        ends_at = round(next(times, 0), 2)
        is_for_earlier_audio = self._missed_audio[0] < ends_at <= self._missed_audio[1]
        is_unawaited = is_for_earlier_audio or (
            self._missed_at == self._used_at and not self._is_sending
        )
        if text_of(event) and is_unawaited and now() - self._missed_at < _LATEST_SECONDS:
            self._lateness = max(self._lateness, now() - self._missed_at)  # it was not noise
        self._transcript.note(event)
        note_confidence(self._utterance, event)
        if is_for_earlier_audio:
            self._transcript.start_over()
        self._utterance.partial_text = self._transcript.text
        if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT and self._is_flushed:
            is_last = ends_at > max(0, self._audio_end - _TRAILING_SECONDS)
            self._is_complete = (self._answers_flush or is_last) and not is_for_earlier_audio
        self._changed.set()


class _Transcript:
    """The words of the current utterance. One turn of a vendor's may span several utterances."""

    def __init__(self) -> None:
        self.has_result = False
        self.changed_at = -math.inf
        self._final = self._interim = self._used = ""

    @property
    def text(self) -> str:
        return joined(self._final, _after(self._used, self._interim))

    @property
    def is_open(self) -> bool:
        return bool(self._interim)

    def start_over(self) -> None:
        if passed(self.changed_at + _OPEN_TURN_SECONDS):
            self._interim = ""
        self._final, self._used, self.has_result = "", self._interim, False

    def note(self, event: stt.SpeechEvent) -> None:
        before = self.text
        match event.type:
            case stt.SpeechEventType.INTERIM_TRANSCRIPT:
                self._interim = text_of(event)
            case stt.SpeechEventType.FINAL_TRANSCRIPT:
                self.has_result |= not self._used
                self._interim = text_of(event)
                self._final, self._interim, self._used = self.text, "", ""
            case stt.SpeechEventType.END_OF_SPEECH:  # with no final result, the words were noise
                self._interim = self._used = ""
        if self.text != before:
            self.has_result, self.changed_at = True, now()


def _after(used: str, text: str) -> str:
    """`text` without its beginning, if that is `used`. The vendor may have corrected some words."""
    old, new = (list(WORD.finditer(each)) for each in (used, text))
    a, b = ([word[0].casefold() for word in each] for each in (old, new[: len(old) + 2]))
    same = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()[:-1]
    if not same or 2 * sum(block.size for block in same) < len(old):
        return text
    count = same[-1].b + len(old) - same[-1].a
    return text[new[count].start() :] if count < len(new) else ""
