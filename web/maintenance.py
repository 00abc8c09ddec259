"""The web server's background jobs: reloading the config, and deleting old data."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent.config import Config
from agent.conversation import TypedChat
from agent.launcher import Scope, clean_up, config_changes
from agent.storage.database import StoreError

from .context import Context
from .faces import face_files
from .webhooks import Webhooks

log = logging.getLogger(__name__)

_CLOSING_DELAY_SECONDS = 300  # turns that began under the old config finish under it


async def follow_config(context: Context, webhooks: Webhooks) -> None:
    async with asyncio.TaskGroup() as closing:
        scope = Scope(speech=False, webhooks=True, exposed=context.access.is_exposed)
        async for config in config_changes(context.config, scope):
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
        faces = None
        with _logged("prepare the faces"):
            faces = await asyncio.to_thread(_faces_in_use, context.config)
        with _logged("delete old data"):
            await clean_up.delete_old_data(context.config, context.store, faces)
        with _logged("tend the recordings"):
            await clean_up.tend_recordings(context.config, context.recordings)
        await asyncio.sleep(clean_up.pause_seconds(context.config))


def _faces_in_use(config: Config) -> set[Path]:
    faces = map(face_files, config.projects.values())
    files = (file for face in faces for file in (face.glb, face.picture, face.landmarks))
    return {file for file in files if isinstance(file, Path)}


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
