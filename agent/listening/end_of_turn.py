"""Estimates whether the visitor has finished, and from that how long to wait.

The weights come from `python -m benchmarks.people.train`. docs/turn-taking.md credits their data.
"""

import functools
import re
import zlib
from collections import deque
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from model_layer.language import words_of

from ..config.settings import Patience
from ..speech_services.interfaces import INPUT_SAMPLE_RATE
from ..text.script import simplified
from .dictation import LIKELY, OPEN, odds_of_numbers, spelt_letters
from .numbers import numbers_in
from .question import Question
from .voice_activity import Floats

WEIGHTS = Path(__file__).with_name("end_of_turn.npz")
FEATURE_ROWS, VOCABULARY_BITS = 2**18, 2**19
SPELLING_ROWS = 2**15

_BREAKS_OFF = ("...", "…", ",", "，", "-", "—", "、")  # recognisers add "." or "?" to any text
_BREAKS_OFF_ODDS = -3.0
_SHORT_ANSWER_ODDS = 1.0  # after a question that a few words can answer
_LETTERS_IN_A_GROUP = 4  # people often pause after this many letters, or fewer
_TONE_SHARE_IN_DICTATION = 0.2  # each group of digits or letters tends to sound like an end
_NO_QUESTION = Question()
_FILLERS = frozenset({"uh", "um", "er", "erm", "呃"})
_DOTTED_TIME = re.compile(r"(?<![a-z])([ap])\. ?m\b", re.IGNORECASE)
_SPELT_DIGIT = re.compile(
    r"zero|oh|one|two|three|four|five|six|seven|eight|nine|[零幺一二三四五六七八九]"
)
# Log odds that the visitor has finished: at the longest wait, at the shortest, and when certain.
_UNSURE, _SURE, _CERTAIN = -0.7, 2.0, 4.0
_PAUSES_REMEMBERED = 4
_NOTICING_SECONDS = 0.2  # the delay in detecting that a pause has ended

MEASURES = ("constant", "fall", "rise", "last fall", "last rise", "fading")

_FRAME, _HOP = 640, 256  # 40 ms and 16 ms
_BLOCK_FRAMES = 16  # at a time, because fresh memory for all of them costs more than the FFT
_LONGEST_SAMPLES = 4 * INPUT_SAMPLE_RATE
_SHORTEST_PERIOD, _LONGEST_PERIOD = INPUT_SAMPLE_RATE // 400, INPUT_SAMPLE_RATE // 65
_PERIODIC = 0.55  # the least autocorrelation of a voiced frame, relative to lag 0
_AUDIBLE_DB = 28  # below the loudest frame
_ENDING_FRAMES = 16  # about one long syllable
_MOST_SEMITONES = 6  # a larger step is usually an error of one octave
_TAPER = np.hanning(_FRAME).astype(np.float32)
_TAPER_CORRELATION = np.correlate(_TAPER, _TAPER, "full")[_FRAME - 1 :] / (_TAPER @ _TAPER)


@dataclass(frozen=True)
class Waits:
    """Seconds of silence before the agent answers."""

    shortest: float
    longest: float
    before_tools: float
    """The shortest wait before a tool runs. It is longer, because a tool cannot be undone."""
    longest_turn: float
    """A turn with no pause in it is answered after this many seconds."""


WAITS: dict[Patience, Waits] = {
    "quick": Waits(shortest=0.3, longest=1.1, before_tools=0.7, longest_turn=20),
    "normal": Waits(shortest=0.44, longest=1.6, before_tools=1.1, longest_turn=30),
    "patient": Waits(shortest=1.0, longest=3.0, before_tools=2.0, longest_turn=60),
}


