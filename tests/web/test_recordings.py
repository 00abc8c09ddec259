"""Recordings as the web server keeps, serves and erases them."""

import asyncio
import shutil
import stat
import time
from contextlib import aclosing
from pathlib import Path

import numpy as np
import pytest

from agent.config import load_config
from agent.errors import SetupError
from agent.launcher import clean_up
from agent.paths import data_dir
from agent.storage.database import StoreError
from agent.storage.recordings.archive import PlaceError
from agent.storage.recordings.files import CallFiles
from agent.storage.recordings.places import Folder, default_folder, unsent_parts
from agent.storage.recordings.sending import Outbox, send_left_parts
from tests.support.recordings import (
    beep,
    decoded,
    parts_of,
    send_part,
    sounds_in,
    store_recording,
    tend,
)
from tests.support.staff import nevermute, token_of
from tests.support.stored_calls import store_call

AUDIO, LIVE = "/api/calls/one/audio", {"ending": None}


def kept():
    return [file for file in data_dir().glob("*recordings/**/*") if file.is_file()]


def near(*times):
    return pytest.approx(np.array(times, float), abs=0.02)


@pytest.fixture
def web(serve):
    """It has one call, which has ended and has a recording."""
    store_call(web := serve(), "one")
    store_recording(web, "one", beep(1, 4), beep(5.5, 1))
    return web


def test_each_side_is_on_its_channel_before_and_after_the_join(either_database, web):
    before, waveform = web.get(AUDIO), web.get("/api/calls/one/waveform").json()
    assert before.headers["content-type"] == "audio/ogg"
    visitor, agent = decoded(before.content)
    assert (sounds_in(visitor), sounds_in(agent)) == (near((1, 5)), near((5.5, 6.5)))
    steps = np.abs(np.diff(visitor[20_000:76_000].astype(int)))
    assert steps.max() < 1.2 * np.abs(np.diff(beep(0, 1))).max()  # no click between the parts
    assert waveform["seconds"] == 6.54
    assert [waveform["visitor"][n] for n in (10, 50, 100)] == [0, 62, 0]
    assert [waveform["agent"][n] for n in (10, 50, 100)] == [0, 0, 62]
    tend(web)
    assert [stat.S_IMODE(file.stat().st_mode) for file in kept()] == [0o600]
    assert web.get(AUDIO).content == before.content
    assert web.get("/api/calls/one/waveform").json() == waveform


def test_late_repeated_and_damaged_parts_keep_the_clock(serve):
    store_call(web := serve(), "one")
    first, second, third, _, fifth = parts_of(beep(0, 12), b"", time.time())
    for each in (fifth, third, (second[0], b"OggS" + bytes(999)), third):
        assert send_part(web, "one", *each).json() is True
    tend(web)
    send_part(web, "one", *first)
    assert web.get("/api/calls/one").json()["audio_began"] == first[0].first * 0.06
    tend(web)
    assert sounds_in(decoded(web.get(AUDIO).content)[0]) == near((0, 2.4), (4.8, 7.2), (9.6, 12))
    assert send_part(web, "one", first[0], b"not audio").status_code == 400
    assert send_part(web, "not-stored-yet", *first).status_code == 503


def test_a_part_from_a_wrong_clock_adds_no_years_of_silence(web):
    store_recording(web, "one", beep(0, 1), began=time.time() + 1e8)
    tend(web)
    assert web.get("/api/calls/one/waveform").json()["seconds"] == 6.54


@pytest.mark.parametrize("is_joined", [False, True])
def test_ranges(web, is_joined):
    if is_joined:
        tend(web)
    whole = web.get(AUDIO).content
    for wanted, expected in {"0-9": whole[:10], "99-": whole[99:], "-5": whole[-5:]}.items():
        answer = web.get(AUDIO, headers={"Range": f"bytes={wanted}"})
        assert (answer.status_code, answer.content) == (206, expected)
    answer = web.get(AUDIO, headers={"Range": "Bytes=7-99999999"})
    assert answer.headers["content-range"] == f"bytes 7-{len(whole) - 1}/{len(whole)}"
    assert web.get(AUDIO, headers={"Range": f"bytes={len(whole)}-"}).status_code == 416
    for ignored in ("bytes=9-1", "bytes=-", "lines=1-2", "bytes=0-1,5-6"):
        assert web.get(AUDIO, headers={"Range": ignored}).content == whole


