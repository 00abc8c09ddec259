"""Reads a knowledge folder, or says what is wrong with it."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..errors import SetupError

MOST_BYTES = 2_000_000  # every call indexes the folder again
_SUFFIXES = (".md", ".markdown", ".txt")


def read_folder(folder: Path) -> dict[str, str]:
    """Each file's text, by its path inside the folder."""
    try:
        if not folder.is_dir():
            problem = "is not a folder" if folder.exists() else "does not exist"
            raise SetupError(f"the knowledge folder {folder} {problem}")
        paths = sorted(_paths(folder))
        if (size := sum(path.stat().st_size for path in paths)) > MOST_BYTES:
            raise SetupError(
                f"the knowledge folder {folder} holds {size:,} bytes of text, over the limit of "
                f"{MOST_BYTES:,}; trim it, or search it with a tool of your own"
            )
        return {_name(path.relative_to(folder)): _text(path) for path in paths}
    except OSError as error:
        raise SetupError(f"cannot read {error.filename or folder}: {error.strerror}") from None


def _paths(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() in _SUFFIXES and path.is_file():
                yield path


def _name(path: Path) -> str:
    # An archive made on Windows can leave names that are not UTF-8, and JSON cannot carry those.
    return os.fsencode(path.as_posix()).decode(errors="replace")


def _text(path: Path) -> str:
    try:
        # UTF-16 with no byte order mark can decode as UTF-8, but then it contains zeros.
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    raise SetupError(f"the knowledge file {path} is not UTF-8; save it as UTF-8")
