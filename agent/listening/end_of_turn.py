"""Judges whether the visitor has finished, and turns that into a time to wait.

The weights come from `python -m benchmarks.people.train`. docs/turn-taking.md credits their data.
"""

import functools
import re
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model_layer.language import words_of

from ..config.settled import Patience
from ..text.script import simplified
from .intonation import Floats, intonation

WEIGHTS = Path(__file__).with_name("end_of_turn.npz")
FEATURE_ROWS, VOCABULARY_BITS = 2**15, 2**19

_BREAKS_OFF = ("...", "…", ",", "，", "-", "—", "、")  # a recogniser adds "." and "?" to anything
_BREAKS_OFF_ODDS = -3.0
_SPELT_DIGIT = re.compile(
    r"zero|oh|one|two|three|four|five|six|seven|eight|nine|[零幺一二三四五六七八九]"
)
# Log odds that the visitor has finished, for the longest wait, the shortest, and no doubt at all.
_UNSURE, _SURE, _CERTAIN = -0.7, 2.0, 4.0
_PAUSES_REMEMBERED = 4
_NOTICING_SECONDS = 0.2  # from the end of a pause until we know of it


@dataclass(frozen=True)
class Waits:
    """Seconds of silence before the agent answers."""

    shortest: float
    longest: float
    before_tools: float
    """The shortest wait for a tool. It is longer, since a tool's work cannot be taken back."""
    longest_turn: float
    """A turn with no pause in it is answered after this many seconds."""


WAITS: dict[Patience, Waits] = {
    "quick": Waits(shortest=0.3, longest=1.1, before_tools=0.7, longest_turn=20),
    "normal": Waits(shortest=0.44, longest=1.6, before_tools=1.1, longest_turn=30),
    "patient": Waits(shortest=1.0, longest=3.0, before_tools=2.0, longest_turn=60),
}


@dataclass(frozen=True)
class EndOfTurnModel:
    """A network with one hidden layer for the words, and a logistic regression for the tone."""

    embeddings: Floats
    output: Floats
    vocabulary: NDArray[np.bool_]
    """Whether the training data had a word with this hash."""
    tone: Floats

    @classmethod
    @functools.cache
    def load(cls, path: Path = WEIGHTS) -> Self:
        with np.load(path) as saved:
            embeddings = saved["embeddings"].astype(np.float32) * saved["scale"]
            vocabulary = np.unpackbits(saved["vocabulary"]).astype(bool)
            return cls(embeddings, saved["output"], vocabulary, saved["tone"])

    def odds(self, text: str, audio: bytes | bytearray, *, was_asked: bool = False) -> float:
        """The log odds that the turn is over. `audio` is its last utterance."""
        tone = float(intonation(audio) @ self.tone)
        mark = _BREAKS_OFF_ODDS if text.rstrip().endswith(_BREAKS_OFF) else 0
        return self.odds_of_words(text, was_asked=was_asked) + tone + mark

    def odds_of_words(self, text: str, *, was_asked: bool = False) -> float:
        """Even odds for a language that it does not know, which leaves the tone to decide."""
        words = tokens(text)
        known = [word for word in words if self.vocabulary[hashed(word, VOCABULARY_BITS)]]
        # Japanese and Thai have no spaces, so one unknown word of theirs may be many.
        foreign = sum(1 if word.isascii() else len(word) for word in words if word not in known)
        if not known or foreign > len(known):
            return 1.0 if was_asked else 0.0
        words = [word if word in known else unknown(word) for word in words]
        hidden = self.embeddings[feature_rows(words, was_asked)].sum(axis=0)
        return float(np.maximum(0, hidden) @ self.output)


class Waiting:
    """How long to wait for one visitor. It learns from the pauses after which they went on."""

    def __init__(self, waits: Waits) -> None:
        self.waits = waits
        self._pauses = deque[float](maxlen=_PAUSES_REMEMBERED)
        """The longest pause inside each of the last turns."""

    def note_turn(self, pauses: Sequence[float]) -> None:
        self._pauses.append(self._longest_hesitation(pauses))

    def before_answering(self, odds: float, pauses: Sequence[float] = ()) -> float:
        """`pauses` are those inside the turn so far."""
        usual = np.interp(odds, [_UNSURE, _SURE], [self.waits.longest, self.waits.shortest])
        # Outlast this visitor's own pauses, unless there is no doubt that they have finished.
        own = max([self._longest_hesitation(pauses), *self._pauses]) + _NOTICING_SECONDS
        return float(max(usual, np.interp(odds, [_SURE, _CERTAIN], [own, 0])))

    def before_tools(self, odds: float, pauses: Sequence[float] = ()) -> float:
        usual = np.interp(odds, [_SURE - 1, _SURE], [self.waits.longest, self.waits.before_tools])
        return max(float(usual), self.before_answering(odds, pauses))

    def _longest_hesitation(self, pauses: Sequence[float]) -> float:
        """A much longer silence came before an afterthought, and says nothing about the speaker."""
        return max((pause for pause in pauses if pause < 1.5 * self.waits.longest), default=0)


def tokens(text: str) -> list[str]:
    """Words, or Chinese characters, with no punctuation and with every digit as 0."""
    return words_of(re.sub(r"\d", "0", simplified(text)))


def unknown(word: str) -> str:
    """What stands for a word that the training data did not have."""
    return f"?{word[-2:]}" if len(word) > 1 else "?"


def feature_rows(words: list[str], was_asked: bool) -> list[int]:
    """The rows of the embedding table that describe a turn's words. Their number is fixed."""
    *earlier, third, second, last = ([""] * 10 + words)[-10:]
    first, length = " ".join(words[:2]), min(len(words), 12)
    features = [
        *(f"end {n} {' '.join(words[-n:])}" for n in (1, 2, 3, 4)),
        f"second {second}",
        f"third {third}",
        f"before {third} {second}",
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


def hashed(text: str, size: int) -> int:
    return zlib.crc32(text.encode()) % size


def _digits_at_end(words: list[str]) -> int:
    count = 0
    for word in reversed(words):
        if not (word.isdigit() or _SPELT_DIGIT.fullmatch(word)):
            break
        count += len(word) if word.isdigit() else 1
    return count
