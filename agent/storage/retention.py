"""Deletes old conversations and records, from the database and from each copy of it.

Configs may share a database. Each stores there how long it keeps its projects' records, and the
longest time counts. The records of a project that no config has named are kept.
"""

import asyncio
import functools
import logging
import time
from collections.abc import Iterable
from contextlib import aclosing
from pathlib import Path

from sqlalchemy import Connection

from ..config import Config
from ..paths import data_dir, folders, owners
from . import migration
from .backends import SqliteFile
from .conversations import LIFETIME_SECONDS, Conversations
from .database import Database
from .migration import FORMS, Format
from .recordings import labels
from .recordings.rows import note_files
from .records import Records
from .sql import execute, lock, select
from .store import LocalStore

log = logging.getLogger(__name__)


async def expire(config: Config, store: LocalStore, *, is_server: bool) -> None:
    _, longest = await asyncio.gather(  # one goes on if the other fails
        store.conversations.expire(), _expire_records(config, store.records, is_server)
    )
    _delete_damaged(migration.CONVERSATIONS, LIFETIME_SECONDS)
    if longest:
        _delete_damaged(migration.RECORDS, longest)
        await _expire_lost_recordings(store.records, longest)
    if store.records.database.is_shared:  # the files from before PostgreSQL
        for form in (form for form in FORMS if form.file.exists()):
            async with aclosing(Database(SqliteFile(form, replaces_damaged=False))) as copy:
                if form is migration.RECORDS:
                    await _expire_records(config, Records(database=copy), is_server)
                else:
                    await Conversations(database=copy).expire()


async def claim_all(config: Config, records: Records) -> None:
    """Puts every stored project under this config's retention, and no other's."""

    def claim(sql: Connection) -> None:
        lock(sql, "retentions")
        execute(sql, "DELETE FROM retentions")
        projects = {*config.projects, *_stored_projects(sql)}
        _store(sql, _config_name(records.database.is_shared), projects, config.retention)

    await records.database.change(claim)


def kept_longer(sql: Connection, config: Config) -> dict[str, str | None]:
    """The projects that this config's retention does not reach, and the config that says so."""
    rows = select(sql, "SELECT * FROM retentions")
    named = {*config.projects, *(row["project"] for row in rows)}
    kept: dict[str, str | None] = dict.fromkeys(sorted(_stored_projects(sql) - named))
    own = _config_name(sql.dialect.name != "sqlite")
    for row in rows:
        is_longer = not 0 < row["seconds"] <= config.retention
        if is_longer and row["config"] != own and row["project"] in config.projects:
            kept[row["project"]] = row["config"] or "an earlier set-up"
    return kept if config.retention else {}


def sqlite_files() -> list[Path]:
    return [form.file for form in FORMS if form.file.exists()]


async def _expire_records(config: Config, records: Records, is_server: bool) -> float:
    """Returns the longest retention of any project, where 0 is for ever."""
    name = _config_name(records.database.is_shared)
    # A command in a folder with no config file says nothing about data that others may use.
    projects = config.projects if config.source or is_server or not name else ()
    retentions = await records.database.change(_store, name, projects, config.retention)
    await records.expire(None)
    held = []
    for project, seconds in retentions.items():
        held.append(adopted := _adopted_until(seconds))
        if project in projects and seconds != config.retention:
            _log_longer(project)
        if seconds:
            await records.expire(seconds, project=project, after=adopted)
    return 0 if any(held) else _longest(retentions.values())


async def _expire_lost_recordings(records: Records, seconds: float) -> None:
    """The clean-up of recordings then deletes them, since they have no call."""
    old = records.clock() - seconds
    if calls := await records.database.report(labels.lost, lambda label: label.seen < old):
        await records.database.change(note_files, *calls)


@functools.cache
def _log_longer(project: str) -> None:
    log.warning("another config keeps project %s's records for longer; see `doctor`", project)


def _adopted_until(seconds: float) -> float:
    """Records up to this time are kept for now, since they may be another config's."""
    if folders.chosen_data_dir() or not (owner := owners.owner_of(data_dir())):
        return 0
    is_held = owner.is_disputed or time.time() < owner.guessed_at + seconds
    return owner.guessed_at if is_held else 0


def _store(
    sql: Connection, config: str, projects: Iterable[str], seconds: float
) -> dict[str, float]:
    """Stores a config's retention, also for the projects that it has dropped. Returns them all."""
    lock(sql, "retentions")
    own = {"config": config, "seconds": seconds}
    for project in projects:
        add = "INSERT INTO retentions VALUES (:project, :config, :seconds) ON CONFLICT DO NOTHING"
        execute(sql, add, project=project, **own)
    if projects:
        changed = "config = :config AND seconds != :seconds"
        execute(sql, f"UPDATE retentions SET seconds = :seconds WHERE {changed}", **own)
    rows = select(sql, "SELECT project, seconds FROM retentions")
    return {
        project: _longest([row["seconds"] for row in rows if row["project"] == project])
        for project in {row["project"] for row in rows}
    }


def _longest(retentions: Iterable[float]) -> float:
    return max(retentions, key=lambda seconds: seconds or float("inf"), default=0)


def _config_name(is_postgres: bool) -> str:
    """It is empty in a config's own directory, so that it stays the same after a move."""
    return str(folders.started_config()) if is_postgres or folders.chosen_data_dir() else ""


def _stored_projects(sql: Connection) -> set[str]:
    return {row["project"] for row in select(sql, "SELECT DISTINCT project FROM calls")}


def _delete_damaged(form: Format, seconds: float) -> None:
    """All that a damaged file holds is older than the time in its name."""
    for file in data_dir().glob(f"{form.name}.damaged-*.sqlite*"):
        milliseconds = file.name.split(".")[1].removeprefix("damaged-")
        if milliseconds.isdecimal() and int(milliseconds) / 1000 < time.time() - seconds:
            file.unlink(missing_ok=True)
