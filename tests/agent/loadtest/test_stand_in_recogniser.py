import io

import av
import numpy as np
import pytest

from agent.client.audio import SAMPLE_RATE, decode_clip
from agent.loadtest.questions import CLIPS, audio_files, built_in, load
from agent.loadtest.stand_ins.recogniser import ClipRecogniser
from tests.support.audio import silence
from tests.support.stand_in import tone

KNOWN = [load(path) for path in audio_files([CLIPS])]
RECOGNISER = ClipRecogniser(KNOWN)


def heard(samples):
    """At another level, between silences, and through Opus."""
    values = np.frombuffer(silence(0.413) + samples + silence(0.1), np.int16) // 2
    frame = av.AudioFrame.from_ndarray(values[None], "s16", "mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(file := io.BytesIO(), "w", "ogg") as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, layout="mono", bit_rate=24_000)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return RECOGNISER.transcribe(decode_clip(io.BytesIO(file.getvalue())))


@pytest.mark.parametrize("clip", KNOWN, ids=lambda clip: clip.name)
def test_it_knows_each_clip_by_its_sound(clip):
    assert heard(clip.samples) == clip.text


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("en_booking", "Please book a table for.", "Three at seven tonight."),
        ("zh_weather", "请问明天上海。", "的天气怎么样？"),
    ],
)
def test_a_part_gives_its_own_words_and_a_full_stop(name, first, second):
    clip = built_in(name)
    cut = len(clip.samples) // 4 * 2
    before, after = clip.samples[:cut], clip.samples[cut:]
    assert (heard(before), heard(after)) == (first, second)
    assert heard(before + silence(1.3) + after) == clip.text


@pytest.mark.parametrize("samples", [b"", silence(1), tone(1)], ids=["empty", "silence", "tone"])
def test_anything_else_has_no_words(samples):
    assert RECOGNISER.transcribe(samples) == ""
