"""Takes a port, then any clips that the recogniser should know beside the built-in ones."""

import sys
from pathlib import Path

from aiohttp import web

from ...stack.ports import listen
from ..script import CLIPS, audio_files, load
from .recogniser import Recogniser
from .server import StandIns

if __name__ == "__main__":
    port, *paths = sys.argv[1:]
    clips = [load(path) for path in audio_files([*map(Path, paths), CLIPS])]
    app = StandIns(Recogniser(clips).transcribe).app()
    web.run_app(app, sock=listen(int(port)), handler_cancellation=True, shutdown_timeout=0.1)
