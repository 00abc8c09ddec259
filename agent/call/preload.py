"""Imported for its effect: does once, in the fork server, what every call would stall for.

Calls then share these pages too. Nothing here may start a thread or open a connection.
"""

import importlib
import os

from livekit.agents.voice.transcription import _speaking_rate

from model_layer.network import client_for
from model_layer.registry import installed

from ..config.environment import setting
from ..listening.end_of_turn import EndOfTurnModel
from ..text.script import simplified
from . import job  # noqa: F401

_IMPORTED_ON_FIRST_USE = (
    "agent.worker",
    "anyio._backends._asyncio",
    "livekit.agents.llm.async_toolset",
    "numpy.fft",
    "numpy.ma",
    "openai.pagination",
    "openai.resources.audio",
    "openai.resources.chat",
)

for _name in _IMPORTED_ON_FIRST_USE:
    importlib.import_module(_name)
if setting("REDIS_URL"):
    importlib.import_module("agent.fleet.redis_store")
client_for("http://localhost")
installed()
simplified("")
EndOfTurnModel.load()
# We use neither LiveKit's voice detector nor its turn model, which would take 240 MB.
os.environ.setdefault("LIVEKIT_AGENTS_PRELOAD_LOCAL_INFERENCE", "0")

# LiveKit has no switch for its spectral guess at the pace of captions. It takes a third of a
# call's Python time, at the worst moment, and goes unused since our voice times each clause.
_speaking_rate.SpeakingRateStream.push_frame = lambda *_: None  # type: ignore[method-assign]
if "debug" not in setting("NEVERMUTE_LOG").lower():  # its watchdog wakes 100 times a second
    os.environ.setdefault("LIVEKIT_AGENTS_LOOP_BLOCK_WARN_MS", "0")
