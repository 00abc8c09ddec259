"""Downloads models into the cache. A model's folder is either complete or absent."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from filelock import FileLock, Timeout

from ..config.local_models import (
    LocalModel,
    candidates,
    folder_of,
    installed,
    is_cached,
    local_model,
)
from ..errors import SetupError, first_line

logger = logging.getLogger(__name__)


def download(name: str) -> None:
    """Put a model in the cache, unless it is there. Raises `SetupError` if it cannot be had."""
    if is_cached(name):
        return
    if not installed():
        raise SetupError(f"Cannot download {name}: install the extra, nevermute[local].")
    try:
        with _only_downloader(name):
            if not is_cached(name):
                _fetch(local_model(name))
    except Exception as error:  # The network, the disk and each converter have their own kinds.
        raise SetupError(f"Cannot download {name}: {first_line(error).rstrip('.')}.") from error


def obtain(name: str, on_failure: Callable[[str, str], None] | None = None) -> str | None:
    """Cache `name` or else its substitute, and return which; None if neither can be had.

    `on_failure` is given the name of each model that cannot be had, and the reason.
    """
    for candidate in candidates(name):
        try:
            download(candidate)
        except SetupError as error:
            substitute = local_model(candidate).substitute
            reason = f"{error} {substitute or 'No other model'} is used in its place."
            logger.warning("%s", reason)
            if on_failure:
                on_failure(candidate, reason)
        else:
            return candidate
    return None


@contextmanager
def _only_downloader(name: str) -> Iterator[None]:
    lock = FileLock(folder_of(name).with_name(f".{name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another process that is downloading %s", name)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _fetch(model: LocalModel) -> None:
    from . import hub  # Needs the extra.

    # A fixed name, so that each attempt clears away what a killed one left.
    staging = folder_of(model.name).with_name(f".{model.name}.partial")
    raw, ready = staging / "raw", staging / "ready"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        ready.mkdir(parents=True)
        logger.info("Downloading %s (%d MB)", model.name, model.download_mb)
        hub.fetch(model.repo, model.files, raw)
        resolve_name(model.prepare)(model, raw, ready)
        ready.rename(folder_of(model.name))
    finally:
        shutil.rmtree(staging, ignore_errors=True)
