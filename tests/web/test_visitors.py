"""Exporting and erasing one person."""

import json
import logging
from contextlib import aclosing
from urllib.parse import quote

import pytest

from agent import Call
from agent.config import Ticket
from agent.paths import data_dir
from agent.storage import LocalStore
from agent.storage.conversations import NameVisitor
from agent.storage.schema import public_id, visitor_key
from tests.support.fakes import FakeModel
from tests.support.recordings import beep, store_recording, tend
from tests.support.released import WRITTEN_AT, change, restore
from tests.support.roomless import roomless_call
from tests.support.staff import token_of
from tests.support.stand_in import calling, says
from tests.support.stored_calls import store_call

SAY, ID, NUMBER = "/api/run/1/say", "patient/王\u3000梅-7731", "+14155550142"
TELEPHONE = {"phone": "bridge", "context": {"caller": NUMBER, "called": "+14155550100"}}


def route(visitor, project="1"):
    return f"/api/run/{project}/visitors/{quote(visitor)}"


def calls_of(web, visitor):
    return [call["id"] for call in web.get(route(visitor)).raise_for_status().json()["calls"]]


def stored_bytes():
    return b"".join(file.read_bytes() for file in data_dir().rglob("*") if file.is_file())


def look_up(call: Call) -> dict:
    """Look the patient up."""
    call.state["ailment"] = "gout"
    return {"who": call.visitor, "link": f"#session={call.session}"}


def recognise(call: Call) -> None:
    call.visitor = call.context.get("card", 7731)


def test_all_of_a_visitor_is_exported_and_then_nowhere(
    serve, lab, either_database, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG, "agent")
    monkeypatch.setenv("CRM_SECRET", "whsec_" + "A" * 32)
    monkeypatch.setattr("web.webhooks._LOOK_SECONDS", 3600)
    lab.script("big", calling("look_up"), says("Rest your toe."))
    hook = {"url": f"{lab.url}/crm", "secret-env": "CRM_SECRET"}
    web = serve(tools=f"{__name__}:look_up", webhooks=hook)
    used, unused = (
        web.post("/api/run/1/sessions", json={"visitor": ID, "context": {"ward": ward}}).json()
        for ward in ("Lilac", "Maple")
    )
    asked = {"text": "My toe hurts", "session": used["session"]}
    assert ID not in web.post(SAY, json=asked, headers={"Idempotency-Key": "k"}).text
    store_call(web, "other", ticket={"visitor_id": "someone else"})

    answer = web.get(route(ID))
    (call,), (talked, waiting) = answer.json()["calls"], answer.json()["conversations"]
    assert (call["visitor"], call["context"], call["recording"]) == (ID, {"ward": "Lilac"}, None)
    (tool,) = (step for step in call["turns"][0]["steps"] if step["stage"] == "tool")
    assert json.loads(tool["result"])["who"] == ID
    assert ("My toe hurts" in str(talked["history"]), "gout" in str(talked["state"])) == (
        True,
        True,
    )
    assert [event["data"]["visitor"] for event in talked["queued_webhooks"]] == [ID]
    assert (waiting["session"], waiting["context"]) == (unused["public_id"], {"ward": "Maple"})
    assert not any(each["session"] in answer.text for each in (used, unused))
    assert web.get("/api/conversations", params={"visitor": ID}).json()["count"] == 1

    assert web.delete(route(ID)).status_code == 204
    store_call(web, call["id"], session=used["session"], ticket={"visitor_id": ID}, heard="My toe")
    assert web.get(route(ID)).json()["conversations"] == []
    assert [web.post(SAY, json=asked | x).status_code for x in (used, unused)] == [404, 404]
    assert calls_of(web, "someone else") == ["other"]
    audit = web.get("/api/audit").json()
    assert [line["action"] for line in audit if call["id"] in line["subject"]] == [
        "export",
        "delete",
    ]
    left = stored_bytes() + f"{audit} {caplog.text}".encode()
    assert [x for x in ("-7731", "Lilac", "Maple", "My toe", "gout") if x.encode() in left] == []


def test_only_the_business_names_a_visitor(serve, lab):
    lab.script("big", says("Hello."))
    web = serve(**{"on-start": f"{__name__}:recognise"})
    session = web.post(SAY, json={"text": "Hi", "visitor": ID, "visitor_id": ID}).json()["session"]
    assert (calls_of(web, ID), len(calls_of(web, "7731"))) == ([], 1)
    change(data_dir(), "PRAGMA foreign_keys = ON; DELETE FROM calls")  # as a short retention does
    assert web.get(route("7731")).json()["conversations"][0]["session"] == public_id(session)
    for bad in ("", " ", "a\nb", "x" * 201, True, ["a"]):
        assert web.post("/api/run/1/sessions", json={"visitor": bad}).status_code == 400
    in_token = Ticket(project="1", session="s", visitor="v", visitor_id=ID, is_in_token=True)
    assert "7731" not in in_token.signed("secret", "room").partition('"signature"')[0]


