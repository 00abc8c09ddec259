"""Reads, writes and trims the caller's audio, which is 16-bit mono at one sample rate."""

import wave
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from ..errors import SetupError

SAMPLE_RATE = 24_000

_AUDIBLE = 200  # of 32,767; silence stays far below this, even after a codec
_MARGIN = SAMPLE_RATE // 10


def read_clip(path: Path) -> bytes:
    """Read an audio file in any format, sample rate and channel count that FFmpeg supports."""
    try:
        with path.open("rb") as file:
            return decode_clip(file)
    except (OSError, av.FFmpegError, IndexError) as error:
        cause = getattr(error, "strerror", None) or "it holds no audio"
        raise SetupError(f"cannot read {path} as audio: {cause}") from None


def decode_clip(file: BinaryIO) -> bytes:
    with av.open(file, "r") as container:
        return _converted([*container.decode(audio=0)], SAMPLE_RATE)


def resampled(samples: bytes, rate: int) -> bytes:
    frame = av.AudioFrame.from_ndarray(np.frombuffer(samples, np.int16)[None], "s16", "mono")
    frame.sample_rate = SAMPLE_RATE
    return _converted([frame], rate)


def _converted(frames: list[av.AudioFrame], rate: int) -> bytes:
    resampler = av.AudioResampler("s16", "mono", rate)
    converted = (out for frame in [*frames, None] for out in resampler.resample(frame))
    return b"".join(frame.to_ndarray().tobytes() for frame in converted)


def write_clip(path: Path, samples: bytes) -> None:
    try:
        with path.open("wb") as file, wave.open(file, "wb") as clip:
            clip.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            clip.writeframes(samples)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


def seconds_of(samples: bytes | bytearray) -> float:
    return len(samples) / 2 / SAMPLE_RATE


def audible_span(samples: bytes | bytearray) -> tuple[int, int] | None:
    """The indexes of the first and last audible samples, or None if the audio is silent."""
    values = np.frombuffer(bytes(samples), np.int16)
    loud = np.flatnonzero((values > _AUDIBLE) | (values < -_AUDIBLE))
    return (int(loud[0]), int(loud[-1])) if loud.size else None


def trim_silence(samples: bytes | bytearray, margin: int = _MARGIN) -> bytes:
    if (span := audible_span(samples)) is None:
        return b""
    return bytes(samples[2 * max(0, span[0] - margin) : 2 * (span[1] + margin)])
