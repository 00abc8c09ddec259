"""A backup is one ZIP file. It holds the store as SQLite files, whichever database is in use."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import SetupError
from ..paths import data_dir
from ..paths.private import create_private, private_folder
from . import transfer

_DATABASES = [f"{form.name}.sqlite" for form in transfer.FORMS]


def back_up(file: Path) -> dict[str, int]:
    """The file appears only once it is whole. Returns each table's rows."""
    if file.exists():
        raise SetupError(f"{file} exists; name a new file")
    with _work_folder(file.parent) as folder:
        counts = transfer.copy(transfer.configured(data_dir()), transfer.sqlite_in(folder))
        create_private(draft := folder / "backup.zip")
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in _DATABASES:
                archive.write(folder / name, name)
        draft.rename(file)
    return counts


def restore(file: Path) -> dict[str, int]:
    """Into an empty store only, so that it destroys nothing. An older format is migrated."""
    try:
        with _work_folder(private_folder(data_dir())) as folder, zipfile.ZipFile(file) as archive:
            archive.extractall(folder, _DATABASES)
            return transfer.copy(transfer.sqlite_in(folder), transfer.configured(data_dir()))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError):
        raise SetupError(f"{file} is damaged, or is not from `nevermute backup`") from None


@contextmanager
def _work_folder(parent: Path) -> Iterator[Path]:
    try:
        with TemporaryDirectory(".partial", "backup-", parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise SetupError(f"cannot use {error.filename or parent}: {error.strerror}") from None
