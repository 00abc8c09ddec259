"""Separates the visitor's voice from silence, noise and other voices, 32 ms at a time."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..speech_services.interfaces import INPUT_SAMPLE_RATE

WINDOW_SAMPLES = 512  # the size that Silero needs
WINDOW_SECONDS = WINDOW_SAMPLES / INPUT_SAMPLE_RATE

_LIKELY, _STILL_LIKELY = 0.5, 0.35
_SILENT_DB = -70
# The model needs some silence too. Without it, it can miss the next words on a telephone.
_MODELLED_SILENCE_SECONDS = 2
# The model still reports speech for 0.1 s after it stops, so the level is checked too.
_FADED_DB, _PEAK_FALL_DB = 36, 0.45  # dB below the recent peak; the peak's decay per window
_SMOOTHED_WINDOWS = 4
_DIP_WINDOWS = round(0.6 / WINDOW_SECONDS)  # a dip is the lower quartile of this many levels
_HISTORY_WINDOWS = round(10 / WINDOW_SECONDS)  # one speaker pauses in this time; a crowd doesn't
_RECENT_WINDOWS = round(3 / WINDOW_SECONDS)  # fluent speech may have no dip in a shorter time
_ABOVE_BACKGROUND_DB = 10  # the peaks of a crowd stay below this
_BACKGROUND_BELOW_VISITOR_DB = 15  # a shallower dip may be the visitor's own voice
_BELOW_VISITOR_DB = 13  # speech that stays quieter than this is someone else's
_PEAK_ABOVE_USUAL_DB = 3
_SOFT_SECONDS = 0.6  # the visitor's own soft syllables follow a loud one within this time
_TRIES_AGAIN_SECONDS = (1.0, 20.0)  # a quiet voice that returns after such a gap is the visitor
_SHORTEST_TRY_WINDOWS = 6
# A telephone removes the low tones, which hold most of a soft word's power. These weights favour
# the lowest that are left, so that soft words do not pass for someone else's.
_TELEPHONE_WEIGHTS = 4 / (1 + (np.fft.rfftfreq(WINDOW_SAMPLES, 1 / INPUT_SAMPLE_RATE) / 300) ** 2)

Floats = NDArray[np.floating]
Likelihood = Callable[[NDArray[np.float32]], float]
"""The probability that a window of audio is speech."""


class Activity(NamedTuple):
    """What one window of audio holds."""

    is_speech: bool
    is_visitor: bool
    level: float
    """Decibels below full scale, over the last few windows."""
    likelihood: float = 1
    """How sure the model was that it is speech."""


class VoiceDetector:
    """Measures the audio but never filters it, since recognisers do worse on filtered audio."""

    def __init__(self, likelihood: Likelihood, *, is_telephone: bool = False) -> None:
        self._likelihood, self._is_telephone = likelihood, is_telephone
        self._powers = deque([0.0], maxlen=_SMOOTHED_WINDOWS)
        self._levels = deque[float](maxlen=_DIP_WINDOWS)
        self._dips = deque([_decibels(0)], maxlen=_HISTORY_WINDOWS)  # a call may open with speech
        self._recent_peak = -math.inf
        self._visitor_level = -math.inf
        self._utterance_peak = -math.inf
        self._since_sound = 0.0
        self._since_visitor = math.inf
        self._distant = deque[float](maxlen=_HISTORY_WINDOWS)
        """The levels of the last speech that was ignored for being too quiet."""
        self._since_distant = math.inf

    def hear(self, window: bytes, *, is_echo: bool, is_replying: bool) -> Activity:
        samples = floats(window)
        self._powers.append(power := self._power(samples))
        self._levels.append(level := _decibels(sum(self._powers) / len(self._powers)))
        self._dips.append(sorted(self._levels)[len(self._levels) // 4])
        self._since_visitor += WINDOW_SECONDS
        self._since_distant += WINDOW_SECONDS
        is_silent = _decibels(power) < _SILENT_DB
        self._since_sound = self._since_sound + WINDOW_SECONDS if is_silent else 0
        is_skipped = self._since_sound > _MODELLED_SILENCE_SECONDS
        likelihood = 0 if is_skipped else self._likelihood(samples)
        is_speech = self._is_speech(likelihood, _decibels(power)) and not is_echo
        if is_speech:
            self._attribute(level, is_replying)
        is_visitor = is_speech and self._since_visitor <= _SOFT_SECONDS
        return Activity(is_speech, is_visitor, level, likelihood)

    def learn(self, levels: Sequence[float]) -> None:
        """Updates the visitor's usual level from a turn that was meant for the agent."""
        if levels:
            level = _usual(levels)
            earlier = level if self._visitor_level == -math.inf else self._visitor_level
            self._visitor_level = max((earlier + level) / 2, level - 1)
            self._distant.clear()

    def forget_peak(self) -> None:
        """Call between turns, so that one loud noise does not count as the visitor's level."""
        self._utterance_peak = -math.inf

    def _power(self, samples: NDArray[np.float32]) -> float:
        if self._is_telephone:
            spectrum = np.abs(np.fft.rfft(samples, norm="forward")) ** 2
            return 2 * float(spectrum @ _TELEPHONE_WEIGHTS)
        return float(samples @ samples) / len(samples)

    def _is_speech(self, likelihood: float, level: float) -> bool:
        self._recent_peak = max(level, self._recent_peak - _PEAK_FALL_DB)
        is_speaking = self._since_visitor <= _SOFT_SECONDS
        is_likely = likelihood >= (_STILL_LIKELY if is_speaking else _LIKELY)
        return is_likely and level >= max(_SILENT_DB, self._recent_peak - _FADED_DB)

    @property
    def _reference(self) -> float:
        """The visitor's level, as far as it is known."""
        return max(self._visitor_level, self._utterance_peak - _PEAK_ABOVE_USUAL_DB)

    def _background(self) -> float:
        recent = min(itertools.islice(reversed(self._dips), _RECENT_WINDOWS))
        return (
            recent if recent <= self._reference - _BACKGROUND_BELOW_VISITOR_DB else min(self._dips)
        )

    def _attribute(self, level: float, is_replying: bool) -> None:
        """Decide whose speech this is: the visitor's, or a distant person's."""
        soonest, latest = _TRIES_AGAIN_SECONDS
        if self._since_distant >= soonest:
            has_tried = len(self._distant) >= _SHORTEST_TRY_WINDOWS
            if has_tried and self._since_distant <= latest and not is_replying:
                self._visitor_level = _usual(self._distant)  # the visitor has moved away
            self._distant.clear()
        stands_out = level >= self._background() + _ABOVE_BACKGROUND_DB
        if stands_out and level >= self._reference - _BELOW_VISITOR_DB:
            self._since_visitor, self._utterance_peak = 0, max(self._utterance_peak, level)
        elif self._since_visitor > _SOFT_SECONDS:
            self._since_distant = 0
            if stands_out and not is_replying:
                self._distant.append(level)


def floats(audio: bytes) -> NDArray[np.float32]:
    return np.frombuffer(audio, np.int16).astype(np.float32) / np.float32(2**15)


def _usual(levels: Sequence[float]) -> float:
    """The level of a speaker's stressed syllables."""
    return float(np.percentile(levels, 90))


def _decibels(power: float) -> float:
    return 10 * math.log10(power + 1e-10)
