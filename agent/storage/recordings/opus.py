"""Encodes two channels as Opus, and joins parts. Import it only for a call that is recorded."""

import io
import logging
from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray

from .parts import PACKET_SECONDS, SAMPLE_RATE, Part

log = logging.getLogger(__name__)

PACKET_SAMPLES = round(PACKET_SECONDS * SAMPLE_RATE)

_BITS_A_SECOND = 48_000
# `lowdelay` leaves out Opus's speech coder, which needs more CPU, and mixes the channels a little.
_OPTIONS = {"application": "lowdelay", "frame_duration": "60", "compression_level": "0"}
_SILENCE = bytes.fromhex("ff03" + 3 * "fffe")  # three silent frames of 20 ms (RFC 6716, 3.2.5)


class Encoder:
    """One encoder makes all of an agent's parts, so that they join with no click."""

    def __init__(self) -> None:
        self._codec = av.CodecContext.create("libopus", "w")
        assert isinstance(self._codec, av.AudioCodecContext)
        self._codec.sample_rate, self._codec.layout = SAMPLE_RATE, "stereo"
        self._codec.format, self._codec.bit_rate = "s16", _BITS_A_SECOND
        self._codec.options = dict(_OPTIONS)

    def encode(self, samples: NDArray[np.int16]) -> bytes:
        """A part's file, from whole packets of samples with one row for each channel."""
        frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1), "s16", "stereo")
        frame.sample_rate = SAMPLE_RATE
        by_packet = np.abs(samples.reshape(2, -1, PACKET_SAMPLES), dtype=np.int32)
        peaks: NDArray[np.uint8] = np.minimum(by_packet.max(axis=2) >> 7, 255).astype(np.uint8)
        return _ogg(map(bytes, self._codec.encode(frame))) + peaks.T.tobytes()


def join(whole: Part, files: Iterable[tuple[Part, bytes]]) -> bytes:
    """The file of `whole`. Where two parts have sound, the first one counts."""
    packets, peaks = [_SILENCE] * whole.count, bytearray(whole.peak_bytes)
    for part, file in files:
        own_peaks = file[-part.peak_bytes :]
        for number, packet in enumerate(_packets(part, file)):
            place = part.first + number - whole.first
            if 0 <= place < whole.count and packets[place] == _SILENCE:
                packets[place] = packet
                peaks[2 * place : 2 * place + 2] = own_peaks[2 * number : 2 * number + 2]
    return _ogg(packets) + peaks


def _packets(part: Part, file: bytes) -> list[bytes]:
    try:
        with av.open(io.BytesIO(file[: -part.peak_bytes]), "r", "ogg") as container:
            return [bytes(packet) for packet in container.demux() if packet.size][: part.count]
    except (av.FFmpegError, OSError) as error:
        log.error("leaving the damaged part %s out of a recording: %s", part.name, error)
        return []


def _ogg(packets: Iterable[bytes]) -> bytes:
    """The same packets give the same bytes, so a live call's earlier ranges stay valid."""
    file, time_base = io.BytesIO(), Fraction(1, SAMPLE_RATE)
    with av.open(file, "w", "ogg", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, dict(_OPTIONS), layout="stereo")
        for number, data in enumerate(packets):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.duration = stream, time_base, PACKET_SAMPLES
            packet.pts = packet.dts = number * PACKET_SAMPLES
            container.mux_one(packet)
    return file.getvalue()
