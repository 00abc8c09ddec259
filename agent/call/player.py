"""Plays the agent's speeches one after another, and knows which words the visitor has heard."""

import asyncio
import math
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, suppress
from typing import NamedTuple

from livekit import rtc
from livekit.agents.voice import io

from model_layer.failover import now
from model_layer.language import HAN
from model_layer.tasks import Result, TaskSet, within

from ..conversation import events
from ..speaking.speaker import Sounds, StockPhrase, Words
from ..speech_services.chain import BYTES_A_SECOND, SAMPLE_RATE

_TICK_SECONDS = 0.05
_LATE_SECONDS = 4  # for an output to report that it has stopped
_LONGEST_GAP_SECONDS = 8  # an avatar drops the rest of a segment after 10 s without audio
_FRAME_BYTES = BYTES_A_SECOND // 5  # an avatar can stop only between frames
# Scripts with no spaces: Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = f"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff{HAN}"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+)|\s+")


class _Word(NamedTuple):
    at: float
    """The second of the speech at which half of it has been played."""
    text: str
    is_stock_phrase: bool


class Speech:
    """Its first piece is made at once, so that a reply can be ready before it may be played."""

    def __init__(self, sounds: Sounds) -> None:
        self.heard = ""
        self.kept = ""
        """`heard` without the stock phrases."""
        self.is_interrupted = False
        self.is_protected = False
        """Whether only the end of the call can stop or pause it."""
        self.on_audible: Callable[[], None] = lambda: None
        self.on_words: Callable[[Words], None] = lambda _: None
        self.on_end: Callable[[], None] = lambda: None
        self.ended = asyncio.Event()
        self.may_go_on = asyncio.Event()
        self.sounds = asyncio.Queue[bytes | Words | None]()
        self.seconds_sent = self.seconds_played = 0.0
        self.unplayed = deque[_Word]()
        self.is_in_stock_phrase = False
        self.tasks = TaskSet()
        self.making = self.tasks.start(self._make(sounds))

    async def _make(self, sounds: Sounds) -> None:
        try:
            async with aclosing(sounds):
                async for sound in sounds:
                    self.sounds.put_nowait(sound)
                    if isinstance(sound, Words):
                        await self.may_go_on.wait()
        finally:
            self.sounds.put_nowait(None)


