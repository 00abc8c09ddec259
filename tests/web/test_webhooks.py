"""Webhooks, checked by the Standard Webhooks library."""

import hashlib
import json
from pathlib import Path

import pytest
from aiohttp import web as aiohttp_web
from fastapi.testclient import TestClient
from standardwebhooks import Webhook

from agent import Call
from agent.config import load_config
from agent.config.webhooks import check_secrets
from agent.errors import SetupError
from agent.paths import data_dir
from tests.support.processes import eventually
from tests.support.stand_in import StandIn, calling, fails, says
from tests.support.stored_calls import store_call
from web import webhooks
from web.access import Access
from web.app import create_app

SAY, SECRET = "/api/run/1/say", "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="


def check_out(room: int, call: Call) -> dict:
    """Check the guest out."""
    call.hand_over("她的账单")
    call.end(say="再见。")
    return {"bill": 120}


class Crm:
    def __init__(self, server):
        self.url, self.statuses, self.tries, self.events = f"{server.url}/crm", [], [], {}
        server.script(None, self._receive)

    async def _receive(self, request, _):
        event = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        self.tries.append(request.headers["webhook-id"])
        if not self.statuses:
            self.events[event["type"]] = event["data"]
        return aiohttp_web.Response(status=self.statuses.pop(0) if self.statuses else 204)

    def wait_for(self, kind):
        assert eventually(lambda: kind in self.events), self.events
        return self.events[kind]


@pytest.fixture
def crm(monkeypatch):
    monkeypatch.setenv("CRM_SECRET", SECRET)
    monkeypatch.setattr(webhooks, "_LOOK_SECONDS", 0.01)
    monkeypatch.setattr(webhooks, "_RETRY_SECONDS", (0.02,) * 3)
    with StandIn() as server:
        yield Crm(server)


@pytest.fixture
def settings(crm, lab):
    lab.script("big", calling("check_out", room=412), says("She checked out."))
    prices = {"base-url": lab.url, "models": {"*": {"price": {"input": 1000, "output": 0}}}}
    hook = {"url": crm.url, "secret-env": "CRM_SECRET"}
    return {"webhooks": hook, "tools": f"{__name__}:check_out", "providers": {"lab": prices}}


def leave(web):
    guest = {"context": {"name": "王"}, "visitor": "guest-王"}
    issued = web.post("/api/run/1/sessions", json=guest).json()
    assert web.post(SAY, json={"text": "我要退房", "session": issued["session"]}).json()["ended"]
    return issued


def server():
    app = create_app(load_config(), None, Access.for_address("127.0.0.1"))
    return TestClient(app, base_url="http://localhost")


def test_a_call_is_announced_from_its_start_to_its_summary(serve, settings, crm, lab):
    leave(web := serve(**settings))
    ended = crm.wait_for("call.ended")
    assert list(crm.events) == ["call.started", "call.handover", "call.ended"]
    assert crm.events["call.handover"]["handover_reason"] == "她的账单"
    assert (ended["context"], ended["summary"]) == ({"name": "王"}, "She checked out.")
    assert [(line["role"], line["text"]) for line in ended["transcript"]] == [
        ("user", "我要退房"),
        ("assistant", "再见。"),
    ]
    assert ended["tool_calls"][0].pop("at") == ended["transcript"][0]["at"]
    assert ended["tool_calls"] == [
        {"name": "check_out", "arguments": {"room": 412}, "result": {"bill": 120}, "outcome": "ok"}
    ]
    assert lab.seen[-1].body["messages"][-1]["content"].splitlines() == [
        "Visitor: 我要退房",
        'Tool: check_out {"room": 412} returned: {"bill": 120}',
        "Assistant: 再见。",
    ]
    assert ended["cost"] == pytest.approx(web.get("/api/costs").json()["projects"][0]["today"])
    assert ended["cost"] > 0.01  # which is what the summary alone costs


def test_call_ended_has_the_visitor_and_the_fields_from_the_summarys_request(
    serve, settings, crm, lab
):
    answer = '{"summary": "She left.", "bill": "120", "happy": "very"}'
    lab.script("big", calling("check_out", room=412), says(answer))
    leave(serve(extract={"bill": "number", "happy": "bool"}, **settings))
    ended = crm.wait_for("call.ended")
    assert (ended["summary"], ended["extracted"]) == ("She left.", {"bill": 120, "happy": None})
    assert (ended["visitor"], len(lab.seen)) == ("guest-王", 2)