@dataclass(frozen=True)
class EndOfTurnModel:
    """A network with one hidden layer for words, and logistic regressions for tone and spelling."""

    embeddings: NDArray[np.int8]
    output: Floats
    vocabulary: NDArray[np.bool_]
    """Whether the training data had a word with this hash."""
    word_classes: NDArray[np.uint8]
    """A number for the usual part of speech of an English word with this hash, or else 0."""
    tone: Floats
    spelling: Floats

    @classmethod
    @functools.cache
    def load(cls, path: Path = WEIGHTS) -> Self:
        with np.load(path) as saved:
            return cls(**saved)

    def odds(self, text: str, audio: bytes | bytearray, question: Question = _NO_QUESTION) -> float:
        """The log odds that the turn is over. `audio` is its last utterance."""
        tone = float(intonation(audio) @ self.tone)
        has_filler = not _FILLERS.isdisjoint(words_of(text)[-1:])
        mark = _BREAKS_OFF_ODDS if has_filler or text.rstrip().endswith(_BREAKS_OFF) else 0
        if (dictated := self.odds_of_dictation(text, question)) is not None:
            return dictated + _TONE_SHARE_IN_DICTATION * tone + mark
        words = self.odds_of_words(text, was_asked=question.kind != "nothing")
        fits = question.kind in ("name", "date") or (question.kind == "number" and numbers_in(text))
        return words + tone + mark + (_SHORT_ANSWER_ODDS if fits else 0)

    def odds_of_dictation(self, text: str, question: Question) -> float | None:
        """The log odds from the form of a number, date or spelling. None for any other text."""
        odds = odds_of_numbers(text, question)
        if odds is None and (letters := spelt_letters(text, question)):
            # A spelling is never certain, because many names are the start of a longer one.
            most = LIKELY if len(letters) > _LETTERS_IN_A_GROUP else OPEN
            return min(most, float(self.spelling[spelling_rows(letters)].sum()))
        return odds

    def odds_of_words(self, text: str, *, was_asked: bool = False) -> float:
        """The log odds from the words alone. In an unknown language, the words are not used."""
        words = tokens(text)
        known = [word for word in words if self.vocabulary[hashed(word, VOCABULARY_BITS)]]
        # Japanese and Thai have no spaces, so one unknown word of theirs may be many.
        foreign = sum(1 if word.isascii() else len(word) for word in words if word not in known)
        if not known or foreign > len(known):
            return 1.0 if was_asked else 0.0
        rows = feature_rows(words, known, self.word_classes, was_asked=was_asked)
        return float(np.maximum(0, self.embeddings[rows].sum(axis=0)) @ self.output)


class Waiting:
    """Decides how long to wait for one visitor. It adapts to their pauses within a turn."""

    def __init__(self, waits: Waits) -> None:
        self.waits = waits
        self._pauses = deque[float](maxlen=_PAUSES_REMEMBERED)
        """The longest pause inside each of the last turns."""
        self._misleading = deque[float](maxlen=_PAUSES_REMEMBERED)
        """The same, of the pauses that sounded like an end."""

    def note_turn(self, pauses: Sequence[float], misleading: Sequence[float]) -> None:
        self._pauses.append(self._longest_hesitation(pauses))
        self._misleading.append(self._longest_hesitation(misleading))

    def before_answering(self, odds: float, pauses: Sequence[float] = ()) -> float:
        """Seconds of silence to wait before answering. `pauses` are those in this turn."""
        usual = np.interp(odds, [_UNSURE, _SURE], [self.waits.longest, self.waits.shortest])
        # Wait longer than this visitor's own pauses, unless they have certainly finished.
        own = self._longest_hesitation(pauses) + _NOTICING_SECONDS
        # Those of earlier turns count for less, and least if they did not sound like an end.
        misleading = max(self._misleading, default=0) + _NOTICING_SECONDS
        earlier = max(self._pauses, default=0) + _NOTICING_SECONDS
        return float(
            max(
                usual,
                np.interp(odds, [_SURE, _CERTAIN], [own, 0]),
                np.interp(odds, [_SURE - 0.5, _CERTAIN - 1], [misleading, 0]),
                np.interp(odds, [0, _SURE - 0.5], [earlier, 0]),
            )
        )

    def before_tools(self, odds: float, pauses: Sequence[float] = ()) -> float:
        usual = np.interp(odds, [_SURE - 1, _SURE], [self.waits.longest, self.waits.before_tools])
        return max(float(usual), self.before_answering(odds, pauses))

    def _longest_hesitation(self, pauses: Sequence[float]) -> float:
        """The longest pause, ignoring very long ones, which come before an afterthought."""
        return max((pause for pause in pauses if pause < 1.5 * self.waits.longest), default=0)


def tokens(text: str) -> list[str]:
    """Words, or Chinese characters, with every digit as 0. A filler counts only at the end."""
    text = _DOTTED_TIME.sub(r"\1m", re.sub(r"\d", "0", simplified(text)))
    words = ["okay" if word == "ok" else word for word in words_of(text)]
    return [word for word in words[:-1] if word not in _FILLERS] + words[-1:]


