"""The commands, as processes."""

import os
import socket
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from agent.launcher.ports import free_port
from tests.support.audio import CLIPS
from tests.support.processes import python, run
from tests.support.speech_to_speech import SpeechToSpeechStandIn
from tests.support.stand_in import fails, hears, hums, says

pytestmark = pytest.mark.slow


def only_message(result):
    assert result.returncode == 1, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def test_say_prints_the_reply_and_who_gave_it(lab, configure):
    configure()
    lab.script("big", fails(404))
    lab.script("small", says("Hi \x1b[2Jthere."))
    result = run("say", "Hello")
    assert result.stdout == "Hi [2Jthere.\n"
    assert "[lab:small (fallback); session " in result.stderr


def test_a_key_that_a_provider_echoes_is_not_shown(lab, configure):
    configure(providers={"lab": {"base-url": lab.url, "api-key-env": "LAB"}})
    Path(".env").write_text("LAB=sk-very-secret\n")
    lab.script("big", fails(401, message="Incorrect key sk-very-secret"))
    result = run("say", "Hello")
    assert lab.seen[0].headers["Authorization"] == "Bearer sk-very-secret"
    assert result.stderr.splitlines()[-1].startswith("error: every model failed")
    assert "sk-very-secret" not in result.stderr


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"gretting": "Hi"}, ["up"], "nearest known key is 'greeting'"),
        ({"model": {"primary": "nobody:m"}}, ["dev"], "unknown provider 'nobody'"),
        ({"model": {"primary": "openai:m", "fallback": []}}, ["say", "Hi"], "OPENAI_API_KEY"),
        ({}, ["say", "Hi", "--project", "9"], "no project '9'"),
        ({}, ["say", " "], "the text is empty"),
        ({}, ["say", "a" * 4001], "the limit is 4000"),
        ({}, ["start"], "set LIVEKIT_URL"),
        ({}, ["talk", "nevermute.yaml"], "cannot read nevermute.yaml as audio"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gives_one_line(configure, settings, arguments, message):
    configure(**settings)
    port = ["--port", free_port()] if arguments == ["up"] else []
    assert message in only_message(run(*arguments, *port))


def test_a_taken_port_gives_one_line(configure):
    configure()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for result in (run("up", "--port", port), run("--port", port, module="web")):
            assert f"port {port} is already in use" in only_message(result)


def test_an_unreachable_server_gives_one_line(configure):
    configure()
    nowhere = f"127.0.0.1:{free_port()}"
    Path(".env").write_text(f"LIVEKIT_URL=ws://{nowhere}\nLIVEKIT_API_KEY=k\nLIVEKIT_API_SECRET=s")
    assert f"ws://{nowhere} is unreachable" in only_message(run("dev"))
    assert f"ws://{nowhere} is unreachable" in only_message(run("up", "--port", free_port()))
    talk = run("talk", CLIPS / "en_okay.wav", "--url", f"http://{nowhere}")
    assert "no nevermute server answers" in only_message(talk)


def test_say_traces_a_turns_events(lab, configure):
    configure()
    lab.script("big", fails(404))
    lab.script("small", says("Hi there"))
    *events, reply = run("say", "Hello", "--trace").stdout.splitlines()
    kinds = [line.split()[1] for line in events]
    assert kinds == ["start", "error", "start", "text", "text", "ok", "done"]
    assert ("10 tokens in, 2 out" in events[-1], reply) == (True, "Hi there")


def test_drill_reports_who_answered_each_fault(lab, configure):
    configure(model={"hedge-after": "auto"})
    for model in ("big", "small"):
        lab.script(model, says("The museum opens at nine and closes at five."))
    result = run("drill")
    assert (result.returncode, result.stderr) == (0, "")
    for fault in ("hang", "slow", "stall", "break", "429", "503", "401", "400"):
        assert f"{fault:8} answered by lab:small, dead air " in result.stdout
    assert "lab:big  error: HTTP 429: a drill" in result.stdout


def test_drill_spoils_a_reply_with_a_tool_of_its_own(lab, configure):
    configure()
    lab.script("big", says("We open at nine."))
    result = run("drill", "--fault", "text-call", "--fault", "channels")
    assert "lab:big  text_call\n" in result.stdout
    assert "lab:big  channels\n" in result.stdout


def test_drill_fails_when_nothing_takes_over(lab, configure):
    configure(model={"fallback": []})
    lab.script("big", says("Hi"))
    result = run("drill", "--fault", "503")
    assert "503      NO ANSWER" in result.stdout
    assert only_message(result) == "error: 1 of 1 drills went unanswered"
    assert "not in the chain" in only_message(run("drill", "--model", "lab:other"))


@pytest.mark.parametrize("chain", ["stt", "tts"])
def test_drill_takes_the_speech_chains_too(lab, configure, chain):
    configure(**{chain: ["lab:one", "lab:two"]})
    lab.script("voice", hums())
    for model in ("one", "two"):
        lab.script(model, hears("Hi") if chain == "stt" else hums())
    result = run("drill", "--chain", chain, "--fault", "hang", "--fault", "break")
    assert result.returncode == 0, result.stderr
    for line in (
        "healthy  answered by lab:one",
        "hang     answered by lab:two",
        "break    answered by lab:two",
    ):
        assert line in result.stdout


def test_drill_asks_a_speech_to_speech_model_aloud_and_say_does_not_ask_it(lab, configure):
    lab.script("voice", hums())
    lab.script("big", says("It closes at five."))
    with SpeechToSpeechStandIn() as service:
        service.replies(*["The museum opens at nine on every day of the week."] * 6)
        providers = {"s": {"base-url": service.url}}
        configure({"hedge-after": "300ms"}, providers, **{"speech-to-speech": "s:realtime"})
        assert "It closes at five." in run("say", "When?").stdout
        assert "chat models only" in only_message(run("drill", "--fault", "loop"))
        assert service.handshakes == 0
        faults = ("hang", "stall", "break", "503")
        result = run("drill", *(f"--fault={fault}" for fault in faults))
    assert (result.returncode, result.stderr) == (0, "")
    assert "healthy  answered by s:realtime" in result.stdout
    assert all(f"{fault:8} answered by lab:big" in result.stdout for fault in faults)
    assert service.sessions[0].history[0] == ("user", "(speech)")
    assert any("The museum" in str(seen.texts) for seen in lab.asked("big"))


@pytest.mark.parametrize(
    ("ending", "status", "last_words"),
    [
        ("returned", 0, []),
        ("stopped", 0, []),
        ("failed", 3, []),
        ("refused", 1, ["error: no room"]),
        ("crashed", 1, ["KeyError: 'a bug'"]),
    ],
)
def test_a_command_ends_cleanly_while_livekit_is_delivering_an_event(ending, status, last_words):
    result = run("linger", ending, module="tests.support.lingering")
    assert (result.returncode, result.stdout) == (status, "done\ntidied\n")
    assert result.stderr.splitlines()[-1:] == last_words


def test_such_a_command_fails_without_aborting_if_its_output_cannot_be_written(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as unread:
        command = python("tests.support.lingering", "linger", "returned")
        result = subprocess.run(command, stdout=unread, stderr=subprocess.PIPE, timeout=120)
    assert (result.returncode, result.stderr) == (120, b"")


def test_the_version_is_the_installed_one():
    assert run("--version").stdout == f"nevermute {version('nevermute')}\n"
