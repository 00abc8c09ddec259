"""When speech begins and ends, and what is written down before it has."""

import asyncio
from contextlib import aclosing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.speech.activity import END_SECONDS, WINDOW_SAMPLES, WINDOW_SECONDS, Activity
from agent.speech.chain import Chain, Link
from agent.speech.hearing import Hearing
from agent.speech.interfaces import Recogniser
from agent.speech.synthesis import from_first_sound
from agent.turns.floor import Overlap
from tests.support.stand_in import tone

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
    async with aclosing(Hearing(chain, Overlap(False, ""), b"", lambda: None)) as hearing:
        for mark in pattern:
            quiet = 0 if mark == "#" else quiet + WINDOW_SECONDS
            hearing.add(QUIET if quiet else LOUD, quiet)
            await asyncio.sleep(WINDOW_SECONDS)
        return hearing.guess, await hearing.end()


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


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 20)), max_size=20))
def test_each_utterance_begins_and_then_ends_once(runs):
    activity = Activity(lambda _: 1)
    windows = [LOUD if is_loud else QUIET for is_loud, count in runs for _ in range(count)]
    changes = []
    for window in windows + [QUIET] * 20:
        if (change := activity.hear(window)) in ("began", "ended"):
            changes.append(change)
            assert (activity.quiet >= END_SECONDS) == (change == "ended")
    assert changes == ["began", "ended"] * (len(changes) // 2)
    assert bool(changes) == (LOUD * 2 in b"".join(windows))


def test_silence_is_not_shown_to_the_model_and_noise_is_no_speech():
    shown = []
    activity = Activity(lambda samples: shown.append(samples) or 0.1)
    assert not any(map(activity.hear, [QUIET] * 50 + [LOUD] * 5))
    assert len(shown) == 5


def test_a_voices_leading_silence_is_dropped():
    assert from_first_sound(bytes(20_000)) == b""
    assert len(from_first_sound(bytes(20_000) + tone(0.1))) == pytest.approx(5280, abs=10)
