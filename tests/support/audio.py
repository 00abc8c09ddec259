from pathlib import Path

import numpy as np

from agent.clips import SAMPLE_RATE, read_clip, trim_silence

CLIPS = Path(__file__).parents[1] / "audio"


def clip(name):
    return read_clip(CLIPS / f"{name}.wav")


def audible_seconds(samples):
    return len(trim_silence(samples)) / 2 / SAMPLE_RATE


def silence(seconds):
    return bytes(2 * int(SAMPLE_RATE * seconds))


def seconds_of(samples):
    return len(samples) / 2 / SAMPLE_RATE


def first_sound(samples):
    """Seconds in, or infinity."""
    loud = np.flatnonzero(np.abs(np.frombuffer(bytes(samples), np.int16).astype(int)) > 500)
    return loud[0] / SAMPLE_RATE if loud.size else np.inf


def pitch(samples):
    values = np.frombuffer(bytes(samples), np.int16)
    return np.abs(np.fft.rfft(values)).argmax() * SAMPLE_RATE / len(values)
