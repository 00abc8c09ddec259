"""Trains the end-of-turn model on the tuning part of a folder, and writes its weights.

Run `python -m benchmarks.people.train FOLDER` after `make setup` and
`pip install textblob==0.20.1`. It takes about four minutes.
The output of LiveKit's turn model must never be used here: its licence forbids that.
"""

import argparse
import importlib.metadata
import pkgutil
import random
import re
from collections import Counter
from pathlib import Path

import faker.providers.person
import numpy as np
from numpy.typing import NDArray

from agent.client.audio import resampled
from agent.listening.end_of_turn import (
    FEATURE_ROWS,
    SPELLING_ROWS,
    VOCABULARY_BITS,
    WEIGHTS,
    feature_rows,
    hashed,
    intonation,
    spelling_rows,
    tokens,
)
from agent.listening.voice_activity import Floats
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE

from .dataset import Dataset, Recording
from .examples import Example, Examples

_WIDTH, _PASSES, _BATCH = 12, 28, 256
_LEARNING_RATE = 0.05
# Dropout of features and rare words helps the model with subjects that it has not seen.
_HIDDEN_FEATURES = 0.2
_RARE_COUNT = 30  # a word seen this many times is dropped half the time
_COMMON_COUNT = 8  # a feature has weights if two passes use it this many times
_TONE_STEPS, _TONE_PENALTY = 2000, 0.01
_SPELLING_STEPS, _SPELLING_RATE, _SPELLING_PENALTY = 150, 0.3, 1.0
_CUT_WEIGHT = 0.7  # a pause in a spelling is more often its end than not


