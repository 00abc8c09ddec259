"""What the web server does between requests."""

import asyncio
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from agent.stack.edits import edits
from agent.stack.local_host import Need
from agent.typed_chat import TypedChat

from .context import Context

log = logging.getLogger(__name__)

_TIDY_SECONDS = 60
_RETIRING_SECONDS = 300  # turns that began under the old config finish under it


async def follow_edits(context: Context) -> None:
    async with asyncio.TaskGroup() as retiring:
        async for config in edits(context.config, Need(speech=False)):
            with _logged("apply the edited config"):
                await (chat := TypedChat(config, context.store)).wake()
                retiring.create_task(_retire(context.chat))
                context.chat = chat


async def tidy(context: Context) -> None:
    while True:
        with _logged("count the latest turns"):
            await context.metrics.catch_up()
        with _logged("remove old conversations"):
            await context.store.conversations.expire()
        with _logged("remove old records"):
            if retention := context.config.retention:
                await context.store.records.expire(retention)
        await asyncio.sleep(min(_TIDY_SECONDS, max(1, context.config.retention or _TIDY_SECONDS)))


async def _retire(chat: TypedChat) -> None:
    try:
        await asyncio.sleep(_RETIRING_SECONDS)
    finally:
        with _logged("close what the old config opened"):
            await chat.aclose()


@contextmanager
def _logged(chore: str) -> Iterator[None]:
    """Nobody awaits these tasks, so an error would otherwise end one for good, in silence."""
    try:
        yield
    except Exception as error:
        log.error("could not %s: %r", chore, error, exc_info=not isinstance(error, sqlite3.Error))
