"""Prepares each face once, and tells the operator if it cannot be used."""

import functools
import logging
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from agent import extras
from agent.config import Project
from agent.errors import SetupError

from .glb import DownloadError, check_glb, fetch_glb

log = logging.getLogger(__name__)

_locks: defaultdict[Path | str, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True, slots=True)
class FaceFiles:
    """What the page loads. With none of them, it shows the portrait."""

    glb: Path | str | None = None
    """A URL only if this server could not fetch it."""
    picture: Path | None = None
    landmarks: Path | None = None
    problem: str | None = None
    """Why the file that the config names was refused. It is only for the operator."""


def face_files(project: Project) -> FaceFiles:
    """Blocks for a few seconds if the face is new, or its file has changed."""
    if not (source := project.face.photo or project.face.glb):
        return FaceFiles()
    with _locks[source]:
        return _prepare(project.id, source, bool(project.face.photo), _version(source))


def _version(source: Path | str) -> object:
    try:
        status = source.stat() if isinstance(source, Path) else None
    except OSError:
        return None
    return status and (status.st_ctime_ns, status.st_size)


@functools.cache
def _prepare(project_id: str, source: Path | str, is_photo: bool, _version: object) -> FaceFiles:
    name = source if isinstance(source, Path) else f"at {urlsplit(source).hostname}"
    try:
        if isinstance(source, str):
            return FaceFiles(glb=fetch_glb(source))
        if is_photo:
            if not extras.is_installed("photo"):
                raise SetupError(f"it {extras.needs('photo')}")
            from .photo import prepare_photo

            return FaceFiles(None, *prepare_photo(source))
        check_glb(source.read_bytes())
        return FaceFiles(glb=source)
    except DownloadError as error:
        log.warning(
            "project %s could not fetch its face %s (%s), so each visitor's browser will try",
            *(project_id, name, error),
        )
        return FaceFiles(glb=source)
    except (SetupError, OSError) as error:
        problem = f"its face {name} cannot be used: {getattr(error, 'strerror', error)}"
        log.warning("project %s shows a portrait, since %s", project_id, problem)
        return FaceFiles(problem=problem)
