"""Turns one clause into audio at our rate, through whichever voice of a chain can."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

import numpy as np
from livekit import rtc

from model_layer import TransientError
from model_layer.language import WORD, Language, language_of

from .chain import Chain, Link
from .interfaces import Speaker

SAMPLE_RATE = 24_000
BYTES_A_SECOND = 2 * SAMPLE_RATE

# Slower than any voice, so that a backup repeats a word sooner than it drops one.
_LEAD_SECONDS, _SECONDS_A_LETTER, _SECONDS_A_CHARACTER = 0.4, 0.12, 0.35
# Half the time to say it. A local voice gives nothing until it has made a whole sentence, and a
# second one on the same cores would only slow it.
_LOCAL_SECONDS_A_BYTE = 0.03
_AUDIBLE = 100  # of 32,767
_ONSET_SAMPLES = SAMPLE_RATE // 100

_Piece = tuple[Link[Speaker], str, bytes]


def voices_for(
    links: Sequence[Link[Speaker]], text: str, language: Language
) -> list[Link[Speaker]]:
    """Any Chinese needs a Chinese voice. A Chinese voice will do for English, as a last resort."""
    if "zh" in (language_of(text), language):
        return [link for link in links if link.language != "en"]
    return sorted(links, key=lambda link: link.language == "zh")


async def synthesize(
    chain: Chain[Speaker], links: Sequence[Link[Speaker]], text: str
) -> AsyncGenerator[tuple[Link[Speaker], bytes], None]:
    """A voice that takes over in mid-clause is given only the words that are missing."""
    unspoken, speaker, seconds = text, None, 0.0

    async def speak(link: Link[Speaker], words: str) -> AsyncGenerator[_Piece, None]:
        async with aclosing(audio_of(link, words)) as audio:
            async for samples in audio:
                yield link, words, samples

    race = chain.race(
        links,
        lambda link: speak(link, _after(unspoken, seconds)),
        local_seconds=len(text.encode()) * _LOCAL_SECONDS_A_BYTE,
    )
    async with aclosing(race):
        async for link, words, samples in race:
            if link is not speaker:
                unspoken, speaker, seconds = words, link, 0
            seconds += len(samples) / BYTES_A_SECOND
            yield link, samples


async def audio_of(link: Link[Speaker], text: str) -> AsyncGenerator[bytes, None]:
    resampler, silent = None, True
    async with aclosing(link.service.synthesize(text)) as frames:
        async for frame in frames:
            if frame.sample_rate != SAMPLE_RATE and resampler is None:
                resampler = rtc.AudioResampler(frame.sample_rate, SAMPLE_RATE)
            for each in resampler.push(frame) if resampler else [frame]:
                if each.samples_per_channel:
                    silent = False
                    yield each.data.tobytes()
    for each in resampler.flush() if resampler else ():
        yield each.data.tobytes()
    if silent:
        raise TransientError("the voice gave no audio")


def from_first_sound(samples: bytes) -> bytes:
    """Some voices open with almost half a second of silence."""
    values = np.frombuffer(samples, np.int16)
    loud = np.flatnonzero((values > _AUDIBLE) | (values < -_AUDIBLE))
    return samples[2 * max(0, loud[0] - _ONSET_SAMPLES) :] if loud.size else b""


def _after(text: str, seconds: float) -> str:
    """What is left of `text` once so much of it has been played; at least its last word."""
    seconds, start = seconds - _LEAD_SECONDS, 0
    for index, word in enumerate(WORD.finditer(text)):
        start = word.start() if index else 0
        seconds -= _SECONDS_A_LETTER * len(word[0]) if word[0].isascii() else _SECONDS_A_CHARACTER
        if seconds < 0:
            break
    return text[start:]