@pytest.mark.parametrize(("failures", "sent"), [(2, 120), (4, None)])
def test_fields_outlast_an_outage_but_call_ended_waits_only_for_a_short_one(
    serve, settings, crm, lab, either_database, monkeypatch, failures, sent
):
    monkeypatch.setattr(webhooks, "_RETRY_SECONDS", [0] * 20)
    lab.script("big", *[fails(503)] * failures, says('{"summary": "She left.", "bill": 120}'))
    lab.script("small", fails(503))
    settings["webhooks"]["events"] = "call.ended"
    web = serve(extract={"bill": "number"}, **settings)
    store_call(web, "c", update={"is_complete": True})
    assert crm.wait_for("call.ended")["extracted"] == {"bill": sent}
    assert eventually(lambda: web.get("/api/calls/c").json()["extracted"] == {"bill": 120})
    assert (len(crm.tries), len(lab.seen)) == (1, 2 * failures + 1)


def test_with_transcripts_off_no_words_are_sent_or_summarised(serve, settings, crm, lab):
    leave(serve(top={"records": {"transcripts": "off"}}, **settings))
    ended = crm.wait_for("call.ended")
    assert (ended["transcript"], ended["summary"], len(lab.seen)) == (None, None, 1)
    assert ended["tool_calls"][0]["name"] == "check_out"
    sent = json.dumps(crm.events, ensure_ascii=False)
    assert not any(words in sent for words in ("退房", "再见", "账单", '"room": 412', "bill", "王"))
    assert not any("王".encode() in file.read_bytes() for file in data_dir().glob("records*"))


def test_an_event_names_its_conversation_by_an_id_that_opens_nothing(serve, settings, crm):
    issued = leave(web := serve(**settings))
    crm.wait_for("call.ended")
    (named,) = {event["session"] for event in crm.events.values()}
    assert named == issued["public_id"] == hashlib.sha256(issued["session"].encode()).hexdigest()
    assert web.post(SAY, json={"text": "Go on", "session": named}).status_code == 404


def test_a_forgotten_call_is_announced_with_no_words_and_no_summary(serve, settings, crm, lab):
    store_call(web := serve(**settings), "c", session="s", update={"ending": None})
    web.post("/api/run/1/forget", json={"session": "s"})
    store_call(web, "c", session="s", update={"is_complete": True})
    ended = crm.wait_for("call.ended")
    assert (ended["transcript"], ended["summary"], lab.seen) == (None, None, [])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_live_call_keeps_its_receivers_when_its_project_is_removed(
    configure, settings, crm, monkeypatch, restarts
):
    def remove_project():
        other = {"projects": {"2": {"model": "ollama:x"}}}
        Path("nevermute.yaml").write_text(json.dumps(other))

    def end_call(web):
        store_call(web, "c", update={"is_complete": True})
        assert crm.wait_for("call.ended")["call"] == "c"

    monkeypatch.setattr(webhooks, "_UNCLAIMED_SECONDS", 0)
    configure(**settings)
    with server() as web:
        store_call(web, "c", update={"ending": None})
        if not restarts:
            remove_project()
            assert eventually(lambda: web.get("/run/1").status_code == 404)
            end_call(web)
    if restarts:
        remove_project()
        with server() as web:
            end_call(web)
    assert not any(crm.url.encode() in file.read_bytes() for file in data_dir().glob("records*"))


def test_it_is_sent_with_no_summary_if_every_model_is_down(serve, settings, crm, lab):
    lab.script("big", calling("check_out", room=412), fails(503))
    leave(serve(**settings))
    assert crm.wait_for("call.ended")["summary"] is None


@pytest.mark.parametrize(("statuses", "tries"), [([500, 302], 3), ([500] * 9, 4)])
def test_a_failed_delivery_is_retried_under_one_id_and_not_for_ever(
    serve, settings, crm, caplog, statuses, tries
):
    crm.statuses, settings["webhooks"]["events"] = statuses, "Call.Started"
    leave(serve(**settings))
    assert eventually(lambda: crm.events or "giving up" in caplog.text)
    assert (len(crm.tries), len(set(crm.tries))) == (tries, 1)


def test_the_queue_survives_a_restart(configure, settings, crm, monkeypatch):
    configure(**settings)
    with monkeypatch.context() as stopped:
        stopped.setattr(webhooks, "_LOOK_SECONDS", 3600)
        with server() as web:
            leave(web)
    assert not crm.tries
    with server():
        assert crm.wait_for("call.ended")["context"] == {"name": "王"}


@pytest.mark.parametrize(("secret", "cause"), [("", "is not in .env"), ("hunter2", "16 bytes")])
def test_a_bad_secret_is_named_and_not_shown(configure, settings, monkeypatch, secret, cause):
    monkeypatch.setenv("CRM_SECRET", secret)
    configure(**settings)
    with pytest.raises(SetupError, match=cause) as raised:
        check_secrets(load_config())
    assert "hunter2" not in str(raised.value)