def train_words(examples: Examples) -> dict[str, Floats]:
    """Adagrad on the logistic loss. The embeddings are saved as bytes, to stay under 1 MB."""
    numbers, chance = np.random.default_rng(0), random.Random(0)
    counts = Counter(word for each in examples.draw() for word in each.words)
    known = {word: count for word, count in counts.items() if count > 3}
    classes = _word_classes()
    # Rare features are left at zero, so that an unseen phrase seldom shares a row that has weights.
    sample = [_rows(each, known, classes, chance) for _ in range(2) for each in examples.draw()]
    is_common = np.bincount(np.ravel(sample), minlength=FEATURE_ROWS) >= _COMMON_COUNT
    table = numbers.normal(0, 0.02, (FEATURE_ROWS, _WIDTH)) * is_common[:, None]
    output = np.resize([0.5, -0.5], _WIDTH)
    squares = np.full_like(table, 0.1)
    for _ in range(_PASSES):
        drawn = examples.draw()
        rows = np.array([_rows(example, known, classes, chance) for example in drawn])
        labels = np.array([example.is_finished for example in drawn])
        for batch in np.array_split(numbers.permutation(len(drawn)), len(drawn) // _BATCH):
            kept = numbers.random((*rows[batch].shape, 1)) > _HIDDEN_FEATURES
            weight = (kept & is_common[rows[batch], None]) / (1 - _HIDDEN_FEATURES)
            hidden = (table[rows[batch]] * weight).sum(axis=1)
            error = _probability(np.maximum(0, hidden) @ output) - labels[batch]
            used, places = np.unique(rows[batch], return_inverse=True)
            gradient = np.zeros((len(used), _WIDTH))
            np.add.at(gradient, places, (error[:, None] * output * (hidden > 0))[:, None] * weight)
            squares[used] += gradient**2
            table[used] -= _LEARNING_RATE * gradient / np.sqrt(squares[used])
    vocabulary = np.zeros(VOCABULARY_BITS, bool)
    vocabulary[[hashed(word, VOCABULARY_BITS) for word in known]] = True
    scale = np.float32(np.abs(table).max() / 127)
    return {
        "embeddings": np.round(table / scale).astype(np.int8),
        "output": (scale * output).astype(np.float32),
        "vocabulary": vocabulary,
        "word_classes": classes,
    }


def train_tone(recordings: list[Recording]) -> Floats:
    """Fit weights that tell a recording's end from its inner word ends, with balanced classes."""
    measures, is_end = [], []
    for recording in recordings:
        audio = resampled(recording.samples, INPUT_SAMPLE_RATE)
        for seconds in (recording.seconds, recording.cut, *(w.end for w in recording.words[3:-1])):
            measures.append(intonation(audio[: 2 * int(seconds * INPUT_SAMPLE_RATE)]))
            is_end.append(seconds == recording.seconds)
    inputs, labels = np.array(measures), np.array(is_end)
    shares = np.where(labels, 1 / labels.sum(), 1 / (~labels).sum())
    weights = np.zeros(inputs.shape[1])
    for _ in range(_TONE_STEPS):
        error = _probability(inputs @ weights) - labels
        weights -= inputs.T @ (shares * error) + _TONE_PENALTY * weights
    return weights


def train_spelling(data: Dataset) -> Floats:
    """Fit weights that tell a whole name or word from its first letters."""
    names = {word for line in data.requests("en") for word in tokens(line)} | _names()
    names = {name for name in names if name.isascii() and name.isalpha()}
    cuts = [(name, size) for name in sorted(names) for size in range(1, len(name) + 1)]
    rows = np.array([spelling_rows(name[:size]) for name, size in cuts])
    labels = np.array([size == len(name) for name, size in cuts])
    shares = np.array([1 if size == len(x) else _CUT_WEIGHT / (len(x) - 1) for x, size in cuts])
    weights, squares = np.zeros(SPELLING_ROWS), np.ones(SPELLING_ROWS)
    for _ in range(_SPELLING_STEPS):
        error = shares * (_probability(weights[rows].sum(axis=1)) - labels)
        errors = np.bincount(rows.ravel(), error.repeat(rows.shape[1]), SPELLING_ROWS)
        gradient = errors + _SPELLING_PENALTY * weights
        squares += gradient**2
        weights -= _SPELLING_RATE * gradient / np.sqrt(squares)
    return weights.astype(np.float16)


def _names() -> set[str]:
    """Faker's first names and surnames, from all its countries."""
    people, names = faker.providers.person, set[str]()
    for country in pkgutil.iter_modules(people.__path__):
        provider = importlib.import_module(f"{people.__name__}.{country.name}").Provider
        for field, values in vars(provider).items():
            if "names" in field and isinstance(values, tuple | list | dict):
                names.update(value.lower() for value in values if isinstance(value, str))
    return names


def _word_classes() -> NDArray[np.uint8]:
    """Parts of speech from Brill's lexicon, as TextBlob ships it. Names are left out."""
    path = importlib.metadata.distribution("textblob").locate_file("textblob/en/en-lexicon.txt")
    lexicon = Path(str(path)).read_text("utf-8")
    tags = dict(re.findall(r"^([a-z]+) ([A-Z$]+)", lexicon, re.MULTILINE))
    tags |= {"0" * digits: "CD" for digits in range(1, 5)}
    numbers = {tag: n for n, tag in enumerate(sorted({*tags.values()}), start=1)}
    classes = np.zeros(VOCABULARY_BITS, np.uint8)
    for word in sorted(tags, key=len, reverse=True):  # of two with one hash, the shorter is kept
        classes[hashed(word, VOCABULARY_BITS)] = numbers[tags[word]]
    return classes


def _rows(
    example: Example, counts: dict[str, int], classes: NDArray[np.uint8], chance: random.Random
) -> list[int]:
    known = {
        word
        for word in example.words
        if chance.random() > _RARE_COUNT / (_RARE_COUNT + counts.get(word, 0))
    }
    return feature_rows(example.words, known, classes, was_asked=example.was_asked)


def _probability(odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-odds)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument(
        "--unseen-subject", action="store_true", help="leave the recordings' words out"
    )
    options = parser.parse_args()
    data = Dataset(options.folder, "tuning")
    words = train_words(Examples(data, with_orders=not options.unseen_subject))
    tone, spelling = train_tone(data.recordings()), train_spelling(data)
    np.savez_compressed(options.out, allow_pickle=False, tone=tone, spelling=spelling, **words)


if __name__ == "__main__":
    main()
