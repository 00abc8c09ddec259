"""One call's files in a place. Everything here waits for that place, so run it in a thread."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from urllib.parse import quote, unquote

from .parts import PACKET_SECONDS, Part
from .places import Place

Item = TypeVar("Item")
Result = TypeVar("Result")

LOOSE, JOINED = "parts", "joined"
_AT_ONCE = 8
_LONGEST_PACKETS = round(24 * 3600 / PACKET_SECONDS)
_TRIES = 3


@dataclass(frozen=True, slots=True)
class Audio:
    """A whole recording as Ogg Opus."""

    size: int
    read: Callable[[int, int], bytes]
    """Gives the bytes from a start up to an end."""


@dataclass(frozen=True, slots=True)
class _File:
    key: str
    size: int
    part: Part

    @property
    def audio_bytes(self) -> int:
        return self.size - self.part.peak_bytes


class CallFiles:
    """`began` is the call's `audio_began`. Reading gives None if the call has no file."""

    def __init__(self, place: Place, call: str) -> None:
        self._place, self._name = place, folder_name(call)

    @staticmethod
    def calls_with_loose_parts(place: Place) -> list[str]:
        return [unquote(name) for name in place.folders(LOOSE)]

    def add(self, part: Part, content: bytes, kind: str = LOOSE) -> None:
        self._place.put(f"{kind}/{self._name}/{part.name}", content)

    def count_loose(self) -> int:
        return len(self._files(LOOSE))

    def first_loose(self) -> tuple[Part, bytes] | None:
        for file in sorted(self._files(LOOSE), key=lambda file: file.part.first):
            with suppress(FileNotFoundError):
                return file.part, self._place.get(file.key)
        return None

    def delete_loose(self, part: Part) -> None:
        self._place.delete(f"{LOOSE}/{self._name}/{part.name}")

    def audio(self, began: float) -> Audio | None:
        def open_audio(files: list[_File]) -> Audio:
            whole = _span(files, began)
            if len(files) == 1 and files[0].part.first == whole.first:
                return Audio(files[0].audio_bytes, partial(self._place.get, files[0].key))
            content = self._joined(whole, files)
            return Audio(len(content) - whole.peak_bytes, lambda start, end: content[start:end])

        return self._with_files(open_audio)

    def peaks(self, began: float) -> bytes | None:
        """Two bytes for each packet: the visitor's, and the agent's."""

        def read(file: _File) -> bytes:
            return self._place.get(file.key, file.audio_bytes, file.size)

        def gather(files: list[_File]) -> bytes:
            whole = _span(files, began)
            peaks = bytearray(whole.peak_bytes)
            for file, own in zip(files, _each(read, files), strict=True):
                if (start := 2 * (file.part.first - whole.first)) >= 0:
                    end = start + len(own)
                    peaks[start:end] = bytes(map(max, peaks[start:end], own))
            return bytes(peaks)

        return self._with_files(gather)

    def as_one_part(self, began: float) -> tuple[Part, bytes] | None:
        def read(files: list[_File]) -> tuple[Part, bytes]:
            if len(files) == 1:
                return files[0].part, self._place.get(files[0].key)
            return (whole := _span(files, began)), self._joined(whole, files)

        return self._with_files(read)

    def join(self, began: float) -> None:
        """It deletes only what it has read, and only once the new file is stored."""

        def replace(files: list[_File]) -> None:
            whole = _span(files, began)
            files = [x for x in files if whole.first <= x.part.first and x.part.end <= whole.end]
            if any(file.key.startswith(LOOSE) for file in files):
                self.add(whole, self._joined(whole, files), JOINED)
                _each(self._place.delete, [file.key for file in files])

        self._with_files(replace)

    def delete(self) -> None:
        for kind in (LOOSE, JOINED):
            _each(self._place.delete, self._place.files(f"{kind}/{self._name}"))

    def _with_files(self, work: Callable[[list[_File]], Result]) -> Result | None:
        """Another server may join the parts meanwhile. Listing the loose ones first misses none."""
        tries = _TRIES
        while files := self._files(LOOSE) + self._files(JOINED):
            try:
                return work(sorted(files, key=lambda file: file.part.first))
            except FileNotFoundError:
                if not (tries := tries - 1):
                    raise
        return None

    def _files(self, kind: str) -> list[_File]:
        return [
            _File(key, size, part)
            for key, size in self._place.files(f"{kind}/{self._name}").items()
            if (part := Part.named(key.rpartition("/")[2])) and size > part.peak_bytes
        ]

    def _joined(self, whole: Part, files: list[_File]) -> bytes:
        from . import opus

        contents = _each(self._place.get, [file.key for file in files])
        return opus.join(whole, zip([file.part for file in files], contents, strict=True))


def folder_name(call: str) -> str:
    return quote(call, safe="").replace(".", "%2E")


def _span(files: list[_File], began: float) -> Part:
    """It is cut after a day, since a worker whose clock is wrong would add years of silence."""
    first = round(began / PACKET_SECONDS)
    ends = [file.part.end for file in files if file.part.end <= first + _LONGEST_PACKETS]
    return Part.new(first, max([first + 1, *ends]) - first)


def _each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return list(threads.map(work, items))
