"""Finds the LiveKit server's program, or builds or downloads the pinned version once."""

import hashlib
import logging
import platform
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import httpx
from rich.console import Console
from rich.progress import Progress

from model_layer.network import proxy_for, tls_context

from ..config.environment import setting
from ..errors import SetupError
from ..paths import cache_dir
from .processes import Child

log = logging.getLogger(__name__)

VERSION = "1.13.5"  # `go install` cannot build a tag whose go.mod has a `replace` line
MIRROR = "NEVERMUTE_LIVEKIT_MIRROR"

_PROGRAM = "livekit-server"
_RELEASES = "https://github.com/livekit/livekit/releases/download"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_BUILD_SECONDS = 900
_STALL_SECONDS = 30


def find() -> Path | None:
    found = shutil.which(_PROGRAM) or shutil.which(_cached())
    return Path(found) if found else None


def obtain() -> Path:
    if found := find():
        return found
    problems = []
    for way in (_build, _download) if shutil.which("go") else (_download,):
        try:
            _cached().parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=_cached().parent) as staging:
                return way(Path(staging)).replace(_cached())
        except (SetupError, OSError) as problem:
            problems.append(str(problem))
    raise SetupError(
        f"no LiveKit server could be had: {'; '.join(problems)}. "
        f"Put {_PROGRAM} on PATH, or set LIVEKIT_URL to a server of your own."
    )


def _cached() -> Path:
    return cache_dir() / "bin" / f"{_PROGRAM}-{VERSION}"


def _build(staging: Path) -> Path:
    log.info("building LiveKit server %s with Go; this takes a few minutes, once", VERSION)
    command = ["go", "install", f"github.com/livekit/livekit-server/cmd/server@v{VERSION}"]
    try:
        with (
            Console(stderr=True).status("go install"),
            Child(
                "go install", command, env={"GOBIN": str(staging)}, log_file=staging / "log"
            ) as go,
        ):
            go.wait_for_success(_BUILD_SECONDS)
    except SetupError as error:
        raise SetupError(f"{error} (GOPROXY chooses a mirror)") from None
    return staging / "server"


def _download(staging: Path) -> Path:
    if sys.platform == "darwin":
        raise SetupError("on macOS, run `brew install livekit`")
    if (architecture := _ARCHITECTURES.get(platform.machine())) is None:
        raise SetupError(f"there is no release archive for {platform.machine()}; install Go")
    release = f"{(setting(MIRROR) or _RELEASES).rstrip('/')}/v{VERSION}"
    archive = staging / f"livekit_{VERSION}_linux_{architecture}.tar.gz"
    log.info("downloading %s", archive.name)
    try:
        _fetch(f"{release}/checksums.txt", staging / "checksums.txt")
        _fetch(f"{release}/{archive.name}", archive)
        _verify(archive, (staging / "checksums.txt").read_text())
        with tarfile.open(archive) as contents, (staging / _PROGRAM).open("wb") as program:
            if (member := contents.extractfile(_PROGRAM)) is None:
                raise ValueError(f"it holds no {_PROGRAM}")
            shutil.copyfileobj(member, program)
    except (httpx.HTTPError, httpx.InvalidURL, tarfile.TarError, KeyError, ValueError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise SetupError(f"{archive.name}: {cause} ({MIRROR} chooses a mirror)") from None
    (staging / _PROGRAM).chmod(0o755)
    return staging / _PROGRAM


def _fetch(url: str, target: Path) -> None:
    transport = httpx.HTTPTransport(verify=tls_context(), proxy=proxy_for(url))
    with (
        httpx.Client(transport=transport, timeout=_STALL_SECONDS, follow_redirects=True) as http,
        http.stream("GET", url) as response,
        Progress(console=Console(stderr=True), transient=True) as progress,
        target.open("wb") as file,
    ):
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0)) or None
        bar = progress.add_task(target.name, total=size)
        for chunk in response.iter_bytes():
            progress.advance(bar, file.write(chunk))


def _verify(archive: Path, checksums: str) -> None:
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if [digest, archive.name] not in map(str.split, checksums.splitlines()):
        raise ValueError("its checksum does not match checksums.txt")
