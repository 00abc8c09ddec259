"""Recordings for tests: sent as a worker would send them, and decoded as a player would."""

import io
import time

import av
import numpy as np

from agent.launcher.clean_up import tend_recordings
from agent.storage.recordings.opus import PACKET_SAMPLES, Encoder
from agent.storage.recordings.parts import PACKET_SECONDS, SAMPLE_RATE, Part
from agent.storage.remote import worker_token

_PART_SAMPLES = 40 * PACKET_SAMPLES


def beep(start, seconds, pitch=440):
    """Silence up to `start`, and then a tone."""
    sound = 8000 * np.sin(2 * np.pi * pitch * np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE)
    return np.concatenate([np.zeros(round(start * SAMPLE_RATE)), sound]).astype(np.int16)


def parts_of(visitor, agent, began):
    """Each side is 16-bit audio at 16 kHz, as bytes or as an array."""
    sides = [np.frombuffer(side, np.int16) for side in (visitor, agent)]
    length = -(-max(map(len, sides)) // PACKET_SAMPLES) * PACKET_SAMPLES
    both, encoder = np.stack([np.pad(x, (0, length - len(x))) for x in sides]), Encoder()
    for at in range(0, length, _PART_SAMPLES):
        samples = both[:, at : at + _PART_SAMPLES]
        first = round(began / PACKET_SECONDS) + at // PACKET_SAMPLES
        yield Part.new(first, samples.shape[1] // PACKET_SAMPLES), encoder.encode(samples)


def send_part(http, call, part, content):
    token = {"Authorization": f"Bearer {worker_token() or '-'}"}
    url = f"/api/store/recordings/{part.name}"
    return http.post(url, params={"call": call}, content=content, headers=token)


def store_recording(http, call, visitor=b"", agent=b"", *, began=None):
    """For a call that is stored already. Returns its `audio_began`, which is within 30 ms."""
    parts = list(parts_of(visitor, agent, began or time.time()))
    for each in parts:
        send_part(http, call, *each).raise_for_status()
    return parts[0][0].first * PACKET_SECONDS


def tend(web):
    """Runs the clean-up of recordings now, in a `TestClient`'s server."""
    context = web.app.state.context
    web.portal.call(tend_recordings, context.config, context.recordings)


def decoded(ogg):
    """The visitor's and the agent's samples, at 16 kHz."""
    resampler = av.AudioResampler("s16p", "stereo", SAMPLE_RATE)
    with av.open(io.BytesIO(ogg)) as file:
        frames = [y for x in (*file.decode(audio=0), None) for y in resampler.resample(x)]
    return np.concatenate([frame.to_ndarray() for frame in frames], axis=1)


def sounds_in(samples, *, pause=0.3):
    """The second at which each sound starts, and at which it ends."""
    loud = np.flatnonzero(np.abs(samples.astype(int)) > 1000) / SAMPLE_RATE
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > pause) + 1)
    return [(float(run[0]), float(run[-1])) for run in runs if len(run)]


def pitch(samples, start, end):
    sound = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE) + 1]
    return np.abs(np.fft.rfft(sound)).argmax() * SAMPLE_RATE / len(sound)
