"""Finding a bad call among many, and deleting a whole conversation."""

import json

import pytest

from agent.storage.schema import NO_WORKER
from tests.support.stand_in import fails, says
from tests.support.stored_calls import store_call, store_odd_calls


@pytest.fixture
def web(serve, either_database):
    return serve()


def listed(web, **query):
    page = web.get("/api/conversations", params=query).raise_for_status().json()
    return [each["id"] for each in page["conversations"]], page


def test_each_filter_finds_its_calls(web):
    store_call(web, "good")
    store_odd_calls(web)
    store_call(web, "dead", heard="I’m 等著", update={"ending": NO_WORKER})
    assert listed(web)[1]["conversations"][0]["outcomes"]["lost"] == 1
    for query, found in (
        ({"outcome": "failed"}, ["dead", "unheard", "failed"]),
        ({"outcome": "lost"}, ["dead"]),
        ({"words": "i'm 等着"}, ["dead"]),
        ({"outcome": "unheard"}, ["unheard"]),
        ({"outcome": "fallback"}, ["backup"]),
        ({"outcome": "slow"}, ["slow"]),
        ({"outcome": "drill"}, ["drilled"]),
        ({"outcome": "handover"}, ["person"]),
        ({"slower_than": 1}, ["slow"]),
        ({"project": "2"}, ["person"]),
        ({"words": "請問 退款"}, ["backup"]),
        ({"words": " vegan café"}, ["slow"]),
        ({"words": "%"}, ["slow"]),
        ({"words": "_ ' \\ \0"}, []),
        ({"words": "退款", "outcome": "failed"}, []),
        ({"until": "2020-01-01"}, []),
        ({"since": "2999-01-01"}, []),
    ):
        ids, page = listed(web, **query)
        assert (ids, page["count"]) == (found, len(found)), query
        exported = web.get("/api/calls.jsonl", params=query).text.splitlines()
        assert [json.loads(line)["id"] for line in exported] == found[::-1], query
        assert len(web.get("/api/calls.csv", params=query).text.splitlines()) == 1 + len(found)
    assert "secret" not in str(listed(web))


def test_a_parameter_that_cannot_be_used_is_an_error_that_names_it(serve):
    web = serve(extract={"booked": "boolean", "party": "int"})
    for route in ("conversations", "calls.jsonl", "calls.csv", "fields", "calls", "audit", "trend"):
        for query in (
            *("outcome=odd", "booked=true", "field.boked=true", "field.booked=maybe", "visitor="),
            *(
                "field.party=2.5",
                "slower_than=nan",
                "since=soon",
                "project=1&project=2",
                "before=x",
            ),
        ):
            answer = web.get(f"/api/{route}?{query}")
            assert answer.status_code == 400, (route, query)
            assert answer.json()["error"]["message"].startswith(query.partition("=")[0])


def test_a_search_shows_where_it_found_a_turn_a_context_or_an_id(web):
    guest = {"context": {"guest": {"name": "Ada Straße"}, "room": 412}}
    store_call(web, "nevermute-1-0a412b77c9", heard=f"{'嗯' * 99}請問可以退款嗎{'！' * 200}")
    store_call(web, "guest", ticket=guest)
    for words, call, shown in (
        ("退款 请问", "nevermute-1-0a412b77c9", f"…{'嗯' * 30}[請問]可以[退款]嗎{'！' * 103}…"),
        ("412", "guest", "Ada Straße, [412]"),
        ("STRASSE", "guest", "Ada [Straße], 412"),
        ("open nine", "guest", "When do you [open]? — At [nine]."),
        ("guest", "guest", "[guest]"),
        (" 0A412B77C9", "nevermute-1-0a412b77c9", "nevermute-1-[0a412b77c9]"),
    ):
        (found,) = listed(web, words=words)[1]["conversations"]
        marked = (f"[{x['text']}]" if x["is_match"] else x["text"] for x in found["snippet"])
        assert (found["id"], "".join(marked)) == (call, shown)
    web.post("/api/run/1/forget", json={"session": "secret-guest"})
    assert listed(web, words="ada")[0] == []


def test_each_handover_keeps_its_time_and_reason_and_a_typed_one_waits(web):
    states = [("waiting", "a refund"), ("joined", ""), ("returned", ""), ("joined", "")]
    for state, reason in states:
        store_call(web, "c", update={"handover": state, "handover_reason": reason, "ending": None})
    store_call(web, "typed", update={"kind": "typed", "handover": "waiting", "ending": None})
    call = web.get("/api/calls/c").json()
    assert [(each["state"], each["reason"]) for each in call["handovers"]] == states
    assert call["began"] <= call["handovers"][0]["at"] < call["handovers"][3]["at"]
    assert (call["handover_reason"], listed(web)[1]["waiting"]) == ("a refund", ["typed"])
    web.post("/api/run/1/forget", json={"session": "secret-c"})
    assert "refund" not in web.get("/api/calls/c").text


def test_a_drill_is_no_failure_in_the_trend_or_the_metrics(web):
    store_odd_calls(web)
    whole = web.get("/api/trend").json()["whole"]
    assert [whole[key] for key in ("turns", "failed", "drills", "p50", "p95")] == [
        5,
        2,
        1,
        0.9,
        4.2,
    ]
    metrics = web.get("/metrics").text
    assert 'outcome="drill",project="1",source="speech"} 1.0' in metrics
    assert 'outcome="failed",project="1",source="speech"} 2.0' in metrics


def test_pages_go_both_ways_by_last_activity(web, monkeypatch):
    for number in range(105):
        store_call(web, f"c{number}")
    store_call(web, "again", session="secret-c0")
    first, page = listed(web)
    assert (first[:2], page["newer"]) == (["c0", "c104"], None)
    second, page = listed(web, before=page["older"])
    third, page = listed(web, before=page["older"])
    assert (len({*first, *second, *third}), page["older"]) == (105, None)
    for wanted in (second, first):
        found, page = listed(web, after=page["newer"])
        assert (found, page["count"]) == (wanted, 105)
    assert listed(web, words="nine")[1]["count"] == 105
    monkeypatch.setattr("agent.storage.call_filter._MOST_COUNTED", 100)
    page = listed(web, words="nine")[1]
    assert (page["count"], page["count_is_capped"]) == (100, True)


def test_a_conversation_is_deleted_whole_and_never_under_a_live_call(web):
    store_call(web, "other")
    for call, update in (("typed", {"kind": "typed"}), ("middle", {}), ("last", {"ending": None})):
        store_call(web, call, session="s", update=update)
    whole = web.get("/api/conversations/middle").json()
    assert (whole["id"], whole["turn_count"], whole["cost"]) == ("typed", 3, pytest.approx(0.03))
    assert web.delete("/api/calls/middle").status_code == 409
    store_call(web, "last", session="s")
    assert web.delete("/api/calls/middle").status_code == 204
    assert (listed(web)[0], listed(web, words="nine")[0]) == (["other"], ["other"])


def test_health_says_what_is_known(serve, lab):
    lab.script("big", fails(500))
    lab.script("small", says("Hi."))
    web = serve(model={"fallback": ["openai:gpt", "lab:small", "lab:unused"], "max-attempts": 1})
    web.post("/api/run/1/say", json={"text": "Hello"})
    rows = [row for row in web.get("/api/health").json() if row["kind"] == "model"]
    assert [row["state"] for row in rows] == ["failed", "no_key", "answered", "unchecked"]
    assert 0 <= rows[0]["failed_ago"] < 60
    assert 0 <= rows[2]["answered_ago"] < 60
