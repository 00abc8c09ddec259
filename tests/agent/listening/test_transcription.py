"""An utterance is transcribed early, and again if it goes on."""

import asyncio

import numpy as np
import pytest

from agent.listening.segment import Transcription
from agent.listening.voice_activity import WINDOW_SAMPLES, WINDOW_SECONDS
from agent.speech_services.chain import Chain, Link
from agent.speech_services.interfaces import Recogniser

LOUD, QUIET = np.full(WINDOW_SAMPLES, 5000, np.int16).tobytes(), bytes(2 * WINDOW_SAMPLES)


class Counter(Recogniser):
    """Writes down how many loud windows it was given."""

    requests = 0

    async def transcribe(self, utterance):
        self.requests += 1
        audio = b"".join([chunk async for chunk in utterance.chunks()])
        await asyncio.sleep(0.15)
        return str(audio.count(LOUD))


async def hear(recogniser, pattern):
    """Each # is a loud window and each . a quiet one. Gives the guess, and then the transcript."""
    chain, quiet = Chain([Link("lab:ears", recogniser)], probe=None), 0
    transcription = Transcription(chain, b"", lambda: None)
    for mark in pattern:
        quiet = 0 if mark == "#" else quiet + WINDOW_SECONDS
        transcription.add(QUIET if quiet else LOUD, quiet)
        await asyncio.sleep(WINDOW_SECONDS)
    guess = transcription.text if transcription.is_done else None
    transcription.end()
    await asyncio.sleep(1)
    return guess, transcription.text


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("pattern", "guess", "requests"),
    [
        ("####..##" + "." * 8, "6", 1),
        ("####....##" + "." * 8, "6", 2),
        ("####" + "." * 12 + "##", None, 2),
        ("#...." * 30, None, 4),
    ],
)
async def test_a_guess_is_early_and_is_dropped_when_speech_goes_on(pattern, guess, requests):
    assert await hear(ears := Counter(), pattern) == (guess, str(pattern.count("#")))
    assert ears.requests == requests


@pytest.mark.looptime
async def test_a_streaming_recogniser_is_not_restarted_at_a_comma():
    (ears := Counter()).streams = True
    assert await hear(ears, "####.....##" + "." * 14) == ("6", "6")
    assert ears.requests == 1
