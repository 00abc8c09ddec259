"""Copies to disk the writes that the store is slow to take, so that they outlive their process.

A process has one folder, with a file for each write, and it holds the folder's lock. So a folder
with a free lock was left by a process that has gone, and any other process may deliver it.
"""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from ..errors import SetupError, first_line
from ..paths import data_dir, private_folder, write_private
from .conversations import LIFETIME_SECONDS
from .leases import LeaseLostError
from .requests import REQUESTS, Write
from .schema import LATEST_UPDATE_SECONDS

log = logging.getLogger(__name__)

Send = Callable[[Write[Any]], Awaitable[object]]

_SLOW_SECONDS = 0.25
_LOOK_SECONDS = 0.5
_AFTER_FAILURE_SECONDS = 60


@dataclass(slots=True)
class _Waiting:
    write: Write[Any] | None
    """None if it is no use once its process has gone."""
    made: float
    file: Path | None = None


class WaitingWrites:
    """One process's unfinished writes. Nothing is on disk while the store answers promptly."""

    def __init__(self, *, keeps_failed: bool) -> None:
        """With `keeps_failed`, an update to the records that fails is left for another process."""
        self._keeps_failed = keeps_failed
        self._folder = _root() / secrets.token_hex(8)
        self._lock = _lock_of(self._folder)
        self._numbers = itertools.count()
        self._waiting: dict[int, _Waiting] = {}
        self._slow: set[int] = set()
        self._is_closing = self._is_failing = False

    def follow(self, write: Write[Any] | None, result: asyncio.Future[object]) -> None:
        """Keeps `write` until its `result` is known. With None, it only notices a slow store."""
        self._waiting[number := next(self._numbers)] = _Waiting(write, time.time())
        if self._slow:
            self._save(number)
        timer = result.get_loop().call_later(_SLOW_SECONDS, self._note_slow, number)

        def finish(_: object) -> None:
            timer.cancel()
            error = result.cancelled() or result.exception()
            may_be_left = self._is_closing or (
                self._keeps_failed and write and write.is_for_records
            )
            self._slow.discard(number)
            if error and may_be_left and not isinstance(error, LeaseLostError):
                self._save(number)
            else:
                self._remove(number)

        result.add_done_callback(finish)

    async def aclose(self, closing_store: Awaitable[object]) -> None:
        """Leaves for another process the writes that have not arrived once the store has closed."""
        self._is_closing = True
        try:
            await closing_store
        finally:
            for number in self._waiting:
                self._save(number)
            if left := sum(each.file is not None for each in self._waiting.values()):
                log.warning("%d writes wait in %s for the store to answer", left, self._folder)
            self._waiting.clear()
            self._lock.release()

    def _note_slow(self, number: int) -> None:
        if not self._slow:
            for each in self._waiting:
                self._save(each)
        self._slow.add(number)

    def _save(self, number: int) -> None:
        if not (waiting := self._waiting.get(number)) or waiting.file or not waiting.write:
            return
        file = self._folder / f"{number:012}-{waiting.made * 1000:.0f}-{waiting.write.route}.json"
        try:
            if not self._lock.is_locked:
                private_folder(_root())
                self._lock.acquire()
            private_folder(self._folder)
            write_private(file, waiting.write.model_dump_json().encode())
        except (OSError, ValueError) as error:
            if not self._is_failing:
                log.error("writes wait only in memory: %s", type(error).__name__)
            self._is_failing = True
        else:
            waiting.file = file

    def _remove(self, number: int) -> None:
        if (waiting := self._waiting.pop(number, None)) and waiting.file:
            with suppress(OSError):  # it fails while the folder holds other writes
                waiting.file.unlink()
                _remove_folder(self._folder, self._lock)


async def keep_delivering(send: Send) -> None:
    """Sends what other processes have left, until it is cancelled."""
    deliveries: dict[Path, asyncio.Task[None]] = {}

    async def deliver(folder: Path) -> None:
        try:
            await _deliver_if_left(folder, send)
        except Exception as error:
            cause = first_line(error) if isinstance(error, SetupError | OSError) else type(error)
            log.error("cannot deliver the writes in %s yet: %s", folder, cause)
            await asyncio.sleep(_AFTER_FAILURE_SECONDS)

    async with asyncio.TaskGroup() as tasks:
        while True:
            deliveries = {folder: task for folder, task in deliveries.items() if not task.done()}
            for folder in _root().glob("*/"):
                if folder not in deliveries and folder.is_dir():
                    deliveries[folder] = tasks.create_task(deliver(folder))
            await asyncio.sleep(_LOOK_SECONDS)


def has_waiting_writes() -> bool:
    """Whether any process on this machine has writes on disk."""
    return any(_root().glob("*/*"))


async def _deliver_if_left(folder: Path, send: Send) -> None:
    """An update to the records that fails is kept for another try, and the first error is raised.

    A write to the history is not kept, since it would then arrive out of order.
    """
    try:
        (lock := _lock_of(folder)).acquire()
    except Timeout:
        return
    try:
        errors = []
        for file in sorted(folder.glob("*")):  # noqa: ASYNC240
            write = _read(file)
            try:
                if write:
                    await send(write)
            except LeaseLostError:
                pass
            except Exception as error:
                errors.append(error)
                if write and write.is_for_records:
                    continue
            file.unlink()
        if errors:
            raise errors[0]
        _remove_folder(folder, lock)
    finally:
        lock.release()


def _read(file: Path) -> Write[Any] | None:
    """None if it is damaged, or so old that the store no longer knows what was erased then."""
    try:
        _, made, route = file.stem.split("-", 2)
        write = cast(Write[Any], REQUESTS[route].model_validate_json(file.read_bytes()))
        waited = max(0, time.time() - int(made) / 1000)
    except (ValueError, KeyError):
        log.error("dropping %s, which is damaged", file)
        return None
    if waited > (LATEST_UPDATE_SECONDS if write.is_for_records else LIFETIME_SECONDS):
        log.error("dropping %s, which has waited too long", file)
        return None
    return write.after(waited)


def _root() -> Path:
    return data_dir() / "waiting-writes"


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)


def _remove_folder(folder: Path, lock: FileLock) -> None:
    with suppress(FileNotFoundError):
        folder.rmdir()
    Path(lock.lock_file).unlink(missing_ok=True)
    lock.release()
