"""Getting the LiveKit server, from a stand-in for its makers' releases."""

import functools
import hashlib
import io
import os
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent.errors import SetupError
from agent.launcher import livekit_binary

PROGRAM = b"#!/bin/sh\necho a stand-in\n"


@pytest.fixture
def archive(tmp_path, monkeypatch):
    path = tmp_path / f"v{livekit_binary.VERSION}" / "livekit_1.13.5_linux_amd64.tar.gz"
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as contents:
        member = tarfile.TarInfo("livekit-server")
        member.size = len(PROGRAM)
        contents.addfile(member, io.BytesIO(PROGRAM))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    path.with_name("checksums.txt").write_text(f"{'0' * 64}  other.zip\n{digest}  {path.name}\n")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv(livekit_binary.MIRROR, f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("NEVERMUTE_CACHE_DIR", "cache")
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr("sys.platform", "linux")
        monkeypatch.setattr("platform.machine", lambda: "x86_64")
        yield path
        server.shutdown()


def test_the_archive_is_fetched_once(archive):
    program = livekit_binary.obtain()
    archive.unlink()
    assert program.read_bytes() == PROGRAM
    assert os.access(program, os.X_OK)
    assert livekit_binary.obtain() == program


def test_an_altered_archive_is_refused_and_each_mirror_is_named(archive, tmp_path):
    archive.write_bytes(archive.read_bytes() + b"\0")
    (tmp_path / "go").write_text("#!/bin/sh\necho 'dial tcp: i/o timeout'; exit 1\n")
    (tmp_path / "go").chmod(0o755)
    with pytest.raises(SetupError, match=r"timeout \(GOPROXY.*checksum.*NEVERMUTE_LIVEKIT_MIRROR"):
        livekit_binary.obtain()
    assert livekit_binary.find() is None


def test_macos_is_sent_to_homebrew(archive, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(SetupError, match="brew install livekit"):
        livekit_binary.obtain()