def test_listening_is_audited_and_kept_to_the_viewers_projects(web):
    store_call(web, "other", project="2")
    store_recording(web, "other", beep(0, 1))
    store_call(web, "silent")
    token = token_of("Leo")
    for route, audited in (("waveform", []), ("audio", [("Leo", "listen", "one")])):
        for call, status in {"one": 200, "other": 404, "silent": 404}.items():
            assert web.get(f"/api/calls/{call}/{route}", headers=token).status_code == status
        lines = web.get("/api/audit").json()
        assert [(x["name"], x["action"], x["subject"]) for x in lines] == audited


@pytest.mark.parametrize("how", ["delete", "forget"])
@pytest.mark.parametrize("is_down", [False, True])
def test_erasing_reaches_it_and_its_late_parts(either_database, web, monkeypatch, how, is_down):
    def fail(*_):
        raise OSError("down")

    tend(web)
    store_recording(web, "one", beep(0, 1), began=time.time() + 9)
    with monkeypatch.context() as patched:
        if is_down:
            patched.setattr(Folder, "files", fail)
            assert "recordings is down" in web.get(AUDIO).text
        if how == "delete":
            web.delete("/api/calls/one").raise_for_status()
        else:
            web.post("/api/run/1/forget", json={"session": "secret-one"}).raise_for_status()
            assert web.get("/api/calls/one").json()["audio_began"] is None
    assert web.get(AUDIO).status_code == 404
    if is_down:
        tend(web)
    assert send_part(web, "one", *next(parts_of(beep(0, 1), b"", time.time()))).json() is False
    assert kept() == []


def test_an_erasure_that_passes_a_part_on_its_way_still_takes_it(serve, monkeypatch):
    store_call(web := serve(), "one", update=LIVE)
    put = Folder.put

    def put_late(*arguments):
        web.post("/api/run/1/forget", json={"session": "secret-one"}).raise_for_status()
        put(*arguments)

    monkeypatch.setattr(Folder, "put", put_late)
    store_recording(web, "one", beep(0, 1))
    assert kept() == []


def clean_up_after(web, days):
    context = web.app.state.context
    context.store.records.clock = lambda: time.time() + days * 86_400
    web.portal.call(clean_up.delete_old_data, context.config, context.store)
    tend(web)


def test_retention_takes_only_the_recordings_of_expired_calls(either_database, web):
    for days, count in ((29.9999, 1), (30.1, 0)):
        clean_up_after(web, days)
        assert len(kept()) == count


def test_a_call_that_a_webhook_needs_loses_its_audio_on_time(either_database, serve):
    web = serve(top={"records": {"retention": "1d"}})

    async def subscribe():
        await web.app.state.context.store.records.webhooks.subscribe([("1", "call.ended", "crm")])

    web.portal.call(subscribe)
    store_call(web, "one")
    store_recording(web, "one", beep(0, 1))
    for days, count in ((0.9, 1), (1.1, 0)):
        clean_up_after(web, days)
        assert len(kept()) == count
    assert web.get("/api/calls/one").json()["audio_began"] is None
    assert web.get(AUDIO).status_code == 404


@pytest.mark.parametrize("state", ["loose", "joined", "from before labels"])
def test_erasing_and_retention_reach_the_recordings_of_a_damaged_file(serve, state):
    def recorded():
        return {file.parent.name for file in kept()}

    web = serve()
    session = web.post("/api/run/1/sessions", json={}).json()["session"]
    for call, facts in {
        "erased": {"ticket": {"visitor_id": "p-7"}},
        "erased-too": {"session": "secret-erased"},
        "forgotten": {"session": session},
        "other-visitor": {"ticket": {"visitor_id": "p-8"}},
        "other-project": {"ticket": {"visitor_id": "p-7"}, "project": "2"},
    }.items():
        store_call(web, call, **facts)
        store_recording(web, call, beep(0, 1))
    if state != "loose":
        tend(web)
    if state == "from before labels":
        shutil.rmtree(data_dir() / "recording-labels")
        tend(web)
    foreign = next(parts_of(beep(0, 1), b"", time.time()))
    CallFiles(default_folder(), "other-deployment").add(*foreign)
    web.app.state.context.store.records.database.backend.engine.dispose()
    (data_dir() / "records.sqlite").write_bytes(b"not a database" * 1000)
    assert web.get("/api/calls").json()["calls"] == []

    web.delete("/api/run/1/visitors/p-7").raise_for_status()
    web.post("/api/run/1/forget", json={"session": session}).raise_for_status()
    assert recorded() == {"other-visitor", "other-project", "other-deployment"}
    clean_up_after(web, 29.9)
    assert len(recorded()) == 3
    clean_up_after(web, 30.1)
    assert recorded() == {"other-deployment"}
    assert not any((data_dir() / "recording-labels").iterdir())


