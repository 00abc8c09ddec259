import numpy as np

from agent.client.audio import SAMPLE_RATE, read_clip, seconds_of, trim_silence
from agent.loadtest.questions import CLIPS


def clip(name):
    return read_clip(CLIPS / f"{name}.wav")


def audible_seconds(samples):
    return seconds_of(trim_silence(samples))


def silence(seconds):
    return bytes(2 * int(SAMPLE_RATE * seconds))


def first_sound(samples):
    """Seconds in, or infinity."""
    loud = np.flatnonzero(np.abs(np.frombuffer(bytes(samples), np.int16).astype(int)) > 500)
    return loud[0] / SAMPLE_RATE if loud.size else np.inf


def pitch(samples):
    values = np.frombuffer(bytes(samples), np.int16)
    return np.abs(np.fft.rfft(values)).argmax() * SAMPLE_RATE / len(values)
