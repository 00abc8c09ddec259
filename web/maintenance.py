"""The web server's background jobs: reloading the config, and deleting old data."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from agent.conversation import TypedChat
from agent.launcher import Scope, config_changes
from agent.storage import StoreError

from .context import Context
from .webhooks import Webhooks

log = logging.getLogger(__name__)

_CLEAN_UP_SECONDS = 60
_CLOSING_DELAY_SECONDS = 300  # turns that began under the old config finish under it


async def follow_config(context: Context, webhooks: Webhooks) -> None:
    async with asyncio.TaskGroup() as closing:
        async for config in config_changes(context.config, Scope(speech=False, webhooks=True)):
            with _logged("apply the edited config"):
                await (chat := TypedChat(config, context.store)).start()
                closing.create_task(_close_later(context.chat))
                context.chat = chat
                await webhooks.subscribe()


async def delete_old_data(context: Context) -> None:
    while True:
        with _logged("count the latest turns"):
            await context.metrics.catch_up()
        with _logged("end idle typed conversations"):
            await context.store.records.end_idle_typed_calls()
        with _logged("remove old conversations"):
            await context.store.conversations.expire()
        with _logged("remove old records"):
            await context.store.records.expire(context.config.retention)
        await asyncio.sleep(
            min(_CLEAN_UP_SECONDS, max(1, context.config.retention or _CLEAN_UP_SECONDS))
        )


async def _close_later(chat: TypedChat) -> None:
    try:
        await asyncio.sleep(_CLOSING_DELAY_SECONDS)
    finally:
        with _logged("close what the old config opened"):
            await chat.aclose()


@contextmanager
def _logged(job: str) -> Iterator[None]:
    """Log an error and continue. Nothing awaits these tasks, so it would end one silently."""
    try:
        yield
    except Exception as error:
        log.error("could not %s: %r", job, error, exc_info=not isinstance(error, StoreError))
