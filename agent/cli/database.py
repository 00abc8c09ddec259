"""The commands that back up stored data, move it to PostgreSQL, or give it to a config."""

import asyncio
import logging
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from ..config import Config, load_config, setting
from ..errors import SetupError
from ..paths import data_dir, folders, owners
from ..storage import LocalStore, adoption, backup, retention, transfer
from ..storage.backends import DATABASE_URL
from ..storage.staff import audit_command

log = logging.getLogger(__name__)


def copy_to_postgres() -> None:
    """Copy the data directory's conversations and records into NEVERMUTE_DATABASE_URL."""
    if not (url := setting(DATABASE_URL)):
        raise SetupError(f"set {DATABASE_URL} to the PostgreSQL database to copy into")
    find_data()
    if not retention.sqlite_files():
        raise SetupError(f"there is nothing to copy in {data_dir()} ({folders.DATA_DIR} moves it)")
    rows = transfer.copy(transfer.sqlite_in(data_dir()), transfer.postgres_at(url))
    print(f"Copied {_counts(rows)}. The SQLite files are still in {data_dir()}.")


def back_up(
    file: Annotated[
        Path | None, typer.Argument(help="A new file. By default it is named by the time.")
    ] = None,
) -> None:
    """Write all stored data to one file, also while nevermute runs."""
    find_data()
    if not (setting(DATABASE_URL) or retention.sqlite_files()):
        raise SetupError(f"there is nothing to back up in {data_dir()}; run it in your project")
    if transfer.is_from_earlier_release(transfer.configured()):
        fix = "run pg_dump" if setting(DATABASE_URL) else f"stop it, and copy {data_dir()}"
        raise SetupError(f"an earlier release could not open its data after this backup; {fix}")
    file = (file or Path()).expanduser()
    if file.is_dir():
        file /= f"nevermute-{datetime.now().astimezone():%Y%m%d-%H%M%S}.zip"
    print(f"Wrote {file}, with {_counts(backup.back_up(file))}. It is not encrypted.")
    try:
        asyncio.run(audit_command("export", "a backup of all stored data"))
    except SetupError as error:  # a backup is most needed when the store's disk is full
        log.error("this backup is not in the audit: %s", error)


def restore(file: Annotated[Path, typer.Argument(help="From `nevermute backup`.")]) -> None:
    """Put a backup's data into an empty data directory or database."""
    find_data()
    print(f"Restored {_counts(backup.restore(file.expanduser()))}.")
    print("Erase again any person, and revoke again any token, that went after this backup.")


def find_data() -> None:
    if not folders.chosen_data_dir():
        adoption.prepare_data_dir(config := load_config())
        adoption.log_left_behind(config)


def _counts(rows: dict[str, int]) -> str:
    return ", ".join(f"{name}: {rows[name]}" for name in ("conversations", "calls", "turns"))


def adopt_data(
    directory: Annotated[
        Path | None,
        typer.Argument(help="As start-up or `doctor` names it; by default the data in use."),
    ] = None,
) -> None:
    """Make stored data this config's alone, under its retention. Stop nevermute first."""
    config = load_config()
    if directory and folders.chosen_data_dir():
        raise SetupError(f"{folders.DATA_DIR} names the data directory; change or unset it")
    if not folders.chosen_data_dir():
        _take(directory.expanduser() if directory else data_dir())
    if not (directory and setting(DATABASE_URL)):  # a directory is no claim on the database
        asyncio.run(_claim_records(config))
    print(f"The data in {data_dir()} belongs to {folders.started_config()}.")


def _take(asked: Path) -> None:
    known = {each.resolve(): each for each in owners.directories()}
    if not (directory := known.get(asked.resolve())):
        fix = f"to keep data there, set {folders.DATA_DIR}"
        raise SetupError(f"{asked} is not one of nevermute's own data directories; {fix}")
    try:
        with owners.locked():
            earlier = owners.give(directory, owners.Owner.of(folders.started_config()))
    except OSError as error:
        raise SetupError(f"cannot adopt {directory}: {error.strerror}") from None
    if earlier:
        print(f"What this config had stored so far stays in {earlier}. Delete it if not needed.")


async def _claim_records(config: Config) -> None:
    async with aclosing(LocalStore()) as store:
        await retention.claim_all(config, store.records)
