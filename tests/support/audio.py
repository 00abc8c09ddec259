from pathlib import Path

from agent.clips import SAMPLE_RATE, read_clip, trim_silence

CLIPS = Path(__file__).parents[1] / "audio"


def clip(name):
    return read_clip(CLIPS / f"{name}.wav")


def audible_seconds(samples):
    return len(trim_silence(samples)) / 2 / SAMPLE_RATE
