"""Tells voice from silence, 32 ms at a time: when speech begins, pauses, goes on and ends."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from livekit.plugins.silero import onnx_model
from numpy.typing import NDArray

from .interfaces import HEARING_RATE

WINDOW_SAMPLES = 512  # Silero's own
WINDOW_SECONDS = WINDOW_SAMPLES / HEARING_RATE
END_SECONDS = 0.44
"""A silence that ends an utterance. A reply that was begun at its start takes longer than this."""

_BEGIN_SECONDS = 0.06
_LIKELY, _STILL_LIKELY = 0.5, 0.35
_SILENT = 3e-4  # of full scale: not worth showing to the model
# The model goes on hearing speech for a tenth of a second after it stops, but the level falls.
_FAINT = 0.015  # of the recent peak
_PEAK_KEPT = 0.95  # from one window to the next

Likelihood = Callable[[NDArray[np.float32]], float]
Change = Literal["began", "went on", "ended"]


def load_silero() -> Likelihood:
    session = onnx_model.new_inference_session(force_cpu=True)
    return onnx_model.OnnxModel(onnx_session=session, sample_rate=HEARING_RATE)


class Activity:
    def __init__(self, likelihood: Likelihood) -> None:
        self.is_speaking = False
        self.spoken = 0.0
        """Seconds from the utterance's first sound to its latest."""
        self.quiet = 0.0
        """Seconds since then."""
        self._likelihood = likelihood
        self._peak = 0.0

    def hear(self, window: bytes) -> Change | None:
        if self._is_voice(window):
            was_quiet, self.quiet = self.quiet, 0
            self.spoken += WINDOW_SECONDS + (was_quiet if self.is_speaking else 0)
            if self.is_speaking:
                return "went on" if was_quiet else None
            self.is_speaking = self.spoken >= _BEGIN_SECONDS
            return "began" if self.is_speaking else None
        self.quiet += WINDOW_SECONDS
        if not self.is_speaking:
            self.spoken = 0
        elif self.quiet >= END_SECONDS:
            self.is_speaking, self.spoken = False, 0
            return "ended"
        return None

    def _is_voice(self, window: bytes) -> bool:
        samples = np.frombuffer(window, np.int16) * np.float32(2**-15)
        level = float(samples @ samples / WINDOW_SAMPLES) ** 0.5
        self._peak = max(level, self._peak * _PEAK_KEPT)
        if level < _SILENT and not self.is_speaking:
            return False
        is_likely = self._likelihood(samples) >= (_STILL_LIKELY if self.is_speaking else _LIKELY)
        return is_likely and level >= max(_SILENT, self._peak * _FAINT)
