"""Builds and serves a page that holds only the face, under the real page's security policy."""

import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.audio import CLIPS

ESBUILD = Path(__file__).parents[2] / "web" / "frontend" / "node_modules" / ".bin" / "esbuild"
POLICY = (
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; "
    "img-src 'self' data: blob:; connect-src 'self' blob: data:"
)
PAGE = """<!doctype html>
<link rel="icon" href="data:,"><link rel="stylesheet" href="page.css">
<div id="stage"></div>
<script type="module" src="face_harness.js"></script>"""
STYLE = """#stage { position: relative; width: min(100vw, 100vh); aspect-ratio: 1 }
#stage > * { display: block; width: 100%; height: 100% } body { margin: 0 }"""


class _Handler(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Content-Security-Policy", POLICY)
        super().end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def face_site(folder):
    """Yields the address of the page. Whatever else is put in the folder is served too."""
    source = Path(__file__).with_suffix(".ts")
    options = ["--bundle", "--splitting", "--format=esm", "--target=es2022", "--log-level=warning"]
    subprocess.run([ESBUILD, source, *options, f"--outdir={folder}"], check=True)
    (folder / "index.html").write_text(PAGE)
    (folder / "page.css").write_text(STYLE)
    shutil.copytree(CLIPS, folder / "audio")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def launch(playwright):
    flags = [
        "--autoplay-policy=no-user-gesture-required",
        "--disable-features=WebRtcHideLocalIpsWithMdns",
        "--enable-unsafe-swiftshader",  # WebGL with no GPU
    ]
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=flags, chromium_sandbox=os.geteuid() != 0
    )
