"""Names the stored data that is not in use, or that this config's retention does not reach."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from model_layer.tasks import within

from ..config import Config, load_config, setting
from ..errors import SetupError
from ..launcher.clean_up import unused_files
from ..paths import data_dir, owners
from ..storage import adoption, migration, retention
from ..storage.backends import DATABASE_URL, backend_for
from ..storage.recordings.files import JOINED, LOOSE
from ..storage.recordings.places import configured_place, default_folder, unsent_parts
from .findings import Finding

_SUBJECT = "stored data"
_CLAIM = "if no other config uses this data, run `nevermute adopt-data`"


async def check_kept_data(seconds: float) -> list[Finding]:
    """Other checks report a config, a directory or a database that cannot be read."""
    found = []
    with suppress(SetupError, OSError, DBAPIError):
        config = load_config()
        found += [*_directories(config), *_copies(config)]
        found += await within(asyncio.to_thread(_kept_longer, config), seconds)
    return found


def _directories(config: Config) -> Iterator[Finding]:
    if adoption.is_adopted_at_start(config):
        detail = f"{owners.old_directory()}, from nevermute 0.1.0, will be adopted at start-up"
        yield Finding(_SUBJECT, "ok", detail)
    for each in adoption.left_behind(config):
        detail = f"{each.directory} is not used, since {each.why}"
        yield _warning(detail, f"{each.fix}; if it is nobody's, delete it")
    if (owner := owners.owner_of(data_dir())) and owner.is_disputed:
        yield _warning("the records from 0.1.0 do not expire: they fit another config too", _CLAIM)


def _copies(config: Config) -> Iterator[Finding]:
    for file in data_dir().glob("*.damaged-*.sqlite"):
        fix = "recover what you need with sqlite3's .recover, before retention deletes it"
        yield _warning(f"{file} was damaged, and has been set aside", fix)
    for file in retention.sqlite_files() if setting(DATABASE_URL) else ():
        fix = "delete it once `nevermute copy-to-postgres` has copied it"
        yield _warning(f"{file} is from before PostgreSQL; erasing a call does not reach it", fix)
    if any((waiting := data_dir() / "waiting-writes").glob("*/*.json")):
        fix = "start nevermute with its database, and it stores them"
        yield _warning(f"{waiting} holds writes that have not reached the database", fix)
    if (unsent := unsent_parts()).folders(LOOSE):
        fix = "start nevermute with its storage for recordings, and it sends them"
        yield _warning(f"{unsent} holds parts of recordings that have not been stored", fix)
    old = default_folder()
    if (old.folders(LOOSE) or old.folders(JOINED)) and str(configured_place()) != str(old):
        fix = f"move what it holds into {configured_place()}"
        yield _warning(f"{old} holds recordings that cannot be played from there", fix)
    if folders := sorted({str(file.parent) for file in unused_files(config)}):
        detail = f"unused files in {', '.join(folders)} are deleted a week after their last use"
        yield Finding(_SUBJECT, "ok", detail)


def _kept_longer(config: Config) -> list[Finding]:
    form = migration.RECORDS
    if not (setting(DATABASE_URL) or form.file.exists()):
        return []
    with backend_for(form).connected_once() as sql:
        is_current = migration.stored_version(sql, form) == form.version
        kept = retention.kept_longer(sql, config) if is_current else {}
    return [
        _warning(f"the records of project {project} are kept longer, for {other}", _CLAIM)
        if other
        else _warning(f"no config names project {project}, so its records do not expire", _CLAIM)
        for project, other in kept.items()
    ]


def _warning(detail: str, fix: str) -> Finding:
    return Finding(_SUBJECT, "warn", detail, fix)
