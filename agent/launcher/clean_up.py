"""Applies retention to all that nevermute keeps. The web server, the worker and `say` all do it."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from pathlib import Path

from model_layer.tasks import within

from ..config import Config, last_good, setting
from ..config.operator_token import WEB_URL
from ..errors import SetupError
from ..knowledge.index import index_path
from ..paths import data_dir
from ..paths.private import CACHES
from ..speaking.phrase_files import phrase_folder
from ..storage import LocalStore, retention
from ..storage.backends import DATABASE_URL
from ..storage.recordings.archive import Archive
from ..storage.recordings.sending import calls_with_left_parts, open_sender, send_left_parts

log = logging.getLogger(__name__)

_EVERY_SECONDS = 60
_COMMAND_SECONDS = 3  # a large backlog is left for the next command
_UNUSED_SECONDS = 7 * 24 * 3600


async def delete_old_data(
    config: Config, store: LocalStore | None = None, faces: Collection[Path] | None = None
) -> None:
    """A web server passes its store, and the faces' files that it serves."""
    await asyncio.to_thread(_delete_unused_files, config, faces)
    if store:
        await retention.expire(config, store, is_server=True)
    elif setting(DATABASE_URL) or retention.sqlite_files():
        async with aclosing(LocalStore()) as own:
            await retention.expire(config, own, is_server=False)
            if not setting(WEB_URL):
                with closing(Archive(own.records.database)) as recordings:
                    await tend_recordings(config, recordings)
    if setting(WEB_URL) and not store and await calls_with_left_parts():
        async with open_sender(None) as send:
            await send_left_parts(send, config.retention)


async def tend_recordings(config: Config, recordings: Archive) -> None:
    """Stores the parts that have waited, deletes what has been erased, and joins the rest."""
    try:
        await send_left_parts(recordings.add, config.retention)
    finally:
        await recordings.delete_erased()
        await recordings.join_parts()
        await recordings.add_missing_labels()


def pause_seconds(config: Config) -> float:
    """The time between two clean-ups."""
    return min(_EVERY_SECONDS, max(1, config.retention or _EVERY_SECONDS))


def clean_up_once(config: Config, seconds: float = _COMMAND_SECONDS) -> None:
    try:
        asyncio.run(within(delete_old_data(config), seconds))
    except TimeoutError:
        pass
    except (SetupError, OSError) as error:
        log.error("could not delete old data: %s", error)


@contextmanager
def cleaning_up(config: Config) -> Iterator[None]:
    """Cleans up in a thread during the block, and follows edits of the config."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.is_set():
            clean_up_once(current := last_good.load() or config, _EVERY_SECONDS)
            stopped.wait(pause_seconds(current))

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(_COMMAND_SECONDS)


def unused_files(config: Config) -> list[Path]:
    """The indexes, phrases and faces that this config does not use."""
    return [file for file, is_used in _cached_files(config, None) if not is_used]


def _delete_unused_files(config: Config, faces: Collection[Path] | None) -> None:
    """A file's time is that of its last use, by any config that shares the directory."""
    for file, is_used in _cached_files(config, faces):
        with suppress(OSError):
            if is_used:
                os.utime(file)
            elif file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                file.unlink()
                if file.parent.parent.name == "phrases":
                    file.parent.rmdir()  # which fails until it is empty


def _cached_files(config: Config, faces: Collection[Path] | None) -> Iterator[tuple[Path, bool]]:
    projects, directory = config.projects.values(), data_dir()
    indexes = {index_path(x.knowledge, x.languages).stem for x in projects if x.knowledge}
    voices = {phrase_folder(each) for each in projects}
    for file in directory.glob(CACHES["knowledge"]):
        yield file, file.name.partition(".")[0] in indexes
    for file in directory.glob(CACHES["phrases"]):
        yield file, file.parent in voices
    has_face = any(each.face.photo or each.face.glb for each in projects)
    for file in directory.glob(CACHES["faces"]):  # only a web server knows which are in use
        if faces is not None or not has_face:
            yield file, file in (faces or ())
