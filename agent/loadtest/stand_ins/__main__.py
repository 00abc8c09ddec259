"""Serves the stand-ins. Arguments: a port, then any extra clips for the recogniser."""

import sys
from pathlib import Path

from aiohttp import web

from ...launcher.ports import listen
from ..questions import CLIPS, audio_files, load
from .recogniser import ClipRecogniser
from .server import StandIns

if __name__ == "__main__":
    port, *paths = sys.argv[1:]
    clips = [load(path) for path in audio_files([*map(Path, paths), CLIPS])]
    app = StandIns(ClipRecogniser(clips).transcribe).app()
    web.run_app(app, sock=listen(int(port)), handler_cancellation=True, shutdown_timeout=0.1)
