"""One test for each use of LiveKit's private API. If one fails after an upgrade, fix that use."""

import importlib.util
import inspect
import os
import sys

import numpy as np
from livekit.agents import Agent, AgentServer, AgentSession
from livekit.agents.ipc import _preload
from livekit.agents.telemetry import loop_monitor
from livekit.agents.voice.transcription import _speaking_rate, synchronizer

from agent.call import livekit_compat
from agent.listening.voice_activity import WINDOW_SAMPLES
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE


def test_livekit_preloads_the_same_modules_in_its_fork_server():
    source = inspect.getsource(AgentServer.run)
    assert [name for name in livekit_compat.FORK_SERVER_MODULES if f'"{name}"' not in source] == []


def test_the_modules_that_livekit_imports_late_exist():
    assert all(map(importlib.util.find_spec, livekit_compat.LAZY_MODULES))


def test_livekit_reads_the_variables_that_turn_off_its_models_and_its_watchdog():
    assert livekit_compat.LOCAL_INFERENCE == _preload.ENV_PRELOAD_LOCAL_INFERENCE
    assert livekit_compat.LOOP_WATCHDOG == loop_monitor.ENV_WARN_THRESHOLD_MS


def test_captions_get_their_speaking_rate_through_the_method_that_we_replace(monkeypatch):
    original = _speaking_rate.SpeakingRateStream.push_frame
    monkeypatch.setattr(_speaking_rate.SpeakingRateStream, "push_frame", original)
    livekit_compat.turn_off_unused_work(keeps_watchdog=True)
    assert _speaking_rate.SpeakingRateStream.push_frame is not original
    assert "sr_stream.push_frame(" in inspect.getsource(synchronizer)
    assert livekit_compat.LOOP_WATCHDOG not in os.environ


def test_silero_scores_one_window():
    silero = livekit_compat.load_silero(INPUT_SAMPLE_RATE)
    assert 0 <= silero(np.zeros(WINDOW_SAMPLES, np.float32)) < 0.1


async def test_a_session_takes_the_options_that_keep_it_open_after_errors():
    session = AgentSession(vad=None, conn_options=livekit_compat.never_close_on_errors())
    assert session.conn_options.max_unrecoverable_errors == sys.maxsize


async def test_livekits_own_history_is_truncated():
    session, agent = (
        AgentSession(vad=None, turn_handling={"turn_detection": "manual"}),
        Agent(instructions=""),
    )
    await session.start(agent, record=False)
    for number in range(5):
        await session.say(str(number))
    assert session._recorded_events
    livekit_compat.truncate_history(agent, 2)
    for history in (agent.chat_ctx, session.history):
        assert [m.text_content for m in history.messages() if m.role == "assistant"] == ["3", "4"]
    assert not session._recorded_events
    await session.aclose()
