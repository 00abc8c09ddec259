"""`nevermute doctor`, in this process, against servers of the test's own."""

import json
import os
import shutil
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

import agent.tools.mcp_client  # noqa: F401 (the SDK keeps the stderr that it is imported under)
from agent.cli import app
from agent.config import local_models
from agent.launcher import livekit_binary
from agent.launcher.ports import free_port
from tests.support.needs import need
from tests.support.processes import eventually, running
from tests.support.speech_to_speech import SpeechToSpeechStandIn
from tests.support.stand_in import fails, hangs, hears, hums, says

MCP_SERVER = Path(__file__).parents[2] / "support" / "mcp_server.py"


@pytest.fixture(autouse=True)
def _a_healthy_set_up(lab, configure, monkeypatch):
    configure()
    lab.script("big", says("OK"))
    lab.script("small", says("OK"))
    lab.script("ears", hears(""))
    lab.script("voice", hums())
    monkeypatch.delenv("REDIS_URL", raising=False)
    monkeypatch.setattr(livekit_binary, "find", lambda: Path(sys.executable))  # has a --version


@pytest.fixture
def site():
    """Refuses as the web server does when it has no worker, and wants a token."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, code = 503, "busy"
            who = "worker" if self.path.startswith("/api/store/") else "operator"
            if self.headers["Authorization"] != f"Bearer {who}-secret":
                status, code = 401, "unauthorized"
            self.send_response(200 if self.path == "/healthz" else status)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"code": code, "message": code}}).encode())

        def do_POST(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Report:
    def __init__(self, *arguments, url=None):
        url = url or f"http://127.0.0.1:{free_port()}"
        options = ["--url", url, *map(str, arguments)]
        result = CliRunner().invoke(app, ["doctor", *options], catch_exceptions=False)
        self.status, self.text = result.exit_code, result.stdout
        self.findings = self.text.replace("\n      fix:", " fix:").splitlines()

    def on(self, subject):
        (finding,) = [line for line in self.findings if line[6:].startswith(f"{subject} ")]
        return finding

    def fails(self, subject, *phrases):
        finding = self.on(subject)
        assert (self.status, finding[:4]) == (1, "FAIL"), self.text
        for phrase in ("fix:", *phrases):
            assert phrase in finding


def test_with_nothing_running_all_is_well_and_each_link_is_asked_once(lab):
    report = Report()
    assert report.status == 0, report.text
    assert sorted(seen.body["model"] for seen in lab.seen) == ["big", "ears", "small", "voice"]
    assert "`nevermute up` will start it" in report.on("LiveKit")


def test_each_failure_has_its_own_cause_and_fix(lab, configure, monkeypatch):
    monkeypatch.setenv("LAB", "sk-very-secret")
    configure(
        model={"fallback": ["lab:small", "lab:typo", "openai:big"]},
        providers={"lab": {"base-url": lab.url, "api-key-env": "LAB"}},
        knowledge="nowhere",
    )
    lab.script("big", fails(401, message="bad key sk-very-secret \x1b[2J[/red]"))
    lab.script("ears", fails(429, "insufficient_quota", "sk-very-secret is broke"))
    lab.script("voice", fails(503))
    report = Report()
    report.fails("model lab:big", "401", "[/red]", "set LAB to a valid key")
    report.fails("model lab:typo", "404", "check the model's name")
    report.fails("key OPENAI_API_KEY", "is not set", ".env")
    report.fails("recogniser lab:ears", "add credit")
    report.fails("voice lab:voice", "503", "providers.lab.base-url")
    report.fails("knowledge", "does not exist")
    assert report.on("model lab:small").startswith("ok")
    assert len(lab.seen) == 5
    assert "sk-very-secret" not in report.text
    assert "\x1b" not in report.text


@pytest.mark.parametrize("name", ["gpt-realtime-2.1", "qwen3.8-omni-flash-realtime"])
def test_a_speech_to_speech_model_must_hear_and_answer(configure, monkeypatch, name):
    monkeypatch.setenv("S", "sk-very-secret")
    with SpeechToSpeechStandIn() as service:
        providers = {"s": {"base-url": service.url, "api-key-env": "S"}}
        configure(providers=providers, **{"speech-to-speech": [f"s:{name}", "openai:realtime"]})
        report = Report()
        assert report.on(f"speech-to-speech s:{name}").startswith("ok"), report.text
        assert service.sessions[0].history[0] == ("user", "(speech)")
        assert report.on("speech-to-speech openai:realtime").startswith("skip")
        report.fails("key OPENAI_API_KEY", "is not set")
        with monkeypatch.context() as wordless:
            wordless.setattr("agent.loadtest.stand_ins.realtime.timed_words", lambda _: [])
            Report().fails(f"speech-to-speech s:{name}", "no transcript")
        service.fail(refusal=401)
        Report().fails(f"speech-to-speech s:{name}", "set S to a valid key")
        service.fail("silent")
        Report().fails(f"speech-to-speech s:{name}")


def test_links_that_hang_are_given_up_on(lab):
    for model in ("big", "ears", "voice"):
        lab.script(model, hangs)
    report = Report("--timeout", 1)
    for subject in ("model lab:big", "recogniser lab:ears", "voice lab:voice"):
        report.fails(subject)
    assert eventually(lambda: not any(seen.open for seen in lab.seen))


def test_a_model_slower_than_calls_allow_fails(lab, configure):
    configure(model={"timeout": "50ms"})
    lab.script("big", says("OK", after=0.1))
    Report().fails("model lab:big", "raise model.timeout")


def test_a_model_is_tried_with_the_projects_tools(lab, configure):
    Path("desk.py").write_text('def hours() -> str:\n    """The opening hours."""\n')
    configure(tools=["desk:hours"])
    assert Report().on("tool desk:hours").startswith("ok")
    assert all("hours" in str(seen.body) for seen in lab.seen if seen.body["model"] == "big")


def test_a_plugin_that_cannot_be_built_says_why(configure):
    Path("fussy.py").write_text("def make():\n    raise ValueError('FUSSY_KEY is needed')\n")
    configure(tts=[{"plugin": "fussy:make"}])
    Report().fails("voice plugin:fussy:make", "FUSSY_KEY is needed")


@pytest.mark.slow
def test_mcp_servers_are_asked_for_their_tools(configure):
    configure(mcp=[{"command": ["python", str(MCP_SERVER)]}, {"command": "no-such-program"}])
    report = Report("--timeout", 120)
    assert "offers 9 tools" in report.on("MCP server python")
    report.fails("MCP server no-such-program", "No such file")


def test_what_is_not_downloaded_is_named_and_left_so(configure, monkeypatch, tmp_path):
    monkeypatch.setenv("NEVERMUTE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(local_models, "installed", lambda: True)
    monkeypatch.setattr(livekit_binary, "find", lambda: None)
    configure(model={"fallback": "local:qwen2.5-1.5b"})
    report = Report()
    report.fails("model local:qwen2.5-1.5b", "1120 MB", "nevermute download")
    report.fails("LiveKit", "nevermute download")
    assert "smollm" not in report.text
    assert not (tmp_path / "cache").exists()


def test_a_broken_config_does_not_hide_the_surroundings(configure, monkeypatch):
    configure(gretting="Hi")
    Path(os.environ["NEVERMUTE_DATA_DIR"]).touch()
    monkeypatch.setenv("LIVEKIT_URL", f"ws://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NEVERMUTE_WEB_URL", "example")
    monkeypatch.setenv("REDIS_URL", f"redis://:hunter2@127.0.0.1:{free_port()}")
    report = Report()
    report.fails("config", "'greeting'")
    report.fails("data directory", "NEVERMUTE_DATA_DIR")
    report.fails("LiveKit", "set LIVEKIT_API_KEY")
    report.fails("NEVERMUTE_WEB_URL", "http://host:port")
    report.fails("Redis", "start Redis")
    assert "hunter2" not in report.text


def test_a_stranger_on_the_web_port_fails_and_is_not_told_the_token(lab, monkeypatch):
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    Report(url=lab.url.removesuffix("/v1")).fails("web port", "in use", "not nevermute")
    assert not any("operator-secret" in str(seen.headers) for seen in lab.seen)


def test_a_silent_holder_of_the_web_port_fails():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        url = f"http://127.0.0.1:{taken.getsockname()[1]}"
        Report("--timeout", 1, url=url).fails("web port", "in use")


def test_a_running_web_server_is_asked_with_the_operators_token(site, monkeypatch):
    monkeypatch.setenv("NEVERMUTE_WEB_URL", site)
    report = Report(url=site)
    report.fails("LiveKit and worker", "set NEVERMUTE_OPERATOR_TOKEN")
    report.fails("NEVERMUTE_WEB_URL", "LIVEKIT_API_SECRET")
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    monkeypatch.setattr("agent.doctor.web_server.worker_token", lambda: "worker-secret")
    report = Report(url=site)
    report.fails("LiveKit and worker", "start a worker")
    assert report.on("web server").startswith("ok")
    assert report.on("NEVERMUTE_WEB_URL").startswith("ok")


def test_redis_must_take_the_password(monkeypatch, tmp_path):
    need(shutil.which("redis-server"), "there is no redis-server")
    port = free_port()
    settings = ["--port", str(port), "--bind", "127.0.0.1", "--requirepass", "right"]
    with running(["redis-server", *settings, "--save", ""], tmp_path / "redis.log") as redis:
        redis.wait_for("Ready to accept")
        monkeypatch.setenv("REDIS_URL", f"redis://:wrong@127.0.0.1:{port}")
        Report().fails("Redis", "the right password")
        monkeypatch.setenv("REDIS_URL", f"redis://:right@127.0.0.1:{port}")
        assert Report().status == 0
