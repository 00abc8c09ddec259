"""Reads the recorded answers: dictation, Mandarin, and turns of telephone calls.

They have no word times, so their words are spread over the stretches of speech in the audio.
"""

import itertools
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from livekit.plugins.silero import onnx_model

from agent.client.audio import SAMPLE_RATE, read_clip, resampled
from agent.listening.numbers import VALUES
from agent.listening.voice_activity import WINDOW_SAMPLES, WINDOW_SECONDS, floats
from agent.loadtest.stand_ins.recogniser import WORD
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE

from .dataset import Dataset, Recording, Word

_FRAME = SAMPLE_RATE // 100
_ABOVE_NOISE_DB, _BELOW_PEAK_DB = 10, 32
_SHORTEST_PAUSE, _SHORTEST_SPEECH = 0.25, 0.1
_LENGTHENING_SECONDS = 0.15  # the last word before a pause is longer
_TELEPHONE_MARGIN = 0.3
_LEVEL = 2000  # all at one level, as a browser sends them, since several speakers share a call

# Model-written. The keys are the `asked_for` labels of the clips.
_QUESTIONS = {
    "surname, spelt": ("How do you spell your last name?", "Please spell your surname."),
    "street, spelt": ("Could you spell the name of your street?", "Spell the street for me."),
    "street number": ("What is your house number?", "And the street number, please."),
    "zip code": ("What is your zip code?", "I also need your postal code."),
    "telephone number": ("What number can we reach you on?", "Tell me your phone number."),
    "date of birth": ("What is your date of birth?", "When were you born?"),
}
_CHINESE_QUESTIONS = {
    "request": ("有什么可以帮您？", "您好，请讲。"),
    "place": ("您要去哪里？", "请告诉我目的地。"),
    "telephone number": ("您的手机号是多少？", "请留一个联系电话。"),
}
_ASKS = re.compile(r"\b(?:what|which|when|where|how|(?:do|would|can|could|are) you|may i|else)\b")


class Answer(NamedTuple):
    question: str
    """What the agent says before it."""
    recording: Recording


def dictation(data: Dataset) -> Iterator[Answer]:
    """Whole speakers are held out."""
    for clip in _clips(data.folder / "dictation"):
        if data.holds(clip["speaker"]):
            yield _answer(data.folder / "dictation", clip, _QUESTIONS)


def mandarin(data: Dataset) -> Iterator[Answer]:
    """One speaker read all the answers, so clips are held out, and not speakers."""
    for clip in _clips(data.folder / "mandarin"):
        if clip["asked_for"] and data.holds(clip["file"]):
            yield _answer(data.folder / "mandarin", clip, _CHINESE_QUESTIONS)


def telephone(data: Dataset) -> Iterator[Answer]:
    """Each turn of the caller, after the operator's words. Whole calls are held out."""
    for path in sorted(data.folder.glob("telephone/*.json")):
        if not data.holds(path.stem):
            continue
        audio, question = _first_channel(path.with_suffix(".flac")), "Hello."
        labels = json.loads(path.read_text("utf-8"))
        for speaker, group in itertools.groupby(labels, lambda word: word["speaker"]):
            turn = [*group]
            text = " ".join(word["word"] for word in turn)
            if speaker != "A":
                question = text + ("?" if _ASKS.search(text) else ".")
                continue
            span = (
                max(0, turn[0]["start"] - _TELEPHONE_MARGIN),
                turn[-1]["end"] + _TELEPHONE_MARGIN,
            )
            first, last = (2 * int(seconds * SAMPLE_RATE) for seconds in span)
            name = f"{path.stem} at {turn[0]['start']}"
            yield Answer(question, _timed(name, WORD.findall(text), audio[first:last]))


class Source(NamedTuple):
    label: str
    read: Callable[[Dataset], Iterator[Answer]]


SOURCES = {
    "dictation": Source("spelt names, numbers and dates", dictation),
    "mandarin": Source("requests, places and numbers in Mandarin", mandarin),
    "telephone": Source("turns of telephone calls", telephone),
}


