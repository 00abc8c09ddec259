"""Trains the end-of-turn model on the tuning part of a folder, and writes its weights.

Run `python -m benchmarks.people.train FOLDER` after `make setup`. It takes about three minutes.
The output of LiveKit's turn model must never be used here: its licence forbids that.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np

from agent.client.audio import resampled
from agent.listening.end_of_turn import (
    FEATURE_ROWS,
    VOCABULARY_BITS,
    WEIGHTS,
    feature_rows,
    hashed,
    intonation,
    unknown,
)
from agent.listening.voice_activity import Floats
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE

from .dataset import Dataset, Recording
from .examples import Example, Examples

_WIDTH, _PASSES, _BATCH = 16, 45, 256
_LEARNING_RATE = 0.03
# Dropout of features and rare words helps the model with subjects that it has not seen.
_HIDDEN_FEATURES = 0.1
_RARE_COUNT = 10  # a word seen this many times is dropped half the time
_TONE_STEPS, _TONE_PENALTY = 2000, 0.01


def train_words(examples: Examples) -> dict[str, Floats]:
    """Adagrad on the logistic loss. The embeddings are saved as bytes, to stay under 1 MB."""
    numbers, chance = np.random.default_rng(0), random.Random(0)
    counts = Counter(word for each in examples.draw() if each.is_finished for word in each.words)
    known = {word: count for word, count in counts.items() if count > 2}
    table = numbers.normal(0, 0.02, (FEATURE_ROWS, _WIDTH))
    output = np.resize([0.5, -0.5], _WIDTH)
    squares = np.full_like(table, 0.1)
    for _ in range(_PASSES):
        drawn = examples.draw()
        rows = np.array([_rows(example, known, chance) for example in drawn])
        labels = np.array([example.is_finished for example in drawn])
        for batch in np.array_split(numbers.permutation(len(drawn)), len(drawn) // _BATCH):
            kept = numbers.random((*rows[batch].shape, 1)) > _HIDDEN_FEATURES
            weight = kept / (1 - _HIDDEN_FEATURES)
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
        "scale": np.array(scale),
        "output": output.astype(np.float32),
        "vocabulary": np.packbits(vocabulary),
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


def _rows(example: Example, counts: dict[str, int], chance: random.Random) -> list[int]:
    words = [
        word
        if chance.random() > _RARE_COUNT / (_RARE_COUNT + counts.get(word, 0))
        else unknown(word)
        for word in example.words
    ]
    return feature_rows(words, example.was_asked)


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
    np.savez_compressed(
        options.out, allow_pickle=False, tone=train_tone(data.recordings()), **words
    )


if __name__ == "__main__":
    main()
