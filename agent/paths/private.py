"""Makes files and folders that only this user can read."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

_HASH = "[0-9a-f]" * 16

CACHES = {
    "knowledge": f"knowledge/{_HASH}.*",
    "phrases": f"phrases/{_HASH}/*",
    "faces": f"faces/{_HASH}{_HASH}.*",
}
"""Patterns in the data directory. They are exact, since the user may keep other files there."""

_DATABASES = [f"{x}.{y}" for x in ("conversations", "records") for y in ("*sqlite*", "lock")]
_OURS = (*CACHES.values(), *_DATABASES, "fleet.json", "lan/*")


def private_folder(folder: Path) -> Path:
    """Creates the folder, and each missing one above it, for this user alone."""
    if not folder.parent.exists():
        private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def create_private(file: Path) -> None:
    """Creates an empty file for this user alone, unless it exists.

    SQLite gives its -wal and -shm files the mode of the database.
    """
    private_folder(file.parent)
    with suppress(FileExistsError):  # opening and closing a database would release its locks
        file.touch(mode=0o600, exist_ok=False)


def write_private(file: Path, content: bytes, *, is_durable: bool = False) -> None:
    """Writes a file for this user alone. No reader ever sees half of it.

    `is_durable` waits for the disk, so that a power cut cannot leave the file empty.
    """
    descriptor, draft = tempfile.mkstemp(".partial", f"{file.stem}.", private_folder(file.parent))
    try:
        with os.fdopen(descriptor, "wb") as opened:
            opened.write(content)
            if is_durable:
                opened.flush()
                os.fsync(descriptor)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)


def make_private(directory: Path) -> None:
    """Closes an existing data directory, and nevermute's files in it, to other users."""
    files = [file for pattern in _OURS for file in directory.glob(pattern)]
    folders = {directory / each for file in files for each in file.relative_to(directory).parents}
    for path in (directory, *folders, *files):
        with suppress(OSError):
            mode = path.stat().st_mode
            if mode & 0o077 and not mode & stat.S_ISVTX:  # a folder such as /tmp must stay open
                path.chmod(mode & 0o700)
