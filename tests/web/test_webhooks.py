"""Webhooks, checked by the Standard Webhooks library."""

import json

import pytest
from aiohttp import web as aiohttp_web
from fastapi.testclient import TestClient
from standardwebhooks import Webhook

from agent import Call
from agent.config import load_config
from agent.config.webhooks import check_secrets
from agent.errors import SetupError
from tests.support.processes import eventually
from tests.support.stand_in import StandIn, calling, fails, says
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
    session = web.post("/api/run/1/sessions", json={"context": {"name": "王"}}).json()["session"]
    assert web.post(SAY, json={"text": "我要退房", "session": session}).json()["ended"]


def test_a_call_is_announced_from_its_start_to_its_summary(serve, settings, crm):
    leave(web := serve(**settings))
    ended = crm.wait_for("call.ended")
    assert list(crm.events) == ["call.started", "call.handover", "call.ended"]
    assert crm.events["call.handover"]["handover_reason"] == "她的账单"
    assert (ended["context"], ended["summary"]) == ({"name": "王"}, "She checked out.")
    assert [(line["role"], line["text"]) for line in ended["transcript"]] == [
        ("user", "我要退房"),
        ("assistant", "再见。"),
    ]
    assert ended["tool_calls"] == [
        {"name": "check_out", "arguments": {"room": 412}, "result": {"bill": 120}, "outcome": "ok"}
    ]
    assert ended["cost"] == pytest.approx(web.get("/api/costs").json()["projects"][0]["today"])
    assert ended["cost"] > 0.01  # which is what the summary alone costs


def test_with_transcripts_off_no_words_are_sent_or_summarised(serve, settings, crm, lab):
    leave(serve(top={"records": {"transcripts": "off"}}, **settings))
    ended = crm.wait_for("call.ended")
    assert (ended["transcript"], ended["summary"], len(lab.seen)) == (None, None, 1)
    assert ended["tool_calls"][0]["name"] == "check_out"
    sent = json.dumps(crm.events, ensure_ascii=False)
    assert not any(words in sent for words in ("退房", "再见", "账单", '"room": 412', "bill"))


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
    def server():
        app = create_app(load_config(), None, Access.for_address("127.0.0.1"))
        return TestClient(app, base_url="http://localhost")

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
