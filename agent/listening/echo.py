"""Detects the echo of the agent's voice, by comparing the microphone with the playback.

It compares spectra and not waveforms, which codecs and jitter buffers do not preserve.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..speech_services.interfaces import INPUT_SAMPLE_RATE
from .voice_activity import WINDOW_SAMPLES, Floats, floats

_HOP = WINDOW_SAMPLES // 2
_FRAMES_A_SECOND = INPUT_SAMPLE_RATE / _HOP
_TAPER = np.hanning(WINDOW_SAMPLES).astype(np.float32)
# In bins of 31 Hz. The low bands are narrow enough to show the pitch.
_BAND_EDGES = np.array([*range(6, 48, 2), *np.geomspace(48, 160, 13).astype(int)])
_BANDS = len(_BAND_EDGES) - 1

_LONGEST_DELAY = round(1.5 * _FRAMES_A_SECOND)  # a second in the room, and the network both ways
_LONGEST_COMPARISON = round(1.5 * _FRAMES_A_SECOND)
_BEFORE_ONSET = 6  # frames before the speech starts that are also compared
_JITTER = 3  # frames
_REVERBERATION = 0.7 ** np.arange(16)  # the share of a frame's power in each later frame
_KEPT = _LONGEST_DELAY + _LONGEST_COMPARISON + 2 * len(_REVERBERATION)
_LONGEST_LATENESS = round(0.4 * _FRAMES_A_SECOND)
_SEARCH_SECONDS = 2.0  # of playback, enough to find an echo if there is one

_SILENCE = bytes(2 * WINDOW_SAMPLES)
_SILENT_POWER = 1e-3
_RANGE = 10**-3  # relative to the strongest band; weaker detail is lost in noise
_ALIKE = 0.6
_MARGIN = 4  # an echo may be this many times stronger than predicted
_UNEXPLAINED_POWER, _UNEXPLAINED_FRAMES = 0.3, 0.1
_GAIN_DECAY = 0.98  # how much of the old gain estimate is kept at each update


class _Spectrogram:
    """The power in each band, for the last few seconds of one stream. It is computed on demand."""

    def __init__(self) -> None:
        self.count = 0
        self._frames: Floats = np.zeros((_KEPT, _BANDS), np.float32)
        self._tail = bytes(2 * _HOP)
        self._waiting = deque[bytes](maxlen=_KEPT // 2 + 1)

    def add(self, window: bytes) -> None:
        self._waiting.append(window)
        self.count += 2

    def frames(self) -> Floats:
        if self._waiting:
            audio = self._tail + b"".join(self._waiting)
            samples, self._tail = floats(audio), audio[-2 * _HOP :]
            self._waiting.clear()
            spectra = np.fft.rfft(sliding_window_view(samples, WINDOW_SAMPLES)[::_HOP] * _TAPER)
            bands = np.add.reduceat(np.abs(spectra) ** 2, _BAND_EDGES, axis=1)[:, :-1]
            self._frames = np.concatenate([self._frames, bands])[-_KEPT:]
        return self._frames


@dataclass
class _Path:
    """The echo path from the loudspeaker to the microphone."""

    delay: int
    heard: Floats
    played: Floats
    """Sums of power in each band. Their ratio is the path's gain."""

    def explains(self, heard: Floats, played: Floats) -> NDArray[np.bool_]:
        """For each frame, whether the predicted echo accounts for nearly all of its power."""
        typical = self.heard.sum() / self.played.sum()
        weight = self.played.max() * _RANGE  # a band that was hardly played gets the typical gain
        predicted = played * (self.heard + typical * weight) / (self.played + weight)
        left = np.maximum(0, heard - _MARGIN * predicted).sum(axis=1)
        faint = 0.02 * predicted.sum(axis=1).max()
        return np.asarray(left <= _UNEXPLAINED_POWER * heard.sum(axis=1) + faint)


