"""A member of staff sees only their projects, does only what their role allows, and is audited."""

import pytest

from agent.errors import SetupError
from tests.support.staff import bearer, nevermute, token_of
from tests.support.stored_calls import store_call

MASTER = "the-operators-own-long-token"


@pytest.fixture
def web(serve, either_database, monkeypatch):
    other = {"model": "lab:other", "stt": "lab:ears", "tts": "lab:voice"}
    web = serve(top={"projects": {1: {**other, "model": "lab:big"}, 2: other}})
    store_call(web, "own", update={"ending": None, "has_started": True})
    store_call(web, "foreign", project="2", update={"ending": None, "handover": "waiting"})
    store_call(web, "over")
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", MASTER)
    return web


def test_no_route_shows_another_projects_data(web):
    mei = token_of("Mei", "--role", "take-over")
    for path in ("calls", "calls.jsonl", "conversations", "conversations?words=open"):
        answer = web.get(f"/api/{path}", headers=mei).raise_for_status().text
        assert ("own" in answer, "foreign" in answer) == (True, False), path
    for path in ("calls.jsonl?project=2", "conversations?project=2"):
        assert "foreign" not in web.get(f"/api/{path}", headers=mei).text
    for path in ("calls/foreign", "conversations/foreign"):
        assert web.get(f"/api/{path}", headers=mei).status_code == 404
    for action in ("join", "hand-back", "speak"):
        answer = web.post(f"/api/calls/foreign/{action}", json={"text": "Hi"}, headers=mei)
        assert answer.status_code == 404
    assert web.get("/api/trend", headers=mei).json()["whole"]["turns"] == 2
    assert [x["project"] for x in web.get("/api/costs", headers=mei).json()["projects"]] == ["1"]
    assert "lab:other" not in web.get("/api/health", headers=mei).text
    assert "lab:other" in web.get("/api/health", headers=bearer(MASTER)).text


def test_a_role_allows_only_its_own_actions(web):
    mei = token_of("Mei")
    assert web.get("/api/me", headers=mei).json() == {
        "name": "Mei",
        "role": "view",
        "projects": ["1"],
    }
    for method, path in (
        *(("POST", f"/api/calls/own/{action}") for action in ("join", "hand-back", "speak")),
        *(("DELETE", "/api/calls/over"), ("GET", "/metrics"), ("GET", "/api/audit")),
    ):
        assert web.request(method, path, headers=mei).status_code == 403, path
    assert web.post("/api/run/1/sessions", headers=mei).status_code == 401


def test_a_revoked_token_opens_nothing_even_on_loopback(web, monkeypatch):
    mei = token_of(" Émilie  王 ")
    assert nevermute("token", "list") == "Émilie 王: view, in 1"
    nevermute("token", "revoke", "émilie 王")
    monkeypatch.delenv("NEVERMUTE_OPERATOR_TOKEN")
    assert web.get("/api/calls", headers=mei).status_code == 401


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (("create", "MEI", "--project", "1"), "is taken"),
        (("create", "Operator", "--project", "1"), "is taken"),
        (("create", "Leo", "--project", "1,3"), "no project '3'"),
        (("create", " ", "--project", "1"), "printable"),
        (("revoke", "Leo"), "nobody called"),
    ],
)
def test_a_wrong_name_or_project_is_named(serve, words, problem):
    serve()
    token_of("Mei")
    with pytest.raises(SetupError, match=problem):
        nevermute("token", *words)


def test_an_export_is_one_line_of_the_audit_and_names_the_staffs_projects(serve):
    web, mei = serve(), token_of("Mei")
    for query in ("", "?project=1%0Aoperator%09delete"):
        web.get(f"/api/calls.csv{query}", headers=mei)
    subjects = [line.split("\t")[-1] for line in nevermute("audit").splitlines()]
    assert subjects == ["the calls of 1", "the calls of 1 operator delete"]


def test_forgetting_is_audited_unless_the_visitor_does_it(web):
    for call, token in (("own", "secret-own"), ("over", MASTER)):
        web.post("/api/run/1/forget", json={"session": f"secret-{call}"}, headers=bearer(token))
    assert nevermute("audit").split("\t")[1:] == ["operator", "delete", "the words of over"]


def test_the_audit_names_who_did_what(web):
    mei = token_of("Mei", "--role", "TAKE-OVER")
    web.get("/api/calls.jsonl?project=1", headers=mei)
    web.post("/api/calls/own/join", headers=mei)
    web.delete("/api/calls/over", headers=bearer(MASTER)).raise_for_status()
    lines = web.get("/api/audit", headers=bearer(MASTER)).json()
    done = [(x["name"], x["action"]) for x in lines]
    assert done == [("Mei", "export"), ("Mei", "take-over"), ("operator", "delete")]
    assert nevermute("audit").splitlines()[-1].endswith("operator\tdelete\tover")
