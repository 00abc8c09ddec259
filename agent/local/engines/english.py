"""English text to phonemes, by the eSpeak NG that Piper embeds."""

import threading

from piper.phonemize_espeak import EspeakPhonemizer

from . import spoken_form

_espeak = EspeakPhonemizer()
_espeak_lock = threading.Lock()  # Its state is global, and each voice has a thread of its own.


def phonemize(text: str) -> str:
    spoken = spoken_form.english(text)
    with _espeak_lock:
        sentences = _espeak.phonemize("en-us", spoken)
    return " ".join("".join(sentence) for sentence in sentences)
