"""Where nevermute keeps things on this machine."""

import os
from pathlib import Path

import platformdirs


def data_dir() -> Path:
    """What cannot be fetched again, such as conversations."""
    return _chosen("NEVERMUTE_DATA_DIR") or platformdirs.user_data_path("nevermute")


def cache_dir() -> Path:
    """Downloaded models and programs."""
    return _chosen("NEVERMUTE_CACHE_DIR") or platformdirs.user_cache_path("nevermute")


def _chosen(variable: str) -> Path | None:
    value = os.environ.get(variable, "").strip()
    return Path(value).expanduser().absolute() if value else None
