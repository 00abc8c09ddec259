"""Importing this module does a call's slow start-up work once, in the fork server.

All calls then share that memory. Nothing here may start a thread or open a connection.
"""

import importlib
from contextlib import suppress

from model_layer.network import client_for
from model_layer.registry import installed

from ..config import setting
from ..config.file import read_file
from ..config.operator_token import WEB_URL
from ..config.recordings import BucketSettings, chosen_place
from ..errors import SetupError
from ..listening.end_of_turn import EndOfTurnModel
from ..paths import config_path
from ..text.languages import asked_for, detect
from ..text.script import simplified
from . import job, livekit_compat, worker  # noqa: F401

_IMPORTED_ON_FIRST_USE = (
    "anyio._backends._asyncio",
    "numpy.fft",
    "numpy.ma",
    "openai.pagination",
    "openai.resources.audio.audio",
    "openai.resources.chat",
)

for _name in _IMPORTED_ON_FIRST_USE:
    importlib.import_module(_name)
if setting("REDIS_URL"):
    importlib.import_module("agent.cluster.redis_backend")
client_for("http://localhost")
installed()
simplified("")
asked_for("", detect("What time is it?") or "en")
asked_for("", "zh")
EndOfTurnModel.load()
livekit_compat.restore_environment()
with suppress(SetupError, ImportError):
    if read_file(config_path()).records.audio:
        importlib.import_module("agent.call.recording")
        if isinstance(chosen_place(), BucketSettings) and not setting(WEB_URL):
            importlib.import_module("agent.storage.recordings.bucket")
livekit_compat.turn_off_unused_work(keeps_watchdog="debug" in setting("NEVERMUTE_LOG").lower())
