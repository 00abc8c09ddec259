"""Takes a call's parts to where recordings are kept, without ever making the call wait."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, closing, suppress

import httpx

from model_layer.network import client_for
from model_layer.tasks import TaskSet, within

from ...config.environment import setting
from ...config.operator_token import WEB_URL
from ...errors import SetupError, first_line
from ..database import Database, StoreError
from ..remote import RemoteStore, cause_of, worker_token
from ..schema import LATEST_UPDATE_SECONDS
from ..store import LocalStore, Store
from .archive import Archive
from .files import CallFiles
from .parts import PACKET_SECONDS, Part
from .places import unsent_parts

log = logging.getLogger(__name__)

Send = Callable[[str, Part, bytes], Awaitable[bool]]
"""Takes a call's id and a part. False if no more is wanted. Raises `SetupError` if it fails."""

_MOST_WAITING = 250  # in memory: eight minutes, or 3 MB
_SENDING_SECONDS, _DISK_SECONDS, _PAUSE_SECONDS, _CLOSING_SECONDS = 2, 2, 1, 5


@asynccontextmanager
async def open_sender(database: Database | None) -> AsyncIterator[Send]:
    """A worker that knows a web server sends parts there, and so needs no key for a bucket."""
    if not (url := setting(WEB_URL)):
        assert database, "a store that is not the web server's has a database"
        with closing(Archive(database)) as archive:
            yield archive.add
        return

    async def send(call: str, part: Part, content: bytes) -> bool:
        try:
            answer = await http.post(part.name, params={"call": call}, content=content)
            return answer.raise_for_status().json() is True
        except (httpx.HTTPError, ValueError) as error:
            raise StoreError(cause_of(error)) from None

    async with client_for(f"{url.rstrip('/')}/api/store/recordings/", timeout=15) as http:
        http.headers["Authorization"] = f"Bearer {worker_token()}"
        yield send


async def calls_with_left_parts() -> list[str]:
    return await asyncio.to_thread(CallFiles.calls_with_loose_parts, unsent_parts())


async def send_left_parts(send: Send, retention: float) -> None:
    """Raises `SetupError` if any must go on waiting. None waits longer than records are kept.

    The calls go side by side, so that one which cannot be sent keeps no erased one on the disk.
    """
    oldest = time.time() - min(retention or math.inf, LATEST_UPDATE_SECONDS)
    sending = (_send_from_disk(send, call, oldest) for call in await calls_with_left_parts())
    for problem in await asyncio.gather(*sending, return_exceptions=True):
        if problem:
            raise problem


async def _send_from_disk(send: Send, call: str, oldest: float) -> None:
    files = CallFiles(unsent_parts(), call)
    while found := await asyncio.to_thread(files.first_loose):
        if found[0].end * PACKET_SECONDS < oldest or await send(call, *found):
            await asyncio.to_thread(files.delete_loose, found[0])
        else:
            await asyncio.to_thread(files.delete)


@asynccontextmanager
async def open_outbox(store: Store, call: str) -> AsyncIterator["Outbox | None"]:
    """None if the store could not be opened, since nothing could then erase the recording."""
    if not isinstance(store, LocalStore | RemoteStore):
        yield None
        return
    database = store.records.database if isinstance(store, LocalStore) else None
    async with open_sender(database) as send, aclosing(Outbox(call, send)) as outbox:
        yield outbox


class Outbox:
    """A part that cannot be sent at once goes to this machine's disk, for the clean-up to send.

    If the disk fails too, the oldest parts wait in memory, and later ones are dropped.
    """

    def __init__(self, call: str, send: Send) -> None:
        self._is_refused = False
        """Whether the call has been erased."""
        self._call, self._send = call, send
        self._waiting = deque[tuple[Part, bytes]]()
        self._has_parts, self._is_empty = asyncio.Event(), asyncio.Event()
        self._tasks, self._is_failing = TaskSet(), False
        self._writing: asyncio.Future[None] | None = None

    def add(self, part: Part, content: bytes) -> None:
        if len(self._waiting) < _MOST_WAITING and not self._is_refused:
            self._waiting.append((part, content))
            if len(self._waiting) == _MOST_WAITING and self._is_failing:
                log.error("too many parts of the recording are waiting, so later ones are lost")
            self._is_empty.clear()
            self._has_parts.set()

    def start(self) -> None:
        """Until then, parts are only held. They are dropped if it is never called."""
        self._tasks.start(self._run())

    async def aclose(self) -> None:
        if len(self._tasks) and self._waiting:
            with suppress(TimeoutError):
                await within(self._is_empty.wait(), _CLOSING_SECONDS)
            if self._waiting:
                log.error("%d parts of the recording are lost", len(self._waiting))
        await self._tasks.aclose()

    async def _run(self) -> None:
        while not self._is_refused:
            await self._has_parts.wait()
            if not (await self._send_first() or await self._put_on_disk()):
                await asyncio.sleep(_PAUSE_SECONDS)
            if not self._waiting:
                self._has_parts.clear()
                self._is_empty.set()

    async def _send_first(self) -> bool:
        try:
            is_wanted = await within(self._send(self._call, *self._waiting[0]), _SENDING_SECONDS)
        except (SetupError, TimeoutError) as error:
            if not self._is_failing:
                log.error("parts of the recording must wait: %s", first_line(error))
            self._is_failing = True
            return False
        self._is_failing, self._is_refused = False, not is_wanted
        self._waiting.popleft()
        if self._is_refused:
            self._waiting.clear()
        return True

    async def _put_on_disk(self) -> bool:
        """Only one write runs at a time, so a disk that hangs takes only one thread."""

        def write() -> None:
            for each in parts:
                CallFiles(unsent_parts(), self._call).add(*each)

        if self._writing and not self._writing.done():
            return False
        parts = list(self._waiting)
        self._writing = asyncio.get_running_loop().run_in_executor(None, write)
        try:
            await within(asyncio.shield(self._writing), _DISK_SECONDS)
        except OSError:
            return False
        for _ in parts:
            self._waiting.popleft()
        return True
