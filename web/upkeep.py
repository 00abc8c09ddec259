"""What the web server does between requests."""

import asyncio
import logging
import sqlite3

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
            await (chat := TypedChat(config, context.store)).wake()
            retiring.create_task(_retire(context.chat))
            context.chat = chat


async def tidy(context: Context) -> None:
    while True:
        try:
            await context.metrics.catch_up()
            await context.store.conversations.expire()
            if retention := context.config.retention:
                await context.store.records.expire(retention)
        except sqlite3.Error as error:
            log.error("could not remove old records: %s", error)
        await asyncio.sleep(min(_TIDY_SECONDS, max(1, context.config.retention or _TIDY_SECONDS)))


async def _retire(chat: TypedChat) -> None:
    try:
        await asyncio.sleep(_RETIRING_SECONDS)
    finally:
        await chat.aclose()