def test_a_backup_holds_the_recordings(web, serve, monkeypatch, tmp_path):
    audio = web.get(AUDIO).content
    nevermute("backup", "one.zip")
    with pytest.raises(SetupError, match="already has"):
        nevermute("restore", "one.zip")
    monkeypatch.setenv("NEVERMUTE_DATA_DIR", str(tmp_path / "new"))
    monkeypatch.setenv("NEVERMUTE_RECORDINGS", str(Path("one.zip").resolve()))
    with pytest.raises(SetupError, match="nothing was copied"):
        nevermute("restore", "one.zip")
    monkeypatch.delenv("NEVERMUTE_RECORDINGS")
    nevermute("restore", "one.zip")
    assert serve().get(AUDIO).content == audio


@pytest.mark.parametrize(
    ("records", "environment", "message"),
    [
        ("{audio: on, transcripts: off}", {}, "a recording holds them all"),
        ("{audio: on}", {"DATABASE_URL": "postgresql://db/x"}, "a place that they all share"),
        ("{audio: on}", {"RECORDINGS": "recordings"}, "full path"),
        ("{audio: on}", {"RECORDINGS": "S3://calls"}, "set NEVERMUTE_S3_ACCESS_KEY and"),
    ],
)
def test_a_set_up_that_would_leak_or_lose_is_refused(monkeypatch, records, environment, message):
    Path("nevermute.yaml").write_text(f"records: {records}")
    for name, value in environment.items():
        monkeypatch.setenv(f"NEVERMUTE_{name}", value)
    with pytest.raises(SetupError, match=message):
        load_config()


@pytest.mark.parametrize("is_erased", [False, True])
def test_parts_that_could_not_be_sent_outlive_their_agent(serve, is_erased):
    async def fail(*_):
        raise StoreError("down")

    async def hold_call():
        async with aclosing(Outbox("one", fail)) as outbox:
            outbox.start()
            for each in parts_of(beep(1, 4), b"", time.time()):
                outbox.add(*each)

    store_call(web := serve(), "one")
    if is_erased:
        web.delete("/api/calls/one").raise_for_status()
    asyncio.run(hold_call())
    tend(web)
    assert len(kept()) == (not is_erased)
    assert is_erased or sounds_in(decoded(web.get(AUDIO).content)[0]) == near((1, 5))


def test_a_storage_that_is_down_keeps_no_erased_or_expired_part_waiting(monkeypatch):
    async def send(call, *_):
        if call != "erased":
            raise PlaceError("down")
        return False

    for call, age in (ages := {"wanted": 0, "erased": 0, "old": 120}).items():
        CallFiles(unsent_parts(), call).add(*next(parts_of(beep(0, 1), b"", time.time() - age)))
    monkeypatch.setattr(Folder, "folders", lambda *_: list(ages))
    with pytest.raises(PlaceError):
        asyncio.run(send_left_parts(send, retention=60))
    assert [file.parent.name for file in kept()] == ["wanted"]


def test_erasing_a_visitor_reaches_their_recordings(serve):
    web = serve()
    session = web.post("/api/run/1/sessions", json={"visitor": "p-7"}).json()["session"]
    store_call(web, "one", session=session)
    store_recording(web, "one", beep(0, 1))
    tend(web)
    assert kept()
    web.delete("/api/run/1/visitors/p-7").raise_for_status()
    assert kept() == []
