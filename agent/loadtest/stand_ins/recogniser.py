"""A stand-in recogniser. It matches audio against a few known clips, and returns their words."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...client.audio import SAMPLE_RATE
from ..questions import Clip

Floats = NDArray[np.float64]

_HOP, _WINDOW = SAMPLE_RATE // 50, SAMPLE_RATE // 25
_BAND_EDGES = (np.geomspace(200, 4000, 25) * _WINDOW / SAMPLE_RATE).astype(int)
_QUIET = 100  # RMS, of 32,767
_PAUSE_FRAMES = 15  # sounds separated by a longer pause are matched separately
_SHORTEST_FRAMES = 4
_MIN_SIMILARITY = 0.45
WORD = re.compile(r"(?:[\u3400-\u9fff]|[^\W\u3400-\u9fff]+(?:'\w+)?)\W*")


class ClipRecogniser:
    def __init__(self, clips: Sequence[Clip]) -> None:
        spectra = [_spectra(clip.samples) for clip in clips]
        self._mean_shape = np.concatenate([shape[loud] for shape, loud in spectra]).mean(axis=0)
        self._clips = clips
        self._fingerprints = [self._fingerprint(*each) for each in spectra]
        self._middles = [
            _middles(clip.text, loud) for clip, (_, loud) in zip(clips, spectra, strict=True)
        ]

    def transcribe(self, samples: bytes) -> str:
        shape, loud = _spectra(samples)
        heard, frames = self._fingerprint(shape, loud), np.flatnonzero(loud)
        stretches = np.split(frames, np.flatnonzero(np.diff(frames) > _PAUSE_FRAMES) + 1)
        words = [
            word
            for stretch in stretches
            if len(stretch) >= _SHORTEST_FRAMES
            for word in self._words_in(heard[stretch[0] : stretch[-1] + 1], len(stretch))
        ]
        return " ".join(
            _sentence(self._clips[clip], sorted({number for _, number in group}))
            for clip, group in itertools.groupby(words, lambda word: word[0])
        )

    def _words_in(self, stretch: Floats, loud_frames: int) -> list[tuple[int, int]]:
        """The (clip index, word index) of each word whose middle is in this stretch of audio."""
        matches = [_best_match(stretch, known) for known in self._fingerprints]
        clip = max(range(len(matches)), key=matches.__getitem__)
        score, start = matches[clip]
        if score / loud_frames < _MIN_SIMILARITY:
            return []
        middles = enumerate(self._middles[clip])
        return [(clip, word) for word, frame in middles if start <= frame < start + len(stretch)]

    def _fingerprint(self, shape: Floats, loud: NDArray[np.bool_]) -> Floats:
        deviation = shape - self._mean_shape
        lengths = np.linalg.norm(deviation, axis=1, keepdims=True) + 1e-9
        return np.asarray(deviation / lengths * loud[:, None])


def _spectra(samples: bytes) -> tuple[Floats, NDArray[np.bool_]]:
    """Each frame's spectral shape, which a codec or gain changes little, and whether it is loud."""
    values = np.pad(np.frombuffer(samples, np.int16).astype(float), _WINDOW // 2)
    frames = sliding_window_view(values, _WINDOW)[::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))) ** 2
    bands = np.log(np.add.reduceat(power, _BAND_EDGES, axis=1)[:, :-1] + 1)
    return bands - bands.mean(axis=1, keepdims=True), frames.std(axis=1) > _QUIET


def _best_match(stretch: Floats, known: Floats) -> tuple[float, int]:
    """The best match's score, and the frame of the known clip where that match starts."""
    bands = range(known.shape[1])
    scores = np.sum([np.correlate(known[:, b], stretch[:, b], "full") for b in bands], axis=0)
    return float(scores.max()), int(scores.argmax()) - len(stretch) + 1


def _middles(text: str, loud: NDArray[np.bool_]) -> list[int]:
    """The middle frame of each word, assuming that a word's duration follows its length."""
    lengths = np.array([sum(map(str.isalnum, word)) + 1 for word in WORD.findall(text)])
    frames = np.flatnonzero(loud)
    shares = (lengths.cumsum() - lengths / 2) / lengths.sum()
    return [int(frames[int(share * len(frames))]) for share in shares]


def _sentence(clip: Clip, numbers: list[int]) -> str:
    """Join the words. Like a real recogniser, end even an unfinished sentence with a full stop."""
    words = WORD.findall(clip.text)
    text = "".join(words[number] for number in numbers)
    if numbers[-1] < len(words) - 1:
        text = re.sub(r"\W*$", "", text) + ("。" if clip.language == "zh" else ".")
    return text[0].upper() + text[1:]
