"""A host whose models are missing or broken when it starts."""

import signal
import time
from pathlib import Path

import pytest

from agent.config import local_models
from agent.config.local_models import folder_of
from tests.support.needs import need

pytestmark = pytest.mark.slow


def speak(host):
    return host.client.post("/v1/audio/speech", json={"model": "piper", "input": "Hello."})


def problem(host, model):
    body = {"model": model, "messages": [{"role": "user", "content": "Hello."}]}
    reply = host.client.post("/v1/chat/completions", json=body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "model_not_found")
    return reply.json()["error"]["message"]


def wait_until(condition):
    while not condition():  # pytest-timeout ends a wait that is in vain.
        time.sleep(0.05)


def test_serves_a_model_once_it_arrives_and_outlives_a_broken_one(hub, start_host):
    need(local_models.is_cached("piper"), "piper is not cached: run `nevermute download`")
    hub.publish("piper", lambda file: (folder_of("piper") / Path(file).name).read_bytes())
    (hub.models / "smollm2-135m").mkdir(parents=True)
    (hub.models / "smollm2-135m/smollm2-135m.gguf").write_text("not a model")
    hub.gate.clear()
    host = start_host("smollm2-135m", "piper")

    assert "Cannot load" in problem(host, "smollm2-135m")
    assert "still being downloaded" in speak(host).json()["error"]["message"]
    hub.gate.set()
    wait_until(lambda: speak(host).is_success)
    levels = [line.split()[1] for line in host.log.read_text().splitlines()]
    assert levels == ["ERROR", "INFO", "INFO"]


def test_fetches_no_substitute_for_a_model_that_arrives(hub, start_host):
    hub.publish("qwen2.5-0.5b")
    host = start_host("smollm2-135m", "qwen2.5-0.5b")
    wait_until(lambda: "Cannot load" in problem(host, "qwen2.5-0.5b"))
    assert "only if qwen2.5-0.5b" in problem(host, "smollm2-135m")
    assert not any("SmolLM2" in path for _, path in hub.requests)


def test_falls_through_to_the_substitute_and_stops_in_mid_download(hub, start_host):
    hub.publish("smollm2-135m")
    hub.gate.clear()
    host = start_host("qwen2.5-0.5b", "smollm2-135m")
    assert hub.downloading.wait(60)
    assert "HTTP 403" in problem(host, "qwen2.5-0.5b")
    host.process.terminate()
    assert host.process.wait(60) == -signal.SIGTERM
