"""A damaged file, or a database that is down, stops nobody from calling."""

import os

import pytest

from agent.errors import SetupError
from agent.paths import data_dir
from agent.storage import LocalStore
from tests.support.postgres import postgres_server
from tests.support.processes import eventually
from tests.support.stand_in import says

SAY, HELLO = "/api/run/1/say", {"text": "Hello"}


@pytest.fixture(autouse=True)
def _model(lab):
    lab.script("big", says("Hi."))


def truncate(path):
    os.truncate(path, 6000)


def overwrite_all(path):
    path.write_bytes(b"not a database" * 1000)


def overwrite_later_pages(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xab" * (len(data) - 4096))


@pytest.mark.parametrize("name", ["records", "conversations"])
@pytest.mark.parametrize("damage", [truncate, overwrite_all, overwrite_later_pages])
async def test_a_damaged_file_is_set_aside_whole(serve, name, damage, caplog):
    await LocalStore().aclose()
    damage(path := data_dir() / f"{name}.sqlite")
    damaged, web = path.read_bytes(), serve()

    session = web.post(SAY, json=HELLO).json()["session"]
    assert web.post(SAY, json=HELLO | {"session": session}).json()["reply"] == "Hi."
    assert eventually(lambda: web.get("/api/calls").json()["calls"][0]["turn_count"] == 2)
    assert web.get("/readyz").status_code == 200
    (kept,) = data_dir().glob(f"{name}.damaged-*.sqlite")
    assert (kept.read_bytes(), caplog.text.count("DAMAGED")) == (damaged, 1)


def test_a_server_follows_when_another_process_replaces_the_file(serve):
    web = serve()
    web.post(SAY, json=HELLO)
    assert 'source="text"} 1.0' in web.get("/metrics").text
    for path in data_dir().glob("records.sqlite*"):
        path.rename(f"{path}.old")
    web.post(SAY, json=HELLO)
    assert len(web.get("/api/calls").json()["calls"]) == 1
    assert 'source="text"} 2.0' in web.get("/metrics").text


@pytest.mark.slow
def test_a_visitor_is_answered_while_postgres_is_down_and_is_stored_later(serve, monkeypatch):
    with postgres_server() as postgres:
        monkeypatch.setenv("NEVERMUTE_DATABASE_URL", postgres.new_database())
        web = serve()
        postgres.kill()
        answer = web.post(SAY, json=HELLO).json()
        assert answer["reply"] == "Hi."
        refusal = web.get("/readyz")
        assert (refusal.status_code, web.get("/healthz").status_code) == (503, 200)
        assert "127.0.0.1" not in refusal.text
        postgres.start()
        assert web.post(SAY, json=HELLO | {"session": answer["session"]}).status_code == 200
        assert web.get("/api/calls").json()["calls"][0]["turn_count"] == 2
        assert web.get("/readyz").status_code == 200


@pytest.mark.parametrize("url", ["mysql://me:secret@host/db", "secret", "postgresql://h:secret/db"])
def test_a_wrong_url_is_named_without_its_password(url, monkeypatch):
    monkeypatch.setenv("NEVERMUTE_DATABASE_URL", url)
    with pytest.raises(SetupError, match="must look like") as refusal:
        LocalStore()
    assert "secret" not in str(refusal.value)
