"""Lets a restarted child of `up` resume with the config it had, whatever became of the file."""

import logging
import pickle
from contextlib import suppress
from pathlib import Path

from .. import logs
from ..config import Config
from ..config.environment import setting
from ..errors import SetupError
from .local_host import Need
from .startup import checked_config

log = logging.getLogger(__name__)

KEEPSAKE = "NEVERMUTE_LAST_GOOD"  # a file in a private folder of `up`, one for each child


def starting_config(need: Need) -> Config:
    if (kept := _recall()) is None:
        keep(config := checked_config(need))
        return config
    try:
        config = checked_config(need)
    except SetupError as error:
        log.warning("resuming with the last good config: %s", error)
        return kept
    # A file that has changed is an edit like any other, for `edits` to take or refuse.
    return config if config.source == kept.source else kept


def keep(config: Config) -> None:
    if path := setting(KEEPSAKE):
        with suppress(OSError):  # on a full disk, the older one stays
            save(config, Path(path))


def save(config: Config, path: Path) -> None:
    """For another process of ours, which never sees half of it."""
    (draft := path.with_name(f"{path.name}.new")).write_bytes(pickle.dumps(config))
    draft.replace(path)


def hide_keys(config: Config) -> None:
    for endpoint in config.endpoints.values():
        logs.hide(endpoint.key)


def _recall() -> Config | None:
    if not (path := Path(setting(KEEPSAKE))).is_file():
        return None
    config: Config = pickle.loads(path.read_bytes())
    hide_keys(config)
    return config
