"""The cache of models. A model's folder is either whole or absent."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from filelock import FileLock, Timeout

from agent.errors import SetupError
from agent.local.catalog import CATALOG, LocalModel
from agent.paths import cache_dir

logger = logging.getLogger(__name__)

_EXTRA_MODULES = ("faster_whisper", "gguf", "huggingface_hub", "jieba", "piper", "xllamacpp")


def installed() -> bool:
    """Whether the `local` extra is installed."""
    return all(find_spec(module) for module in _EXTRA_MODULES)


def folder_of(name: str) -> Path:
    return cache_dir() / "models" / _model(name).name


def is_cached(name: str) -> bool:
    return folder_of(name).is_dir()


def candidates(name: str) -> list[str]:
    """The models to try for `name`, best first. One that is cached wins, to spare the network."""
    substitute = _model(name).substitute
    if substitute is None or is_cached(name):
        return [name]
    return [substitute] if is_cached(substitute) else [name, substitute]


def download(name: str) -> None:
    """Put a model in the cache, unless it is there. Raises `SetupError` if it cannot be had."""
    if is_cached(name):
        return
    if not installed():
        raise SetupError(f"Cannot download {name}: install the extra, nevermute[local].")
    try:
        with _only_downloader(name):
            if not is_cached(name):
                _fetch(_model(name))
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
            substitute = _model(candidate).substitute
            reason = f"{error} {substitute or 'No other model'} is used in its place."
            logger.warning("%s", reason)
            if on_failure:
                on_failure(candidate, reason)
        else:
            return candidate
    return None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _model(name: str) -> LocalModel:
    if name not in CATALOG:
        raise SetupError(f"There is no local model {name!r}. Choose from: {', '.join(CATALOG)}.")
    return CATALOG[name]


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
    from agent.local import hub  # Needs the extra.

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
