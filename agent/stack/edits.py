"""Follows the config file. A broken edit is reported, and the last good config stays."""

import asyncio
import logging
from collections.abc import AsyncIterator

from ..config import Config, load_dotenv
from ..config.file import config_path, written
from ..errors import SetupError
from .last_good import keep
from .local_host import Need
from .startup import checked_config

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2


async def edits(first: Config, need: Need) -> AsyncIterator[Config]:
    known = seen = first.source
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        earlier, seen = seen, written()
        if seen == known or seen != earlier:  # an editor may be halfway through saving
            continue
        known = seen
        try:
            config = await asyncio.to_thread(_load, first, need)
        except SetupError as error:
            log.error("keeping the last good config: %s", error)
        else:
            keep(config)
            yield config
            log.info("reloaded %s, which applies to new calls", config_path())


def _load(first: Config, need: Need) -> Config:
    load_dotenv()  # a new provider comes with a new key
    config = checked_config(need)
    if not config.source.strip():  # or a slip would swap every project for the default one
        raise SetupError(f"{config_path()} is missing or empty")
    if config.hosts_local_models and (new := set(need.names(config)) - set(need.names(first))):
        log.warning("restart to load the local models %s", ", ".join(sorted(new)))
    return config