async def test_an_agent_learns_the_id_that_its_token_hides_and_names_a_callers_history(configure):
    chain = {"primary": "a:m", "fallback": []}
    configure(chain, {"a": {"base-url": "http://127.0.0.1:1/v1"}}, tools=f"{__name__}:look_up")
    async with aclosing(LocalStore()) as store:
        session = await store.conversations.issue("1", {}, ID)
        for ticket, visitor in (
            ({"session": session, "is_in_token": True}, ID),
            (TELEPHONE, NUMBER),
        ):
            async with roomless_call(FakeModel(["Hello."]), store=store, **ticket) as call:
                assert call.conversation.call_for("turn").visitor == visitor
        assert await store.sessions_of("1", NUMBER) == ["session"]


@pytest.mark.parametrize("transcripts", ["on", "off"])
def test_a_telephone_call_is_found_by_its_number_and_by_its_id(serve, transcripts):
    web = serve(top={"records": {"transcripts": transcripts}})
    store_call(web, "in", ticket=TELEPHONE | {"visitor_id": ID})
    dialled = {"phone": "sip", "is_outbound": True, "context": {"called": NUMBER[1:]}}
    store_call(web, "out", ticket=dialled)
    store_call(web, "page", ticket={"context": {"caller": NUMBER}})
    store_call(web, "elsewhere", project="2", ticket={"visitor_id": ID})
    for withheld in ("anonymous", "+266696687", "0000000000", "1001"):
        store_call(web, withheld, ticket={"phone": "sip", "context": {"caller": withheld}})
        assert calls_of(web, withheld) == []
    for written in (NUMBER, NUMBER[1:], f" {NUMBER[1:]}", "tel:+1 (415) 555-0142"):
        assert calls_of(web, written) == ["in", "out"]
    assert (calls_of(web, ID), calls_of(web, "tel:1001")) == (["in"], ["1001"])
    assert web.get(f"/api/conversations?visitor={NUMBER}").json()["count"] == 2
    is_kept = transcripts == "on"
    assert (b"-7731" in stored_bytes(), b"4155550142" in stored_bytes()) == (is_kept, is_kept)
    web.delete(route(ID))
    assert (calls_of(web, NUMBER), web.get("/api/calls/elsewhere").status_code) == (["out"], 200)


def test_a_visitor_in_a_call_is_not_erased_in_part(serve):
    store_call(web := serve(), "earlier", ticket=TELEPHONE)
    store_call(web, "now", ticket=TELEPHONE, update={"ending": None})
    assert web.delete(route(NUMBER)).json()["error"]["code"] == "call_is_live"
    assert calls_of(web, NUMBER) == ["earlier", "now"]


def test_writes_from_before_the_erasure_are_dropped_but_a_new_call_is_kept(serve, either_database):
    store = (web := serve()).app.state.context.store
    web.delete(route(NUMBER))
    store_call(web, "waited", ticket=TELEPHONE, update={"waited": 60})
    late = NameVisitor(project="1", session="s", visitor=None, keys=[visitor_key(NUMBER)])
    web.portal.call(store.take, late.after(60))
    assert web.get(route(NUMBER)).json()["conversations"] == []
    assert web.portal.call(store.history, "1", "s") is None
    store_call(web, "new", ticket=TELEPHONE)
    assert calls_of(web, NUMBER) == ["new"]


def test_a_recording_goes_when_a_late_write_names_its_erased_visitor(serve):
    store_call(web := serve(), "c")
    store_recording(web, "c", beep(0, 1))
    tend(web)
    assert b"OggS" in stored_bytes()
    web.delete(route(ID))
    store_call(web, "c", ticket={"visitor_id": ID}, update={"waited": 60})
    tend(web)
    assert b"OggS" not in stored_bytes()


def test_staff_export_in_their_own_projects_and_erase_nothing(serve):
    store_call(web := serve(), "c", ticket=TELEPHONE)
    store_call(web, "theirs", project="2", ticket=TELEPHONE)
    staff = token_of("desk")
    assert len(web.get(route(NUMBER), headers=staff).json()["calls"]) == 1
    assert web.get(route(NUMBER, "2"), headers=staff).status_code == 404
    assert web.delete(route(NUMBER), headers=staff).status_code == 403
    assert web.delete(route(NUMBER, "mistyped")).status_code == 404
    assert web.delete(route(NUMBER, "2")).status_code == 204  # it has left the config


def test_a_released_telephone_call_is_found_by_its_number(serve):
    restore(data_dir(), 5, at=WRITTEN_AT + 10**9)
    ticket = Ticket(project="1", session="s1", visitor="v", **TELEPHONE).model_dump_json()
    change(data_dir(), f"UPDATE calls SET ticket = '{ticket}' WHERE id = 'room'")
    web = serve()
    assert "room" in calls_of(web, NUMBER)
    assert web.get("/api/conversations?words=5550142").json()["count"] == 1
