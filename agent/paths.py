"""Where nevermute keeps things on this machine."""

import os
from pathlib import Path

import platformdirs


def data_dir() -> Path:
    """The folder for data that cannot be downloaded again, such as conversations."""
    return _path_setting("NEVERMUTE_DATA_DIR") or platformdirs.user_data_path("nevermute")


def cache_dir() -> Path:
    """The folder for downloaded models and programs."""
    return _path_setting("NEVERMUTE_CACHE_DIR") or platformdirs.user_cache_path("nevermute")


def _path_setting(variable: str) -> Path | None:
    value = os.environ.get(variable, "").strip()
    return Path(value).expanduser().absolute() if value else None
