"""One test for each use of LiveKit's private API. If one fails after an upgrade, fix that use."""

import inspect
import os
from types import SimpleNamespace

import numpy as np
from livekit.agents import AgentServer
from livekit.agents.ipc import _preload
from livekit.agents.ipc.job_executor import JobStatus
from livekit.agents.telemetry import loop_monitor
from livekit.agents.utils import EventEmitter

from agent.call import livekit_compat
from agent.listening.voice_activity import WINDOW_SAMPLES


def test_livekit_preloads_the_same_modules_in_its_fork_server():
    source = inspect.getsource(AgentServer.run)
    assert [name for name in livekit_compat.FORK_SERVER_MODULES if f'"{name}"' not in source] == []


def test_livekit_reads_the_variables_that_turn_off_its_models_and_its_watchdog():
    assert livekit_compat.LOCAL_INFERENCE == _preload.ENV_PRELOAD_LOCAL_INFERENCE
    assert livekit_compat.LOOP_WATCHDOG == loop_monitor.ENV_WARN_THRESHOLD_MS
    livekit_compat.turn_off_unused_work(keeps_watchdog=True)
    assert livekit_compat.LOOP_WATCHDOG not in os.environ


def test_only_a_job_whose_process_failed_is_said_to_have_died():
    source = inspect.getsource(AgentServer.run)
    pool = source.index('self._proc_pool.on("process_closed"')
    assert pool < source.index('self.emit("worker_started")')

    server, died = EventEmitter(), []
    livekit_compat.on_job_died(server, died.append)
    server._proc_pool = EventEmitter()
    server.emit("worker_started")
    for job, status in (("ended", JobStatus.SUCCESS), ("killed", JobStatus.FAILED), (None, None)):
        server._proc_pool.emit("process_closed", SimpleNamespace(running_job=job, status=status))
    assert died == ["killed"]


def test_silero_scores_one_window():
    silero = livekit_compat.load_silero()
    assert 0 <= silero(np.zeros(WINDOW_SAMPLES, np.float32)) < 0.1
