"""A backup of a running server, restored elsewhere, serves the same data."""

import itertools
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent.errors import SetupError
from agent.paths import data_dir
from agent.storage.database import Database, StoreError
from tests.support.released import restore, restore_postgres
from tests.support.staff import nevermute, token_of
from tests.support.stand_in import says
from tests.support.stored_calls import store_call, store_odd_calls


@pytest.fixture
def move(monkeypatch, tmp_path, request):
    """Goes on with an empty store."""

    def move(kind="sqlite"):
        monkeypatch.setenv("NEVERMUTE_DATA_DIR", str(tmp_path / "new"))
        url = request.getfixturevalue("postgres").new_database() if kind == "postgres" else ""
        monkeypatch.setenv("NEVERMUTE_DATABASE_URL", url)

    return move


@pytest.mark.parametrize("target", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_a_restored_server_has_the_records_conversations_and_tokens(
    serve, lab, either_database, move, target
):
    lab.script("big", says("Hello, Mei."))
    store_odd_calls(old := serve())
    session = old.post("/api/run/1/say", json={"text": "I am Mei."}).json()["session"]
    token, exported = token_of("Leo"), old.get("/api/calls.jsonl").text
    nevermute("backup", "one.zip")
    assert stat.S_IMODE(Path("one.zip").stat().st_mode) == 0o600
    move(target)
    assert "calls: 7" in nevermute("restore", "one.zip")
    new = serve()
    assert new.get("/api/calls.jsonl").text == exported
    assert new.get("/api/me", headers=token).json()["name"] == "Leo"
    new.post("/api/run/1/say", json={"text": "Who am I?", "session": session}).raise_for_status()
    assert "I am Mei." in str(lab.seen[-1].body)
    store_call(new, "later")
    assert len(new.get("/api/conversations?words=open").json()["conversations"]) == 4


def test_a_backup_taken_during_writes_has_only_whole_calls(serve, either_database, move):
    store_call(web := serve(), "first")
    with ThreadPoolExecutor(1) as thread:
        backing_up = thread.submit(nevermute, "backup", "one.zip")
        for number in itertools.takewhile(lambda _: not backing_up.done(), range(500)):
            store_call(web, f"call-{number}")
    backing_up.result()
    move()
    nevermute("restore", "one.zip")
    calls = (new := serve()).get("/api/calls").json()["calls"]
    turns = [new.get(f"/api/calls/{call['id']}").json()["turns"] for call in calls]
    assert {(len(each), len(each[0]["steps"])) for each in turns} == {(1, 1)}


def test_a_backup_is_audited_but_needs_no_room_for_that(
    serve, either_database, monkeypatch, caplog
):
    async def fail(*_):
        raise StoreError("the disk is full")

    store_call(web := serve(), "one")
    nevermute("backup", "one.zip")
    with pytest.raises(SetupError, match="exists"):
        nevermute("backup", "one.zip")
    lines = [(x["name"], x["action"], x["subject"]) for x in web.get("/api/audit").json()]
    assert lines == [("operator", "export", "a backup of all stored data")]
    monkeypatch.setattr(Database, "change", fail)
    assert "calls: 1" in nevermute("backup", "two.zip")
    assert "this backup is not in the audit" in caplog.text


def test_a_backup_does_not_migrate_an_earlier_releases_data(either_database):
    if either_database == "postgres":
        restore_postgres(os.environ["NEVERMUTE_DATABASE_URL"])
    else:
        restore(data_dir(), 5)
    for _ in range(2):
        with pytest.raises(SetupError, match="an earlier release"):
            nevermute("backup")


def test_nothing_is_overwritten_and_a_bad_file_is_named(serve, move):
    store_call(serve(), "one")
    nevermute("backup", "one.zip")
    Path("cut.zip").write_bytes(Path("one.zip").read_bytes()[:-200])
    for words, problem in (
        (("backup", "one.zip"), "exists"),
        (("backup", "missing/one.zip"), "cannot use"),
        (("restore", "one.zip"), "already has"),
        (("restore", "cut.zip"), "is damaged"),
        (("restore", "missing.zip"), "missing.zip: No such file"),
    ):
        with pytest.raises(SetupError, match=problem):
            nevermute(*words)
    move()
    with pytest.raises(SetupError, match="nothing to back up"):
        nevermute("backup")
    assert not [*Path().rglob("*.partial")]
