"""What the stand-ins say, and the tone that stands for their speech."""

import functools
import re

import numpy as np

from model_layer.language import main_language

from ...client.audio import SAMPLE_RATE
from . import REPLIES, VOICE_HERTZ

BYTES_A_SECOND = 2 * SAMPLE_RATE
TOKEN = re.compile(r"\s*(?:[A-Za-z'-]+|\S)[,.，。]?")

_SPEAKING_SECONDS_A_BYTE = 0.06  # counting UTF-8 bytes gives a natural speed in both languages
_TOLD_TO_STOP = re.compile(r"\W*(stop|wait|停|等一下)", re.IGNORECASE)
_SHORT_REPLIES = {"en": "Very well.", "zh": "好的。"}


def usual_reply(question: str) -> str:
    replies = _SHORT_REPLIES if _TOLD_TO_STOP.match(question) else REPLIES
    return replies[main_language(question) or "en"]


def tone_for(
    text: str, seconds_a_byte: float = _SPEAKING_SECONDS_A_BYTE, hertz: int = VOICE_HERTZ
) -> bytes:
    seconds = seconds_a_byte * len(text.encode())
    return (_one_second_of(hertz) * (int(seconds) + 1))[: 2 * int(seconds * SAMPLE_RATE)]


def timed_words(text: str) -> list[tuple[int, str]]:
    """Each word, after the byte of the audio at which it starts."""
    return [(len(tone_for(text[: word.start()])), word[0]) for word in TOKEN.finditer(text)]


@functools.cache
def _one_second_of(hertz: int) -> bytes:
    wave = 8000 * np.sin(2 * np.pi * hertz * np.arange(SAMPLE_RATE) / SAMPLE_RATE)
    return wave.astype("<i2").tobytes()
