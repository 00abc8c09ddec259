"""Runs transactions in threads, so that no call waits for the database, even while it restarts."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from model_layer.tasks import within

from ..errors import SetupError, first_line
from .backends import READERS, Backend, Postgres, backend_for
from .migration import Format
from .sql import select, value

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Work = Callable[Concatenate[Connection, Arguments], Result]

CLOSING_SECONDS = 20
"""How long a process that is stopping waits for its last writes."""

MOST_WAITING = 100_000

_REPORT_SECONDS, _ASK_SECONDS, _OPTIONAL_SECONDS = 15, 5, 1
_PAUSE_SECONDS = 0.1


class StoreError(SetupError):
    """The database is down or refuses a request. The message is not meant for visitors."""


class Database:
    """A transaction may run twice, if the connection is lost just as it commits."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._in_order, self._readers = ThreadPoolExecutor(1), ThreadPoolExecutor(READERS)
        self._waiting: set[asyncio.Future[Any]] = set()
        self._is_closed = threading.Event()
        self._is_down = False
        if not self.is_shared:  # a call must not wait for a server before it begins
            self.open()

    def open(self) -> None:
        """Raises `SetupError` if it cannot be used. One that is only down is logged."""
        try:
            self._transact(lambda _: None, is_write=False, deadline=0)
        except StoreError as error:
            if not self._is_down:
                raise SetupError(f"cannot open {error}") from None

    @classmethod
    def holding(cls, form: Format) -> Self:
        return cls(backend_for(form))

    @property
    def is_shared(self) -> bool:
        """Whether it holds all the tables, for any number of machines."""
        return isinstance(self.backend, Postgres)

    def now(self) -> float:
        """Unix time by the database's clock, on which all machines agree."""
        return time.time() + self.backend.clock_offset

    def write(
        self, work: Work[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        """Writes run in order, even if they are not awaited. They wait out any outage."""
        return self._start(lambda sql: work(sql, *args, **kwargs), math.inf, is_write=True)

    async def change(
        self, work: Work[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """A write that someone waits for. It raises `StoreError` after a few seconds."""
        running = self._start(lambda sql: work(sql, *args, **kwargs), _ASK_SECONDS, is_write=True)
        return await self._in_time(running)

    async def read(
        self, work: Work[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """A quick read that sees this process's earlier writes."""
        running = self._start(lambda sql: work(sql, *args, **kwargs), _ASK_SECONDS, is_write=False)
        return await self._in_time(running)

    async def report(
        self, work: Work[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """A read on a connection of its own, so that it delays no write and no other report."""
        deadline = time.monotonic() + _OPTIONAL_SECONDS
        running = self._readers.submit(
            self._transact,
            lambda sql: work(sql, *args, **kwargs),
            is_write=False,
            deadline=deadline,
        )
        return await self._in_time(asyncio.wrap_future(running), _REPORT_SECONDS)

    async def check(self, table: str) -> None:
        await self._in_time(self.report(value, f"SELECT 1 FROM {table} LIMIT 1"))

    async def scrub(self) -> None:
        """Empties SQLite's write-ahead log, so that it keeps no copy of deleted rows."""
        if not self.is_shared:
            await self.report(select, "PRAGMA wal_checkpoint(TRUNCATE)")

    async def aclose(self) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting, timeout=CLOSING_SECONDS)
        self._is_closed.set()
        for threads in (self._in_order, self._readers):
            threads.shutdown(wait=False, cancel_futures=True)
        self.backend.engine.dispose()

    def _start(
        self, work: Callable[[Connection], Result], seconds: float, *, is_write: bool
    ) -> asyncio.Future[Result]:
        if len(self._waiting) >= MOST_WAITING or self._is_closed.is_set():
            refused = asyncio.Future[Result]()
            refused.set_exception(StoreError(f"{self.backend.place} takes no more requests"))
            return refused
        deadline = time.monotonic() + seconds
        running = self._in_order.submit(self._transact, work, is_write=is_write, deadline=deadline)
        self._waiting.add(result := asyncio.wrap_future(running))
        result.add_done_callback(self._waiting.discard)
        return result

    async def _in_time(self, result: Awaitable[Result], seconds: float = _ASK_SECONDS) -> Result:
        try:
            return await within(result, seconds)
        except TimeoutError:
            raise StoreError(f"{self.backend.place} does not answer") from None

    def _transact(
        self, work: Callable[[Connection], Result], *, is_write: bool, deadline: float
    ) -> Result:
        backend, has_failed = self.backend, False
        while True:
            try:
                backend.open()
                with backend.engine.begin() as sql:
                    if is_write:
                        backend.begin_write(sql)
                    result = work(sql)
            except OSError as error:
                raise StoreError(
                    f"{backend.place}: {error} (NEVERMUTE_DATA_DIR moves it)"
                ) from None
            except DBAPIError as error:
                problem = StoreError(f"{backend.place}: {first_line(error.orig or error)}")
                if not backend.recover(error):
                    raise problem from None
                if has_failed:  # one try is always free, for a stale connection or a new file
                    self._note_outage(problem)
                    if time.monotonic() > deadline or self._is_closed.wait(_PAUSE_SECONDS):
                        raise problem from None
                has_failed = True
            else:
                self._note_outage(None)
                return result

    def _note_outage(self, problem: StoreError | None) -> None:
        if problem and not self._is_down:
            log.error("%s; calls go on, and their writes wait for it", problem)
        elif self._is_down and not problem:
            log.warning("%s answers again", self.backend.place)
        self._is_down = problem is not None


async def or_default(request: Awaitable[Result], default: Result) -> Result:
    """For what a visitor can do without, if the database is down or slow."""
    try:
        return await within(request, _OPTIONAL_SECONDS)
    except (TimeoutError, StoreError):
        return default
