"""One test for each use of LiveKit's private API. If one fails after an upgrade, fix that use."""

import inspect
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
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


NATIVE_THREADS = """
import asyncio, json, os, pathlib, threading
from livekit import rtc
from livekit.rtc._ffi_client import FfiClient
from agent.call.livekit_compat import RUNTIME_THREADS, start_native_runtime

async def main():
    start_native_runtime()
    state, counts = threading.local(), []

    def count(_event):
        state.count = getattr(state, "count", 0) + 1
        counts.append(state.count)

    FfiClient.instance.queue.subscribe(filter_fn=count)
    source = rtc.AudioSource(16000, 1)
    for _ in range(3):
        await source.capture_frame(rtc.AudioFrame.create(16000, 1, 160))
    names, runtime = [*pathlib.Path("/proc/self/task").glob("*/comm")], []
    while not runtime:  # a thread names itself once it runs
        await asyncio.sleep(0.05)
        runtime = [int(x.parent.name) for x in names if x.read_text().startswith("tokio")]
    policies = [*map(os.sched_getscheduler, [0, *runtime])]
    print(json.dumps([counts, policies, os.environ.get(RUNTIME_THREADS)]))

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_native_runtime_has_one_batch_thread_and_a_tool_inherits_neither_setting():
    command = [sys.executable, "-c", NATIVE_THREADS]
    output = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
    assert json.loads(output) == [[1, 2, 3], [os.SCHED_OTHER, os.SCHED_BATCH], None]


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
