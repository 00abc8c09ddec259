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
    """Download a model into the cache, unless it is there. Raises `SetupError` on failure."""
    if is_cached(name):
        return
    if not installed():
        raise SetupError(f"Cannot download {name}: install the extra, nevermute[local].")
    try:
        with _download_lock(name):
            if not is_cached(name):
                _fetch(local_model(name))
    except Exception as error:  # The network, the disk and each converter raise different types.
        raise SetupError(f"Cannot download {name}: {first_line(error).rstrip('.')}.") from error


def obtain(name: str, on_failure: Callable[[str, str], None] | None = None) -> str | None:
    """Download `name`, or else its substitute. Return the name that is cached, or None.

    `on_failure` is called with the name of each model that fails to download, and the reason.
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
def _download_lock(name: str) -> Iterator[None]:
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
    from . import hub  # Needs nevermute[local].

    # The name is fixed, so that each attempt deletes the files left by a killed attempt.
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
