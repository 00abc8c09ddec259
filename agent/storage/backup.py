"""A backup is one ZIP file. It holds the store as SQLite files, whichever database is in use,
and one file for each recording.
"""

import functools
import logging
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.exc import DBAPIError

from ..config.recordings import check_place
from ..errors import SetupError
from ..paths import data_dir
from ..paths.private import create_private, private_folder
from . import migration, transfer
from .recordings.files import CallFiles, folder_name
from .recordings.parts import Part
from .recordings.places import Place, configured_place
from .recordings.rows import calls_with_audio

log = logging.getLogger(__name__)

_RECORDINGS = "recordings"
_DATABASES = [f"{form.name}.sqlite" for form in migration.FORMS]


def back_up(file: Path) -> dict[str, int]:
    """The file appears only once it is whole. Returns each table's rows."""
    if file.exists():
        raise SetupError(f"{file} exists; name a new file")
    with _work_folder(file.parent) as folder:
        counts = transfer.copy(transfer.configured(), transfer.sqlite_in(folder))
        create_private(draft := folder / "backup.zip")
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in _DATABASES:
                archive.write(folder / name, name)
            _add_recordings(archive, folder)
        draft.rename(file)
    return counts


def restore(file: Path) -> dict[str, int]:
    """Into an empty store only, so that it destroys nothing. An older format is migrated."""
    try:
        with _work_folder(private_folder(data_dir())) as folder, zipfile.ZipFile(file) as archive:
            archive.extractall(folder, _DATABASES)
            target = transfer.configured()
            transfer.copy(transfer.sqlite_in(folder / "empty"), target)  # it refuses a used one
            with _restoring_recordings(archive, folder):
                return transfer.copy(transfer.sqlite_in(folder), target)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError):
        raise SetupError(f"{file} is damaged, or is not from `nevermute backup`") from None


def _add_recordings(archive: zipfile.ZipFile, folder: Path) -> None:
    place = functools.cache(_place)
    for call, began in _recorded_calls(folder).items():
        with _place_errors():
            found = CallFiles(place(), call).as_one_part(began)
        if found:
            name = f"{_RECORDINGS}/{folder_name(call)}/{found[0].name}"
            archive.writestr(name, found[1], zipfile.ZIP_STORED)
        else:
            log.warning("leaving out the recording of %s, which is not in %s", call, place())


@contextmanager
def _restoring_recordings(archive: zipfile.ZipFile, folder: Path) -> Iterator[None]:
    """They come first, since a failed restore can be run again only while the store is empty."""
    calls = {f"{_RECORDINGS}/{folder_name(call)}": call for call in _recorded_calls(folder)}
    place = functools.cache(_place)
    with ExitStack() as undo:
        for name in archive.namelist():
            parent, _, file = name.rpartition("/")
            if parent in calls and (part := Part.named(file)):
                copy, content = Part.new(part.first, part.count), archive.read(name)
                with _place_errors():
                    CallFiles(place(), calls[parent]).add(copy, content)
                undo.callback(CallFiles(place(), calls[parent]).delete_loose, copy)
        yield
        undo.pop_all()


def _recorded_calls(folder: Path) -> dict[str, float]:
    records = transfer.sqlite_in(folder)[migration.RECORDS]
    try:
        records.open()
        with records.connected_once() as sql:
            return calls_with_audio(sql)
    except DBAPIError:
        raise zipfile.BadZipFile from None


def _place() -> Place:
    check_place()
    return configured_place()


@contextmanager
def _place_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"nothing was copied, since the recordings' storage failed: {error}"
        ) from None


@contextmanager
def _work_folder(parent: Path) -> Iterator[Path]:
    try:
        with TemporaryDirectory(".partial", "backup-", parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise SetupError(f"cannot use {error.filename or parent}: {error.strerror}") from None
