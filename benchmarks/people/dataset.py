"""Reads a folder of recordings and requests, and keeps a third of it out of all tuning."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError

from agent.client.audio import SAMPLE_RATE, read_clip, seconds_of
from agent.errors import SetupError
from agent.loadtest.questions import Clip, audio_files, load
from agent.loadtest.stand_ins.recogniser import WORD
from model_layer.language import Language, words_of

Part = Literal["held-out", "tuning", "all"]


class Word(NamedTuple):
    text: str
    """With its spaces and punctuation, so that the words joined together are the sentence."""
    start: float
    end: float

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


@dataclass(frozen=True)
class Recording(Clip):
    words: tuple[Word, ...]
    cut: float
    """The time, in seconds, of a point in mid-sentence where a speaker might hesitate."""
    before: str
    """What a recogniser writes for the audio up to `cut`."""
    slots: tuple[str, ...] = ()
    """Phrases that the recording contains, as labelled by people."""

    @property
    def seconds(self) -> float:
        return seconds_of(self.samples)

    def with_hesitation(self, seconds: float) -> "Recording":
        place, silence = 2 * int(self.cut * SAMPLE_RATE), bytes(2 * int(seconds * SAMPLE_RATE))
        words = tuple(
            Word(word.text, word.start + seconds, word.end + seconds)
            if word.middle > self.cut
            else word
            for word in self.words
        )
        samples = self.samples[:place] + silence + self.samples[place:]
        return replace(self, samples=samples, words=words)


class _Labels(BaseModel):
    file: str
    text: str
    words: tuple[Word, ...]
    cut: float
    before: str
    slots: dict[str, str] = {}


@dataclass(frozen=True)
class Dataset:
    folder: Path
    part: Part

    def recordings(self) -> list[Recording]:
        """The recordings listed in orders/orders.json, or else every audio file in the folder."""
        if (index := self.folder / "orders" / "orders.json").is_file():
            found = [_labelled(index.parent, x) for x in _labels(index) if self.holds(x.file)]
        else:
            paths = (path for path in audio_files([self.folder]) if path.stem != "kitchen")
            found = [unlabelled(load(path)) for path in paths if self.holds(path.name)]
        if not found:
            raise SetupError(f"no recording of {self.folder} is in this part; try --part all")
        return sorted(found, key=lambda recording: _digest(recording.name))

    def requests(self, language: Language) -> list[str]:
        """The written requests in this language, in a fixed pseudo-random order."""
        paths = self.folder.glob(f"requests-{language}*.txt")
        lines = {x.strip() for path in paths for x in path.read_text("utf-8-sig").splitlines()}
        by_words = {" ".join(words_of(line)): line for line in sorted(lines)}
        return [by_words[key] for key in sorted(by_words, key=_digest) if key and self.holds(key)]

    def noise(self) -> bytes | None:
        return next(map(read_clip, self.folder.glob("kitchen.*")), None)

    def holds(self, name: str) -> bool:
        """Whether `name` is in this part. Its hash decides, so new data moves no existing item."""
        return self.part in ("all", "tuning" if _digest(name) % 3 else "held-out")


def unlabelled(clip: Clip) -> Recording:
    """Estimate a clip's labels: word times follow word lengths, and the cut is at two thirds."""
    words = tuple(_spread(WORD.findall(clip.text) or [clip.text], seconds_of(clip.samples)))
    kept = words[: max(1, 2 * len(words) // 3)]
    before = "".join(word.text for word in kept).strip()
    return Recording(clip.name, clip.text, clip.samples, words, kept[-1].end, before)


def _spread(words: list[str], seconds: float) -> Iterable[Word]:
    end, total = 0.0, sum(map(len, words))
    for word in words:
        yield Word(word, end, end := end + seconds * len(word) / total)


def _labels(index: Path) -> list[_Labels]:
    try:
        return TypeAdapter(list[_Labels]).validate_json(index.read_text("utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        raise SetupError(f"{index}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _labelled(folder: Path, labels: _Labels) -> Recording:
    samples = read_clip(folder / labels.file)
    slots = tuple(labels.slots.values())
    return Recording(
        labels.file, labels.text, samples, labels.words, labels.cut, labels.before, slots
    )


def _digest(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest())