class EchoDetector:
    """Takes windows of the microphone and the playback, and compares them only when needed."""

    def __init__(self) -> None:
        self._heard, self._played = _Spectrogram(), _Spectrogram()
        self._skew = 0
        """How many more frames have been played than heard, when neither stream is late."""
        self._last_sound = -_KEPT
        self._path: _Path | None = None
        self._seconds_played = 0.0

    @property
    def is_expected(self) -> bool:
        """Whether an echo has been found in this call, and may be arriving now."""
        return self._path is not None and self._has_just_played

    @property
    def is_plausible(self) -> bool:
        """False once the agent has spoken for a while and no echo has been found."""
        return self._path is not None or self._seconds_played < _SEARCH_SECONDS

    @property
    def _has_just_played(self) -> bool:
        return self._played.count - self._last_sound < _LONGEST_DELAY + len(_REVERBERATION)

    def note_played(self, window: bytes) -> None:
        self._played.add(window)
        if window != _SILENCE and (samples := floats(window)) @ samples > _SILENT_POWER:
            self._last_sound = self._played.count
            self._seconds_played += WINDOW_SAMPLES / INPUT_SAMPLE_RATE

    def hear(self, window: bytes) -> bool:
        """Whether this microphone window holds only the echo that `find` found earlier."""
        self._heard.add(window)
        if not 0 <= self._lateness <= _LONGEST_LATENESS:  # one of the streams had a gap
            self._skew = self._played.count - self._heard.count
        if (path := self._path) is None or not self._has_just_played:
            return False
        played = self._arriving(path.delay, _LONGEST_DELAY // 4)
        heard = self._heard.frames()[-len(played) :]
        if not path.explains(heard, played)[-2:].all():
            return False
        if played[-2:].sum() > _SILENT_POWER:  # the gain falls as echo cancellation adapts
            path.heard = _GAIN_DECAY * path.heard + heard[-2:].sum(axis=0)
            path.played = _GAIN_DECAY * path.played + played[-2:].sum(axis=0)
        return True

    def find(self, seconds: float) -> bool:
        """Whether the last `seconds` were only an echo. If so, it keeps the path for `hear`."""
        count = round(seconds * _FRAMES_A_SECOND) + _BEFORE_ONSET
        if count > _LONGEST_COMPARISON or not self._has_just_played:
            return False
        heard = self._heard.frames()[-count:]
        candidates = sliding_window_view(self._aligned()[-count - _LONGEST_DELAY :], heard.shape)
        likeness = (_pattern(candidates[::-1, 0]) * _pattern(heard)).sum(axis=(1, 2))
        if likeness[delay := int(likeness.argmax())] < _ALIKE:
            return False
        played = self._arriving(delay, count)
        path = _Path(delay, heard.sum(axis=0), played.sum(axis=0))
        if 1 - path.explains(heard, played).mean() > _UNEXPLAINED_FRAMES:
            return False
        self._path = path
        return True

    @property
    def _lateness(self) -> int:
        """How many frames have been played that have not reached us yet."""
        return self._skew - (self._played.count - self._heard.count)

    def _aligned(self) -> Floats:
        """The playback up to the moment of the last window that was heard."""
        return np.pad(self._played.frames(), [(0, max(0, self._lateness)), (0, 0)])

    def _arriving(self, delay: int, count: int) -> Floats:
        """The highest playback power that could arrive in each of the last `count` frames."""
        spread = np.concatenate([_REVERBERATION[::-1], np.ones(2 * _JITTER)])
        frames = self._aligned()
        end = len(frames) - max(0, delay - _JITTER)
        frames = frames[max(0, end - count - len(spread) + 1) : end]
        return np.asarray((sliding_window_view(frames, len(spread), axis=0) * spread).max(axis=2))


def _pattern(power: Floats) -> Floats:
    """The spectrogram with its loudness and timbre removed, scaled to a norm of 1."""
    both = (-2, -1)
    levels = np.log(power + power.max(axis=both, keepdims=True) * _RANGE + _SILENT_POWER**2)
    levels -= levels.mean(axis=-1, keepdims=True)
    levels -= levels.mean(axis=-2, keepdims=True)
    return np.asarray(levels / (np.linalg.norm(levels, axis=both, keepdims=True) + 1e-3))
