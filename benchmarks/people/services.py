"""The load test's stand-ins, set up for a scene: who speaks, and what the agent replies.

They are fake services. The recogniser matches its audio against the scene's recordings.
"""

import itertools
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import numpy as np
from aiohttp import web
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from agent.client.audio import SAMPLE_RATE, seconds_of, trim_silence
from agent.loadtest.questions import Clip
from agent.loadtest.stand_ins.replies import tone_for, usual_reply
from agent.loadtest.stand_ins.server import StandIns

from .dataset import Recording

_HOP, _WINDOW = SAMPLE_RATE // 100, SAMPLE_RATE // 25
_FRAMES_A_SECOND = SAMPLE_RATE / _HOP
_LEAST_SCORE = 1.3  # a whole order scores about 10, and other speech about 1
_SHORT_TONE_SECONDS_A_BYTE = 0.02  # where only a reply's first sound matters
_MISHEARD = "the other day we found some more of those near the old bridge and then went home"
_MISHEARD_WORDS_A_SECOND = 2


@dataclass
class Scene:
    speakers: Sequence[Recording] = ()
    has_other_voices: bool = False
    """If true, an unknown sound is transcribed as made-up words. If false, it gives no words."""
    reply: str | Clip | None = None
    """The voice plays a clip's own audio, and a short tone for any other reply."""
    questions: list[str] = field(default_factory=list)
    """What the model was asked during the scene."""


class Services:
    def __init__(self) -> None:
        self.scene = Scene()

    @asynccontextmanager
    async def serving(self, url: str) -> AsyncIterator[None]:
        app = StandIns(self.transcribe, self._reply, self._speak).app()
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, urlsplit(url).hostname, urlsplit(url).port).start()
            yield
        finally:
            await runner.cleanup()

    def transcribe(self, samples: bytes) -> str:
        heard = _harmonics(samples)
        found = [(*_best_match(heard, _harmonics(x.samples)), x) for x in self.scene.speakers]
        if found and (best := max(found, key=lambda each: each[0]))[0] >= _LEAST_SCORE:
            _, start, recording = best
            return text_between(recording, start, start + seconds_of(samples))
        count = round(_MISHEARD_WORDS_A_SECOND * seconds_of(trim_silence(samples, margin=0)))
        words = itertools.islice(itertools.cycle(_MISHEARD.split()), count)
        return " ".join(words) if self.scene.has_other_voices else ""

    def _reply(self, question: str) -> str:
        self.scene.questions.append(question)
        reply = self.scene.reply
        return reply.text if isinstance(reply, Clip) else reply or usual_reply(question)

    def _speak(self, text: str) -> bytes:
        """The part of the reply's clip that corresponds to `text`, or else a short tone."""
        clip = self.scene.reply
        if not isinstance(clip, Clip) or (start := clip.text.find(text.strip())) < 0:
            return tone_for(text, _SHORT_TONE_SECONDS_A_BYTE)
        samples_a_letter = len(clip.samples) / 2 / len(clip.text)
        first, last = (2 * int(at * samples_a_letter) for at in (start, start + len(text) + 1))
        return clip.samples[first:last]


def text_between(recording: Recording, start: float, end: float) -> str:
    """The words in this time span. As in a real recogniser, a cut-off sentence gets a full stop."""
    words = [word for word in recording.words if start <= word.middle < end]
    if words == [word for word in recording.words if word.middle <= recording.cut]:
        return recording.before
    text = "".join(word.text for word in words).strip()
    if not words or words[-1] is recording.words[-1]:
        return text
    return re.sub(r"\W*$", "", text) + ("。" if recording.language == "zh" else ".")


def _harmonics(samples: bytes) -> NDArray[np.float64]:
    """The fine detail of each frame's spectrum, which noise and a codec change little."""
    values = np.pad(np.frombuffer(samples, np.int16).astype(float), _WINDOW // 2)
    frames = sliding_window_view(values, _WINDOW)[::_HOP] * np.hanning(_WINDOW)
    levels = np.log(np.abs(np.fft.rfft(frames))[:, :100] + 1000)
    detail = levels[:, 4:-4] - sliding_window_view(levels, 9, axis=1).mean(axis=2)
    return np.asarray(detail / (np.linalg.norm(detail, axis=1, keepdims=True) + 0.5))


def _best_match(heard: NDArray[np.float64], known: NDArray[np.float64]) -> tuple[float, float]:
    """The best match's score, and the second of `known` where that match starts."""
    similarity = heard @ known.T
    offsets = (np.arange(len(known)) - np.arange(len(heard))[:, None] + len(heard) - 1).ravel()
    sums, counts = np.bincount(offsets, similarity.ravel()), np.bincount(offsets)
    scores = (sums - counts * similarity.mean()) / np.sqrt(counts + 20)
    return float(scores.max()), (int(scores.argmax()) - len(heard) + 1) / _FRAMES_A_SECOND
