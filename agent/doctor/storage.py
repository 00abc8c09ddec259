"""Checks the data directory, PostgreSQL, Redis and the storage for recordings."""

import asyncio
import os
import secrets
import shutil
import tempfile
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from .. import extras
from ..config import load_config, setting
from ..config.operator_token import WEB_URL
from ..config.recordings import RECORDINGS
from ..errors import SetupError, first_line
from ..paths import data_dir
from ..storage.backends import DATABASE_URL, Postgres
from ..storage.recordings.places import configured_place
from ..storage.sql import value
from .findings import CheckError, Finding, checked
from .kept_data import check_kept_data

_LOW_DISK_SPACE_MB = 200
_PROBE_KEY = "nevermute:doctor"


async def check_stores(seconds: float) -> list[Finding]:
    folder = data_dir()
    fix = f"make {folder} a folder that this user may write to, or set NEVERMUTE_DATA_DIR"
    checks = [checked("data directory", seconds, fix, asyncio.to_thread(_writable, folder))]
    if (url := setting("REDIS_URL")) and extras.is_installed("redis"):
        fix = "start Redis or correct REDIS_URL; one machine needs neither"
        checks.append(checked("Redis", seconds, fix, _try_redis_write(url)))
    if url := setting(DATABASE_URL):
        fix = f"start PostgreSQL or correct {DATABASE_URL}; one machine needs neither"
        checks.append(checked("PostgreSQL", seconds, fix, asyncio.to_thread(_try_postgres, url)))
    found = await asyncio.gather(*checks)
    return [*found, *await check_recordings(seconds), *await check_kept_data(seconds)]


async def check_recordings(seconds: float) -> list[Finding]:
    try:
        if not load_config().records_audio:
            return []
    except SetupError:  # another check reports it
        return []
    fix = f"correct {RECORDINGS} or its keys; docs/recordings.md lists them"
    return [await checked("recordings", seconds, fix, asyncio.to_thread(_try_recordings))]


def _try_recordings() -> str:
    if setting(WEB_URL):
        return "are sent to the web server; run `doctor` there to try their storage"
    place, key = configured_place(), f"doctor/{secrets.token_hex(8)}"
    try:
        place.put(key, b"?")
        place.files("doctor")
        place.get(key)
        place.delete(key)
    except OSError as error:
        raise SetupError(f"{place}: {first_line(error)}") from None
    return f"{place} can be written, listed, read and deleted from"


def _writable(folder: Path) -> str:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
        probe.write(b"?")
    for path in folder.glob("*"):  # such as a database created under `sudo`
        if not os.access(path, os.R_OK | os.W_OK):
            raise CheckError(f"{path} is not writable", "give it to this user with chown")
    if (free := shutil.disk_usage(nearest).free // 2**20) < _LOW_DISK_SPACE_MB:
        raise CheckError(f"{folder} has only {free} MB free", "free some space", "warn")
    return f"{folder} {'is writable' if nearest == folder else 'can be created'}"


def _try_postgres(url: str) -> str:
    database = Postgres(url)
    try:
        with database.connected_once() as sql:
            if value(sql, "SHOW transaction_read_only") == "on":
                raise CheckError(f"{database.place} is read-only", "use the primary server")
    except DBAPIError as error:
        raise SetupError(first_line(error.orig or error)) from None
    return f"{database.place} takes writes"


async def _try_redis_write(url: str) -> str:
    """Write a key. A ping is not enough, because a replica or a full server also answers it."""
    import redis.asyncio

    try:
        client = redis.asyncio.Redis.from_url(url, retry=None)
    except ValueError:  # its message may contain the password
        raise SetupError("REDIS_URL must look like redis://:password@host:6379/0") from None
    try:
        async with client:
            await client.set(_PROBE_KEY, "", px=1)
    except redis.AuthenticationError as error:
        fix = "put the right password in REDIS_URL, as redis://:password@host:6379/0"
        raise CheckError(str(error), fix) from None
    return "takes a write"
