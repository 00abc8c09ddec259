"""Records, the operator's view of them, and edits to the config."""

import json
import sqlite3
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from agent.config.ticket import Ticket
from agent.launcher.ports import free_port
from agent.paths import data_dir
from agent.storage import LocalStore, remote
from agent.storage.conversations import Append
from agent.storage.reports import Reports
from agent.storage.schema import CallUpdate, TurnRecord
from model_layer import Message
from tests.support.processes import eventually, python, running
from tests.support.stand_in import RESET, answers, fails, says, streams

SAY, WORDS = "/api/run/1/say", "My card is 4111-private"
TICKET = Ticket(project="1", session="s", visitor="v")


def stored_bytes(pattern="*"):
    return b"".join(file.read_bytes() for file in data_dir().glob(pattern) if file.is_file())


def test_a_turn_is_recorded_counted_exported_and_deleted(serve, lab, either_database):
    lab.script("big", fails(503))
    lab.script("small", says("Noted."))
    prices = {"base-url": lab.url, "models": {"*": {"price": {"input": 1, "output": 2}}}}
    web = serve(model={"max-attempts": 1}, providers={"lab": prices})
    session = web.post(SAY, json={"text": WORDS}).json()["session"]

    (line,) = eventually(lambda: web.get("/api/calls.jsonl").text.splitlines())
    (turn,) = (call := json.loads(line))["turns"]
    assert (turn["heard"], turn["reply"], turn["model"]) == (WORDS, "Noted.", "lab:small")
    assert [(step["name"], step["outcome"], step["wasted"]) for step in turn["steps"]] == [
        ("lab:big", "error", True),
        ("lab:small", "ok", False),
    ]
    assert session not in line
    whole = web.get("/api/trend").json()["whole"]
    assert (whole["turns"], whole["fallback"], whole["useful"]) == (1, 1, pytest.approx(14e-6))
    counted = 'nevermute_turns_total{outcome="fallback",project="1",source="text"} 1.0'
    assert counted in web.get("/metrics").text

    assert web.delete(f"/api/calls/{call['id']}").status_code == 204
    assert web.get("/api/calls").json()["calls"] == []
    assert b"4111" not in stored_bytes()
    assert counted in web.get("/metrics").text


def test_transcripts_can_be_switched_off(serve, lab):
    lab.script("big", fails(400, message=f"cannot read {WORDS}"))
    lab.script("small", says(WORDS))
    web = serve(top={"records": {"transcripts": "off"}})
    web.post(SAY, json={"text": WORDS})
    turn = TurnRecord(id="t", at=0, source="speech", heard=WORDS)
    web.post(
        "/api/store/note", content=CallUpdate(call="c", ticket=TICKET, turn=turn).model_dump_json()
    )
    assert eventually(lambda: len(web.get("/api/calls").json()["calls"]) == 2)
    assert b"4111" not in stored_bytes("records*")


def test_a_full_disk_does_not_fail_a_turn(serve, lab, caplog):
    lab.script("big", says("Still here."))
    web = serve()
    for name, table in (("records", "calls"), ("conversations", "conversations")):
        with closing(sqlite3.connect(data_dir() / f"{name}.sqlite")) as sql:
            refusal = "SELECT RAISE(FAIL, 'database or disk is full')"
            sql.execute(f"CREATE TRIGGER no_room BEFORE INSERT ON {table} BEGIN {refusal}; END")
    for _ in range(3):
        assert web.post(SAY, json={"text": "Hello"}).json()["reply"] == "Still here."
    assert caplog.text.count("disk is full") == 1


async def test_old_records_expire(either_database):
    now = 0
    async with aclosing(LocalStore(lambda: now)) as store:
        reports = Reports(store.records)
        for now in (0, 50):
            turn = TurnRecord(id=str(now), at=now, source="text", heard=f"Said at {now}")
            await store.note(CallUpdate(call=f"call-{now}", ticket=TICKET, turn=turn))
        await store.records.expire(30)
        assert [call["id"] async for call in reports.every_call()] == ["call-50"]
        assert len(await reports.turns_after(0)) == 1
        assert b"Said at 0" not in stored_bytes()


@pytest.mark.slow
def test_records_survive_a_kill(configure, serve, lab, tmp_path):
    lab.script("big", says("Noted."))
    configure()
    with running(python("web", "--port", port := free_port()), tmp_path / "log") as server:
        server.wait_for("serving http")
        for _ in range(5):
            httpx.post(f"http://127.0.0.1:{port}{SAY}", json={"text": WORDS}, timeout=30)
        server.process.kill()
    assert [call["turn_count"] for call in serve().get("/api/calls").json()["calls"]] == [1] * 5


