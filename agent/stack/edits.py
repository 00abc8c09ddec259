"""Follows the config file. A broken edit is reported, and the last good config stays."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress

from ..config import Config, load_dotenv
from ..config.environment import DOTENV
from ..config.file import config_path, is_blank, written
from ..errors import SetupError
from .last_good import keep
from .local_host import Need
from .startup import checked_config

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2


async def edits(first: Config, need: Need) -> AsyncIterator[Config]:
    known = seen = first.source, _dotenv()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        earlier, seen = seen, (written(), _dotenv())
        if seen == known or seen != earlier:  # an editor may be halfway through saving
            continue
        known = seen
        if not (first.source or seen[0] or config_path().exists()):  # only `.env` has changed
            continue
        try:
            config = await asyncio.to_thread(_load, first, need)
        except SetupError as error:
            log.error("keeping the last good config: %s", error)
        except Exception:
            log.exception("keeping the last good config, since loading the new one failed")
        else:
            keep(config)
            yield config
            log.info("reloaded %s, which applies to new calls", config_path())


def _dotenv() -> bytes:
    """A missing key is put right there, with no further edit to the config file."""
    with suppress(OSError):
        return DOTENV.read_bytes() if DOTENV.is_file() else b""
    return b""


def _load(first: Config, need: Need) -> Config:
    load_dotenv()  # a new provider comes with a new key
    if is_blank(config_path()):  # or a slip would swap every project for the default one
        raise SetupError(f"{config_path()} is missing or empty")
    config = checked_config(need)
    if config.hosts_local_models and (new := set(need.names(config)) - set(need.names(first))):
        log.warning("restart to load the local models %s", ", ".join(sorted(new)))
    return config
