"""Every use of livekit-agents' private API. tests/agent/call/test_livekit_compat.py checks each.

Imports are inside the functions, because `start_fork_server` must run before the slow ones.
"""

import ctypes
import multiprocessing.forkserver
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from livekit.agents import AgentServer
    from livekit.agents.job import RunningJobInfo

    from ..listening.voice_activity import Likelihood

FORK_SERVER_MODULES = ("livekit.agents.ipc._preload", "livekit.agents.ipc._preload_freeze")
LOCAL_INFERENCE = "LIVEKIT_AGENTS_PRELOAD_LOCAL_INFERENCE"
LOOP_WATCHDOG = "LIVEKIT_AGENTS_LOOP_BLOCK_WARN_MS"
RUNTIME_THREADS = "TOKIO_WORKER_THREADS"

_SAFE_PATH, _SET_BY_US = "PYTHONSAFEPATH", "nevermute"


def start_fork_server(preload: str) -> None:
    """Starts the fork server as LiveKit would, but early, so it loads while the worker does."""
    if sys.platform == "linux":
        # Python starts it with the working directory first on its path, where the user's
        # `agent.py` would hide ours.
        os.environ[_SAFE_PATH] = os.environ.get(_SAFE_PATH) or _SET_BY_US
        multiprocessing.forkserver.set_forkserver_preload([preload, *FORK_SERVER_MODULES])
        multiprocessing.forkserver.ensure_running()


def restore_environment() -> None:
    """Run in the fork server, so that a script which a tool starts still finds its own modules."""
    if os.environ.get(_SAFE_PATH) == _SET_BY_US:
        del os.environ[_SAFE_PATH]


def turn_off_unused_work(*, keeps_watchdog: bool) -> None:
    # We use neither LiveKit's voice detector nor its turn model, which would take 240 MB.
    os.environ.setdefault(LOCAL_INFERENCE, "0")
    if not keeps_watchdog:  # it wakes 100 times a second
        os.environ.setdefault(LOOP_WATCHDOG, "0")


def start_native_runtime() -> None:
    """Starts LiveKit's Rust runtime in a job process, in the form that costs one call least."""
    from livekit.rtc._ffi_client import FfiClient

    known_threads = {threading.get_ident()}

    def keep_thread_state(_event: object) -> bool:
        """Otherwise Python maps and frees memory for a native thread at each of its events."""
        if threading.get_ident() not in known_threads:
            known_threads.add(threading.get_ident())
            # Never released, so the state stays. ctypes still gives up the GIL after each event.
            ctypes.pythonapi.PyGILState_Ensure()
        return False

    with _light_native_threads():
        FfiClient.instance.queue.subscribe(filter_fn=keep_thread_state)


@contextmanager
def _light_native_threads() -> Iterator[None]:
    """Only a runtime that starts in the block is affected, and not the programs that tools start.

    Every 10 ms of audio passes through several threads, and most of its cost is in waking them.
    """
    with ExitStack() as undo:
        if RUNTIME_THREADS not in os.environ:
            os.environ[RUNTIME_THREADS] = "1"
            undo.callback(os.environ.pop, RUNTIME_THREADS)
        with suppress(OSError):  # a sandbox may refuse it
            if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
                # A batch thread does not interrupt the thread that has woken it.
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                undo.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def on_job_died(server: "AgentServer", callback: Callable[["RunningJobInfo"], object]) -> None:
    """Calls back when a job's process has been killed, or has exited with an error."""
    from livekit.agents.ipc.job_executor import JobExecutor, JobStatus

    def on_closed(process: JobExecutor) -> None:
        if process.running_job and process.status is JobStatus.FAILED:
            callback(process.running_job)

    server.on("worker_started", lambda: server._proc_pool.on("process_closed", on_closed))


def load_silero() -> "Likelihood":
    """The Silero model that LiveKit comes with, for 16 kHz, without its stream and thresholds."""
    from livekit.local_inference import VAD

    model = VAD()
    return lambda samples: model.predict((samples * 2**15).astype("i2"))
