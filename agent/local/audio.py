"""Decodes, resamples and encodes mono audio."""

import io
import wave
from collections.abc import Iterable, Iterator
from itertools import chain

import av
import numpy as np
from numpy.typing import NDArray

from .errors import RequestError

Samples = NDArray[np.float32]

SPEECH_RATE = 24_000  # Clients of OpenAI's API expect raw PCM at this rate.
_LONGEST_UPLOAD_SECONDS = 600
# No playlists: they would make FFmpeg open whatever they name.
_UPLOAD_FORMATS = "wav,mp3,ogg,flac,mov,matroska,aac"


def decode(upload: bytes, rate: int) -> Samples:
    pieces, length = [np.zeros(0, np.float32)], 0
    try:
        with av.open(
            io.BytesIO(upload), "r", options={"format_whitelist": _UPLOAD_FORMATS}
        ) as file:
            for piece in _mono(file.decode(audio=0), rate):
                pieces.append(piece)
                length += len(piece)
                if length > _LONGEST_UPLOAD_SECONDS * rate:
                    message = f"The audio is longer than {_LONGEST_UPLOAD_SECONDS} s."
                    raise RequestError(message, 413, "too_large")
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise RequestError("The file is not audio in a known format. Send WAV.") from error
    return np.nan_to_num(np.concatenate(pieces))


def resample(samples: Samples, rate: int, new_rate: int) -> Samples:
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="flt", layout="mono")
    frame.sample_rate = rate
    return np.concatenate(list(_mono([frame], new_rate)))


def to_pcm(samples: Samples) -> bytes:
    return np.asarray(samples.clip(-1, 1) * 32767, "<i2").tobytes()


def to_wav(pcm: bytes) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SPEECH_RATE)
        file.writeframes(pcm)
    return buffer.getvalue()


def _mono(frames: Iterable[av.AudioFrame], rate: int) -> Iterator[Samples]:
    resampler = av.AudioResampler(format="flt", layout="mono", rate=rate)
    for frame in chain(frames, [None]):  # None flushes it.
        for resampled in resampler.resample(frame):
            yield np.asarray(resampled.to_ndarray()[0], np.float32)