@pytest.mark.slow
def test_an_edit_applies_and_a_broken_one_leaves_the_last_good_config(
    serve, configure, lab, caplog
):
    lab.script("big", says("Big."))
    lab.script("small", says("Small."))
    web = serve()
    configure(name="Renamed", model={"primary": "lab:small"})
    assert eventually(lambda: "Renamed" in web.get("/run/1").text)
    for broken, cause in (("projects: {1: {nmae: x}}", "'name'"), ("", "missing or empty")):
        Path("nevermute.yaml").write_text(broken)
        assert eventually(lambda cause=cause: cause in caplog.text)
        assert web.post(SAY, json={"text": "Who?"}).json()["reply"] == "Small."


@pytest.mark.slow
def test_no_edit_stops_the_later_ones(serve, configure, lab, caplog):
    web = serve()
    Path("quits.py").write_text("raise SystemExit('bye')")
    for broken, cause in (
        ("# projects: {}", "missing or empty"),
        ("max-sessions: !!int many", "not valid YAML"),
        ("digitalhuman: {model: 'openai:x', tools: 'quits:f'}", "SystemExit"),
    ):
        Path("nevermute.yaml").write_text(broken)
        assert eventually(lambda cause=cause: cause in caplog.text)
    configure(name="Keyed", providers={"lab": {"base-url": lab.url, "api-key-env": "LAB_KEY"}})
    assert eventually(lambda: "LAB_KEY" in caplog.text)
    Path(".env").write_text("LAB_KEY=added-afterwards")
    assert eventually(lambda: "Keyed" in web.get("/run/1").text)


def test_one_failing_chore_does_not_stop_retention(serve, lab, monkeypatch):
    monkeypatch.setattr(Reports, "turns_after", None)
    lab.script("big", says("Noted."))
    web = serve(top={"records": {"retention": "100ms"}})
    web.post(SAY, json={"text": WORDS})
    assert eventually(lambda: not web.get("/api/calls").json()["calls"])


async def test_a_write_cut_off_by_a_restart_is_sent_again_and_stored_once(serve, lab, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSE_SECONDS", 0)
    lab.script(None, streams(RESET), answers({}))
    async with aclosing(remote.RemoteStore(lab.url)) as store:
        await store.append("1", "s", [Message.user("Hello")])
    web, (first, second) = serve(), lab.seen
    for seen in (first, second):
        web.post("/api/store/append", json=seen.body)
    assert len(web.post("/api/store/history", json=first.body).json()) == 1


def test_a_repeated_write_takes_back_one_message_only(serve, either_database):
    web, fields = serve(), {"project": "1", "session": "s"}
    said = Append(**fields, messages=[Message.user("One"), Message.user("Two")])
    taken_back = Append(**fields, removing=[said.messages[1].id])
    for body in (said, taken_back, taken_back, said):
        web.post("/api/store/append", content=body.model_dump_json()).raise_for_status()
    assert len(history := web.post("/api/store/history", json=fields).json()) == 1
    assert "One" in str(history)


def test_a_late_turn_does_not_bring_a_deleted_call_back(serve, either_database):
    web, turn = serve(), TurnRecord(id="t", at=0, source="speech", heard=WORDS)
    said = Append(project="1", session=TICKET.session, messages=[Message.user(WORDS)])

    def store(route, body):
        web.post(f"/api/store/{route}", content=body.model_dump_json()).raise_for_status()

    store("note", CallUpdate(call="c", ticket=TICKET, ending="the visitor hung up"))
    assert web.delete("/api/calls/c").status_code == 204
    store("note", CallUpdate(call="c", ticket=TICKET, turn=turn))
    store("append", said)
    assert web.get("/api/calls/c").status_code == 404
    assert b"4111" not in stored_bytes()


def test_the_export_takes_since_and_project_and_keeps_chinese_readable(serve, lab, either_database):
    lab.script("big", says("可以\u2028退款。"))
    web = serve()
    web.post(SAY, json={"text": "退款"})

    def exported(query):
        return web.get(f"/api/calls.jsonl?{query}").text.splitlines()

    (line,) = exported("project=1&since=2020-01-01T08:00:00+08:00")
    assert "退款" in line
    assert (
        exported("project=2") == exported("since=2999-01-01") == exported("since=99999999999") == []
    )
    assert web.get("/api/calls.jsonl?since=yesterday").status_code == 400


def test_a_healthy_voice_does_not_hide_a_failed_voice_of_its_model(serve, monkeypatch):
    cluster = (web := serve()).app.state.context.chat.cluster
    healthy = next(each for each in web.portal.call(cluster.report) if each.kind == "tts")
    monkeypatch.setattr(cluster, "report", lambda: [replace(healthy, illness="down"), healthy])
    assert 'provider_ill{model="lab:voice",stage="tts"} 1.0' in web.get("/metrics").text