class Player:
    """It starts paused, since the output may not be there yet."""

    def __init__(
        self, open_output: Callable[[], Awaitable[io.AudioOutput]], call_events: events.CallEvents
    ) -> None:
        self._open_output, self._emit = open_output, call_events.emit
        self._output: io.AudioOutput | None = None
        self._speeches = deque[Speech]()
        self._output_is_free = asyncio.Lock()
        self._resumed = asyncio.Event()
        self._activity: events.Activity = "listening"
        self._paused_at, self._seconds_paused = math.inf, 0.0
        self._is_closed = False

    @property
    def is_busy(self) -> bool:
        return bool(self._speeches)

    async def until_silent(self) -> None:
        while self._speeches:
            await self._speeches[-1].ended.wait()

    def play(self, speech: Speech) -> None:
        """Plays it after those that are waiting."""
        self._speeches.append(speech)
        if self._is_closed:
            self.stop()
            return
        speech.tasks.start(self._play(speech))
        if self._activity == "listening":
            self._set_activity("thinking")

    def stop(self) -> None:
        """Ends every speech at once, at the last word that was played."""
        for speech in [*self._speeches]:
            if self._is_closed or not speech.is_protected:
                self.skip(speech)

    def skip(self, speech: Speech) -> None:
        self._end(speech, is_interrupted=True)
        speech.tasks.cancel()

    def close(self) -> None:
        self._is_closed = True
        self.stop()

    def pause(self) -> None:
        """Makes no sound until `resume`, and synthesizes no more."""
        if any(speech.is_protected for speech in self._speeches):
            return
        self._resumed.clear()
        for speech in self._speeches:
            speech.may_go_on.clear()
        if self._output and self._output.can_pause:  # an avatar cannot
            self._output.pause()
            self._paused_at = min(self._paused_at, now())

    def resume(self) -> None:
        self._seconds_paused += max(0, now() - self._paused_at)
        self._paused_at = math.inf
        self._resumed.set()
        if self._speeches:
            self._speeches[0].may_go_on.set()
        if self._output:
            self._output.resume()

    @property
    def _is_output_paused(self) -> bool:
        return self._paused_at < math.inf

    @property
    def _clock(self) -> float:
        """It stands still while the output is paused."""
        return min(now(), self._paused_at) - self._seconds_paused

    async def _play(self, speech: Speech) -> None:
        def on_started(_: object) -> None:
            if self._activity == "thinking" and not speech.ended.is_set():
                self._set_activity("speaking")
                speech.on_audible()
                speech.tasks.start(self._caption_in_time(speech))

        async with self._output_is_free:
            await self._resumed.wait()
            speech.may_go_on.set()
            output = self._output = await self._open_output()
            output.on("playback_started", on_started)
            has_played = False
            try:
                await self._send(speech, output)
                await self._until_played(speech, output)
                has_played = True
                self._caption_until(speech, math.inf)
            finally:
                output.off("playback_started", on_started)
                self._end(speech, is_interrupted=not has_played)
                if not has_played:
                    output.clear_buffer()
                    await self._until_played(speech, output)

    async def _send(self, speech: Speech, output: io.AudioOutput) -> None:
        async def wait_for(step: Callable[[], Awaitable[Result]]) -> Result:
            if not output.can_pause:
                with suppress(TimeoutError):
                    return await within(step(), _LONGEST_GAP_SECONDS)
                output.flush()  # what follows is a new segment
                await self._until_played(speech, output)
            return await step()

        rate = output.sample_rate or SAMPLE_RATE
        resampler = None if rate == SAMPLE_RATE else rtc.AudioResampler(SAMPLE_RATE, rate)
        try:
            while (sound := await wait_for(speech.sounds.get)) is not None:
                if not self._is_output_paused:  # a paused output holds the audio itself
                    await wait_for(self._resumed.wait)
                if isinstance(sound, Words):
                    speech.on_words(sound)
                    speech.unplayed += _timed(sound, ends_at=speech.seconds_sent)
                    continue
                speech.seconds_sent += len(sound) / BYTES_A_SECOND
                for frame in _frames(sound):
                    for each in resampler.push(frame) if resampler else [frame]:
                        await output.capture_frame(each)
            for each in resampler.flush() if resampler else ():
                await output.capture_frame(each)
        finally:
            output.flush()

    async def _until_played(self, speech: Speech, output: io.AudioOutput) -> None:
        """An avatar may never report the end. Then this does, or every later wait would hang."""
        is_stopped = speech.ended.is_set()
        seconds = _LATE_SECONDS + (0 if is_stopped else speech.seconds_sent - speech.seconds_played)
        while seconds > 0:
            with suppress(TimeoutError):
                await within(output.wait_for_playout(), 1)
                return
            if is_stopped or not self._is_output_paused:
                seconds -= 1
        output.on_playback_finished(playback_position=speech.seconds_played, interrupted=is_stopped)

    async def _caption_in_time(self, speech: Speech) -> None:
        while not speech.ended.is_set():
            self._caption_until(speech, speech.seconds_played)
            before, next_word_at = self._clock, speech.unplayed[0].at if speech.unplayed else 0
            await asyncio.sleep(max(_TICK_SECONDS, next_word_at - speech.seconds_played))
            played = speech.seconds_played + self._clock - before
            speech.seconds_played = min(played, speech.seconds_sent)

    def _caption_until(self, speech: Speech, played: float) -> None:
        while speech.unplayed and speech.unplayed[0].at <= played:
            word = speech.unplayed.popleft()
            if speech.heard and word.is_stock_phrase != speech.is_in_stock_phrase:
                self._emit(events.Caption("agent", "", is_last=True))  # it gets its own caption
            speech.is_in_stock_phrase = word.is_stock_phrase
            speech.heard += word.text
            speech.kept += "" if word.is_stock_phrase else word.text
            self._emit(events.Caption("agent", word.text))

    def _end(self, speech: Speech, *, is_interrupted: bool) -> None:
        if speech.ended.is_set():
            return
        speech.is_interrupted = is_interrupted
        speech.ended.set()
        speech.making.cancel()
        was_playing = speech is self._speeches[0]
        self._speeches.remove(speech)
        if speech.heard:
            self._emit(events.Caption("agent", "", is_last=True))
        speech.on_end()
        if was_playing:
            self._set_activity("thinking" if self._speeches else "listening")

    def _set_activity(self, activity: events.Activity) -> None:
        if activity != self._activity:
            self._activity = activity
            self._emit(events.ActivityChanged(activity))


def _frames(samples: bytes) -> Iterator[rtc.AudioFrame]:
    for start in range(0, len(samples), _FRAME_BYTES):
        frame = samples[start : start + _FRAME_BYTES]
        yield rtc.AudioFrame(frame, SAMPLE_RATE, 1, len(frame) // 2)


def _timed(piece: Words, ends_at: float) -> Iterator[_Word]:
    """Voices give no times for words, so each character gets an equal share."""
    for word in _WORD.finditer(piece.text):
        share_left = 1 - (word.start() + word.end()) / 2 / len(piece.text)
        at = ends_at - share_left * piece.seconds
        yield _Word(at, word[0], isinstance(piece.text, StockPhrase))
