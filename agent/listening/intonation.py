"""Measures how the voice moved at the end of an utterance: its pitch and its loudness."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..speech.interfaces import HEARING_RATE

MEASURES = ("constant", "fall", "rise", "last fall", "last rise", "fading")

_FRAME, _HOP = 640, 256  # 40 ms and 16 ms
_LONGEST_SAMPLES = 4 * HEARING_RATE
_SHORTEST_PERIOD, _LONGEST_PERIOD = HEARING_RATE // 400, HEARING_RATE // 65
_PERIODIC = 0.55  # of the autocorrelation at no delay
_AUDIBLE_DB = 28  # below the loudest frame
_ENDING_FRAMES = 16  # about one long syllable
_MOST_SEMITONES = 6  # a larger step is usually an error of one octave
_TAPER = np.hanning(_FRAME).astype(np.float32)
_TAPER_CORRELATION = np.correlate(_TAPER, _TAPER, "full")[_FRAME - 1 :] / (_TAPER @ _TAPER)

Floats = NDArray[np.floating]


def intonation(audio: bytes | bytearray) -> Floats:
    """A value for each of `MEASURES`, relative to the same speaker's earlier words.

    All are zero if there is too little voice to measure. How suddenly the sound stops is left out
    on purpose: the training data's pauses are inserted silences, and people do not stop like that.
    """
    samples = np.frombuffer(bytes(audio[-2 * _LONGEST_SAMPLES :]), np.int16).astype(np.float32)
    pitch, level = _voiced_frames(np.pad(samples, (0, _FRAME)))
    if len(pitch) < 1.5 * _ENDING_FRAMES:
        return np.zeros(len(MEASURES))
    early, late = np.median(pitch[-_ENDING_FRAMES:].reshape(2, -1), axis=1)
    steps = np.clip([late - np.median(pitch), late - early], -_MOST_SEMITONES, _MOST_SEMITONES)
    falls_and_rises = np.maximum(0, np.outer(steps, [-1, 1])).ravel() / _MOST_SEMITONES
    fading = np.percentile(level, 75) - np.percentile(level[-_ENDING_FRAMES:], 75)
    return np.array([1, *falls_and_rises, np.clip(fading / 10, -1, 1)])


def _voiced_frames(samples: Floats) -> tuple[Floats, Floats]:
    """The pitch in semitones, and the level in decibels, of each frame that has a pitch."""
    frames = sliding_window_view(samples, _FRAME)[::_HOP] * _TAPER
    correlation = np.fft.irfft(np.abs(np.fft.rfft(frames, 1024)) ** 2)
    energy, periods = correlation[:, 0] + 1, np.arange(_SHORTEST_PERIOD, _LONGEST_PERIOD)
    likeness = correlation[:, periods] / energy[:, None] / _TAPER_CORRELATION[periods]
    best = (likeness - 0.05 * np.log2(periods)).argmax(axis=1)  # a period fits twice as well
    level = 10 * np.log10(energy)
    voiced = (likeness.max(axis=1) > _PERIODIC) & (level > level.max() - _AUDIBLE_DB)
    return -12 * np.log2(periods[best[voiced]]), level[voiced]
