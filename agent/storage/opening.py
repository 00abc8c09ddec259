"""Opens the store that a worker's environment names."""

import asyncio
import importlib
import logging
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any

from ..config.environment import setting
from ..config.operator_token import WEB_URL
from ..errors import SetupError
from .backends import DATABASE_URL
from .remote import RemoteStore
from .requests import Write
from .store import BrokenStore, LocalStore, Store
from .waiting_writes import keep_delivering

log = logging.getLogger(__name__)


def load_driver() -> None:
    """PostgreSQL's is slow to import, so load it before a call waits for the store."""
    if setting(DATABASE_URL):
        with suppress(ImportError):  # opening the store says what to install
            importlib.import_module("psycopg")


async def open_store(*, keeps_transcripts: bool) -> Store:
    """A call's store. The call goes on even if it cannot be opened, as on a full disk."""
    try:
        store = await asyncio.to_thread(_open)
    except SetupError as error:
        log.error("going on without storing: %s", error)
        return BrokenStore()
    store.keeps_transcripts = lambda: keeps_transcripts
    return store


async def deliver_left_writes() -> None:
    """Runs for as long as a worker does. It opens the store only once there is a write for it."""
    store: Store | None = None
    opening = asyncio.Lock()

    async def send(write: Write[Any]) -> None:
        nonlocal store
        async with opening:
            store = store or await own.enter_async_context(aclosing(await asyncio.to_thread(_open)))
        await store.send(write)

    async with AsyncExitStack() as own:
        await keep_delivering(send)


def _open() -> Store:
    if (url := setting(WEB_URL)) and not setting(DATABASE_URL):
        return RemoteStore(url)
    return LocalStore()
