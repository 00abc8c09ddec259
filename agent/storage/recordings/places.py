"""Where recordings' files are kept: in a folder, or in an S3 bucket."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from ...config.recordings import BucketSettings, chosen_place
from ...paths import data_dir, write_private


class Place(Protocol):
    """Keys are paths with `/`. Every method may wait, and raises `OSError` if it fails."""

    def put(self, key: str, content: bytes) -> None:
        """No reader ever sees half of it."""

    def get(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        """Raises `FileNotFoundError` if there is no such key."""

    def files(self, folder: str) -> dict[str, int]:
        """Each file's key and size."""

    def folders(self, folder: str) -> list[str]:
        """The names of the folders in it."""

    def delete(self, key: str) -> None:
        """It need not exist."""


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def __str__(self) -> str:
        return str(self._root)

    def put(self, key: str, content: bytes) -> None:
        try:
            write_private(self._root / key, content, is_durable=True)
        except FileNotFoundError:  # `delete` has just removed its folder, which was empty
            write_private(self._root / key, content, is_durable=True)

    def get(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        with (self._root / key).open("rb") as file:
            file.seek(start)
            return file.read(-1 if end is None else end - start)

    def files(self, folder: str) -> dict[str, int]:
        sizes = {}
        for entry in self._entries(folder):
            with suppress(FileNotFoundError):
                sizes[f"{folder}/{entry.name}"] = entry.stat().st_size
        return sizes

    def folders(self, folder: str) -> list[str]:
        return [entry.name for entry in self._entries(folder) if entry.is_dir()]

    def delete(self, key: str) -> None:
        (file := self._root / key).unlink(missing_ok=True)
        with suppress(OSError):
            file.parent.rmdir()  # which fails until it is empty

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self._root / folder))
        except FileNotFoundError:
            return []


def default_folder() -> Folder:
    return Folder(data_dir() / "recordings")


def unsent_parts() -> Folder:
    """Where parts wait while they cannot be sent. They outlive their process there."""
    return Folder(data_dir() / "unsent-recordings")


def configured_place() -> Place:
    chosen = chosen_place()
    if not isinstance(chosen, BucketSettings):
        return Folder(chosen) if chosen else default_folder()
    from .bucket import Bucket

    return Bucket(chosen)