def feature_rows(
    words: list[str], known: Container[str], word_classes: NDArray[np.uint8], *, was_asked: bool
) -> list[int]:
    """The rows of the embedding table that describe a turn's words. Their number is fixed."""
    classes = [0, 0, *(word_classes.item(hashed(word, VOCABULARY_BITS)) for word in words[-3:])]
    words = [word if word in known else _placeholder(word, word_classes) for word in words]
    *earlier, third, second, last = ([""] * 10 + words)[-10:]
    first, length = " ".join(words[:2]), min(len(words), 12)
    features = [
        *(f"end {n} {' '.join(words[-n:])}" for n in (1, 2, 3, 4)),
        f"second {second}",
        f"third {third}",
        f"before {third} {second}",
        *(f"classes {classes[-n:]}" for n in (1, 2, 3)),
        f"second class {classes[-2]}",
        f"third class {classes[-3]}",
        f"class after {second} {classes[-1]}",
        f"suffix {last[-3:]}",
        f"second suffix {second[-3:]}",
        *(f"earlier {word}" for word in earlier),
        f"first {words[0]}",
        f"opening {first}",
        f"length {length} {was_asked}",
        f"short {last if length <= 2 else ''} {was_asked}",
        f"digits {min(_digits_at_end(words), 12)}",
    ]
    return [hashed(feature, FEATURE_ROWS) for feature in features]


def spelling_rows(letters: str) -> list[int]:
    """The rows of the weights that say whether these letters end like a name."""
    features = [f"end {n} {letters[-n:]}" for n in (1, 2, 3, 4)]
    return [hashed(x, SPELLING_ROWS) for x in (*features, f"length {min(len(letters), 10)}")]


def hashed(text: str, size: int) -> int:
    return zlib.crc32(text.encode()) % size


def _placeholder(word: str, word_classes: NDArray[np.uint8]) -> str:
    """Stands for an unknown word: its part of speech, or else its last two letters."""
    if len(word) == 1:
        return "?"
    return f"?{word_classes.item(hashed(word, VOCABULARY_BITS)) or word[-2:]}"


def _digits_at_end(words: list[str]) -> int:
    count = 0
    for word in reversed(words):
        if not (word.isdigit() or _SPELT_DIGIT.fullmatch(word)):
            break
        count += len(word) if word.isdigit() else 1
    return count


def intonation(audio: bytes | bytearray) -> Floats:
    """A value for each of `MEASURES`, relative to the same speaker's earlier words.

    All are zero if there is too little voice to measure. How suddenly the sound stops is left out
    on purpose: the training data's pauses are inserted silences, and people do not stop like that.
    """
    samples = np.frombuffer(bytes(audio[-2 * _LONGEST_SAMPLES :]), np.int16).astype(np.float32)
    pitch, level = _voiced_frames(np.pad(samples, (0, _FRAME)))
    if len(pitch) < 1.5 * _ENDING_FRAMES:
        return np.zeros(len(MEASURES))
    early, late = np.median(pitch[-_ENDING_FRAMES:].reshape(2, -1), axis=1)
    steps = np.clip([late - np.median(pitch), late - early], -_MOST_SEMITONES, _MOST_SEMITONES)
    falls_and_rises = np.maximum(0, np.outer(steps, [-1, 1])).ravel() / _MOST_SEMITONES
    fading = np.percentile(level, 75) - np.percentile(level[-_ENDING_FRAMES:], 75)
    return np.array([1, *falls_and_rises, np.clip(fading / 10, -1, 1)])


def _voiced_frames(samples: Floats) -> tuple[Floats, Floats]:
    """The pitch in semitones, and the level in decibels, of each frame that has a pitch."""
    frames = sliding_window_view(samples, _FRAME)[::_HOP]
    blocks = (frames[at : at + _BLOCK_FRAMES] for at in range(0, len(frames), _BLOCK_FRAMES))
    correlation = np.concatenate([*map(_autocorrelation, blocks)])
    energy, periods = correlation[:, 0] + 1, np.arange(_SHORTEST_PERIOD, _LONGEST_PERIOD)
    likeness = correlation[:, periods] / energy[:, None] / _TAPER_CORRELATION[periods]
    best = (likeness - 0.05 * np.log2(periods)).argmax(axis=1)  # prefer T to 2T, which also fits
    level = 10 * np.log10(energy)
    voiced = (likeness.max(axis=1) > _PERIODIC) & (level > level.max() - _AUDIBLE_DB)
    return -12 * np.log2(periods[best[voiced]]), level[voiced]


def _autocorrelation(frames: Floats) -> Floats:
    return np.fft.irfft(np.abs(np.fft.rfft(frames * _TAPER, 1024)) ** 2)[:, :_LONGEST_PERIOD]