def speech_spans(samples: bytes) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each stretch of speech between pauses."""
    values = np.frombuffer(samples, np.int16).astype(float)
    levels = 10 * np.log10(values[: len(values) // _FRAME * _FRAME].reshape(-1, _FRAME).var(1) + 1)
    least = max(np.percentile(levels, 5) + _ABOVE_NOISE_DB, levels.max() - _BELOW_PEAK_DB)
    loud = np.flatnonzero(levels >= min(least, levels.max())) / 100
    if (is_voice := np.isin(loud // WINDOW_SECONDS, _voiced_windows(samples))).any():
        loud = loud[is_voice]
    spans = np.split(loud, np.flatnonzero(np.diff(loud) > _SHORTEST_PAUSE) + 1)
    long = [span for span in spans if len(span) >= 100 * _SHORTEST_SPEECH]
    return [(float(span[0]), float(span[-1]) + 0.01) for span in long or spans]


def _voiced_windows(samples: bytes) -> list[int]:
    """Where Silero hears speech, and not a breath or a click. It notices a start late."""
    values = floats(resampled(samples, INPUT_SAMPLE_RATE))
    windows = values[: len(values) // WINDOW_SAMPLES * WINDOW_SAMPLES].reshape(-1, WINDOW_SAMPLES)
    # The plugin's copy has the MIT licence, which allows training our model on what it finds.
    session = onnx_model.new_inference_session(force_cpu=True)
    silero = onnx_model.OnnxModel(onnx_session=session, sample_rate=INPUT_SAMPLE_RATE)
    likelihoods = enumerate(map(silero, windows))
    return [n - back for n, likelihood in likelihoods if likelihood > 0.5 for back in range(3)]


def _clips(folder: Path) -> list[dict[str, str]]:
    """In a fixed pseudo-random order, so that the first few are of all kinds."""
    index = folder / "clips.json"
    clips = json.loads(index.read_text("utf-8")) if index.is_file() else []
    return sorted(clips, key=lambda clip: zlib.crc32(clip["file"].encode()))


def _answer(folder: Path, clip: dict[str, str], questions: dict[str, tuple[str, str]]) -> Answer:
    """The file's name chooses the question, and how the recogniser writes the answer."""
    choice = zlib.crc32(clip["file"].encode())
    words = WORD.findall(clip["text"])
    if choice & 1 and clip["asked_for"] not in ("request", "place"):
        words = _in_symbols(words, is_date=clip["asked_for"] == "date of birth")
    if choice & 2:
        words[-1] += "." if clip["text"].isascii() else "。"
    recording = _timed(clip["file"], words, read_clip(folder / clip["file"]))
    return Answer(questions[clip["asked_for"]][choice >> 2 & 1], recording)


def _in_symbols(words: list[str], *, is_date: bool) -> list[str]:
    """Writes "six five five" as "655", and "W O O D" as "W-O-O-D"."""
    if all(len(word.strip()) == 1 and word.isupper() for word in words):
        return [word.replace(" ", "-") for word in words]
    if {"hundred", "thousand"} & {word.strip() for word in words}:
        return words
    written, values = [], [VALUES.get(word.strip()) for word in words]
    for word, value, following in zip(words, values, [*values[1:], None], strict=True):
        if value is None:
            written.append(word)
        elif value >= 20 and following and following < 10:
            written.append(str(value // 10))
        else:
            has_space = word.endswith(" ") and (following is None or (is_date and value != 19))
            written.append(f"{value}{' ' * has_space}")
    return written


def _timed(name: str, texts: list[str], samples: bytes) -> Recording:
    """Trims and levels the audio, and gives each stretch of speech its share of the words."""
    spans = speech_spans(samples)
    began, ended = spans[0][0], spans[-1][1]
    shares = np.cumsum([max(0.05, end - start - _LENGTHENING_SECONDS) for start, end in spans])
    bounds = [0, *np.round(shares / shares[-1] * len(texts)).astype(int)]
    words = []
    for (start, end), (first, last) in zip(spans, itertools.pairwise(bounds), strict=True):
        times = itertools.pairwise(np.linspace(start - began, end - began, last - first + 1))
        words += [Word(text, *span) for text, span in zip(texts[first:last], times, strict=True)]
    trimmed = samples[2 * int(began * SAMPLE_RATE) : 2 * int(ended * SAMPLE_RATE)]
    values = np.frombuffer(trimmed, np.int16).astype(float)
    gain = min(_LEVEL / values.std(), 32767 / np.abs(values).max())
    trimmed = (gain * values).astype(np.int16).tobytes()
    return Recording(name, "".join(texts), trimmed, tuple(words), cut=0, before="")


def _first_channel(path: Path) -> bytes:
    resampler = av.AudioResampler("s16p", "stereo", SAMPLE_RATE)
    with av.open(path) as container:
        frames = (out for frame in container.decode(audio=0) for out in resampler.resample(frame))
        return b"".join(frame.to_ndarray()[0].tobytes() for frame in frames)
