"""Audio files as the caller plays and saves them: 16-bit mono samples at one rate."""

import wave
from pathlib import Path

import av
import numpy as np

from .errors import SetupError

SAMPLE_RATE = 24_000

_AUDIBLE = 200  # of 32,767; a codec's silence stays well under it
_MARGIN = SAMPLE_RATE // 10


def read_clip(path: Path) -> bytes:
    """Any format, rate and channel count that FFmpeg reads."""
    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            frames = [*container.decode(audio=0), None]
    except (OSError, av.FFmpegError, IndexError) as error:
        cause = getattr(error, "strerror", None) or "it holds no audio"
        raise SetupError(f"cannot read {path} as audio: {cause}") from None
    return b"".join(out.to_ndarray().tobytes() for f in frames for out in resampler.resample(f))


def write_clip(path: Path, samples: bytes) -> None:
    try:
        with path.open("wb") as file, wave.open(file, "wb") as clip:
            clip.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            clip.writeframes(samples)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


def trim_silence(samples: bytes | bytearray) -> bytes:
    values = np.frombuffer(bytes(samples), np.int16)
    loud = np.flatnonzero((values > _AUDIBLE) | (values < -_AUDIBLE))
    return values[max(0, loud[0] - _MARGIN) : loud[-1] + _MARGIN].tobytes() if loud.size else b""
