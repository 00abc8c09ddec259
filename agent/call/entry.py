"""What the worker needs to start calls, without the second of imports that a call needs."""

import importlib
import multiprocessing.forkserver
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..config import Config

if TYPE_CHECKING:
    from livekit.agents import JobContext, JobProcess

PRELOAD = "agent.call.preload"


def start_fork_server() -> None:
    """As LiveKit would, but beside the worker's own imports instead of after them."""
    if sys.platform == "linux":
        theirs = ["livekit.agents.ipc._preload", "livekit.agents.ipc._preload_freeze"]
        multiprocessing.forkserver.set_forkserver_preload([PRELOAD, *theirs])
        multiprocessing.forkserver.ensure_running()


def prepare(process: "JobProcess") -> None:
    importlib.import_module(PRELOAD).job.prepare(process)


async def hold_call(current_config: Callable[[], Config], context: "JobContext") -> None:
    from . import job

    await job.hold_call(current_config, context)
