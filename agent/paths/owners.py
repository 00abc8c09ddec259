"""Gives each config a data directory of its own. A file in the directory names its owner.

A directory changes hands when that one file is replaced. No data is ever moved, so a crash cannot
leave half of it behind.
"""

import hashlib
import itertools
import json
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import platformdirs
from filelock import BaseFileLock, FileLock

from .private import private_folder, write_private

_OWNER_FILE = "owner.json"
_MADE_AGAIN = {_OWNER_FILE, "fleet.json", "faces", "knowledge", "phrases"}
_MOST_FINGERPRINTS = 50


@dataclass(frozen=True, slots=True)
class Owner:
    config: str
    content: str
    """A hash of the config file, or empty if there is none."""
    fingerprints: list[str] = field(default_factory=list)
    """Of the config's folder. A move keeps them, and a copy does not."""
    guessed_at: float = 0
    """When it adopted the directory, if the data could also be that of a similar config."""
    is_disputed: bool = False
    """The adopted data has since been found to fit another config too."""

    @classmethod
    def of(cls, config: Path) -> Self:
        content = b""
        with suppress(OSError):
            content = config.read_bytes()
        digest = hashlib.sha256(content).hexdigest() if content else ""
        return cls(str(config), digest, _fingerprints(config.parent))

    @property
    def is_gone(self) -> bool:
        path = Path(self.config)
        with suppress(PermissionError):
            return not (path if self.content else path.parent).exists()
        return False


def old_directory() -> Path:
    """The one directory in which 0.1.0 kept the data of every config."""
    return platformdirs.user_data_path("nevermute")


def directories() -> dict[Path, Owner | None]:
    """All of this user's data directories, but for those that NEVERMUTE_DATA_DIR has named."""
    found = [old_directory(), *sorted(_home().glob("*"))]
    return {each: owner_of(each) for each in found if each.is_dir()}


def owner_of(directory: Path) -> Owner | None:
    try:
        return Owner(**json.loads((directory / _OWNER_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def directory_for(config: Path) -> Path:
    try:
        if directory := _owned_by(str(config)):
            return directory
        with locked():
            return claim(config)
    except OSError:  # whatever writes there next reports the cause
        return _unused(config)


def claim(config: Path) -> Path:
    """The config's directory, or the one from before it moved, or a new one. Hold the lock.

    It stores the config as it is now, so that it is recognised after a move.
    """
    owner = Owner.of(config)
    directory = _owned_by(owner.config) or _before_move(owner) or _unused(config)
    if known := owner_of(directory):
        owner = replace(owner, guessed_at=known.guessed_at, is_disputed=known.is_disputed)
    if owner != known:
        store_owner(directory, owner)
    return directory


def give(directory: Path, owner: Owner) -> Path | None:
    """Hold the lock. Returns the config's earlier directory, if that has data and so is kept."""
    earlier, kept = _owned_by(owner.config), None
    if earlier and earlier != directory:
        (earlier / _OWNER_FILE).unlink()
        if has_data(earlier):
            kept = earlier
        else:
            shutil.rmtree(earlier, ignore_errors=True)
    store_owner(directory, owner)
    return kept


def store_owner(directory: Path, owner: Owner) -> None:
    write_private(directory / _OWNER_FILE, json.dumps(asdict(owner), indent=1).encode())


def has_data(directory: Path) -> bool:
    """Whether it holds more than what nevermute can make again."""
    return any(each.name not in _MADE_AGAIN for each in directory.glob("*"))


def has_files(directory: Path) -> bool:
    """Whether it holds anything of a user's, even a copy such as an index of their documents."""
    return any(each.name not in (_OWNER_FILE, "fleet.json") for each in directory.glob("*"))


def locked() -> BaseFileLock:
    return FileLock(private_folder(_home()) / "owners.lock", mode=0o600)


def _home() -> Path:
    return platformdirs.user_data_path("nevermute-configs")


def _owned_by(config: str) -> Path | None:
    owned = (each for each, owner in directories().items() if owner and owner.config == config)
    return next(owned, None)


def _before_move(new: Owner) -> Path | None:
    """The directory that this config had at another path. None if two could be it."""
    owners = {each: owner for each, owner in directories().items() if owner}
    found = [each for each, old in owners.items() if _is_same_folder(old, new)] or [
        each  # a move to another disk keeps only the content
        for each, old in owners.items()
        if old.content and old.content == new.content and old.is_gone
    ]
    return found[0] if len(found) == 1 else None


def _is_same_folder(old: Owner, new: Owner) -> bool:
    was, known = Path(old.config), set(old.fingerprints)
    return (
        was.name == Path(new.config).name
        and not known.isdisjoint(new.fingerprints)
        and known.isdisjoint(_fingerprints(was.parent))
    )


def _fingerprints(folder: Path) -> list[str]:
    """Each has a time, since a deleted folder's inode is soon used again."""
    found = []
    with suppress(OSError):
        inode = folder.stat().st_ino
        for each in (folder, *sorted(folder.iterdir())[:_MOST_FINGERPRINTS]):
            status = each.lstat()
            found.append(f"{inode}-{status.st_ino}-{status.st_mtime_ns}")
    return found


def _unused(config: Path) -> Path:
    names = (f"{config.parent.name[:40]}-{number}".lstrip(".-") for number in itertools.count(1))
    return next(_home() / name for name in names if not any((_home() / name).glob("*")))
