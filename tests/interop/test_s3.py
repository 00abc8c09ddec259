"""Recordings in a real S3 server, MinIO."""

import signal
import time

import boto3
import pytest
from fastapi.testclient import TestClient

from agent.config import load_config
from agent.doctor.storage import check_recordings
from agent.launcher.ports import free_port
from tests.support.recordings import beep, decoded, sounds_in, store_recording, tend
from tests.support.staff import nevermute
from tests.support.stored_calls import store_call
from web.access import Access
from web.app import create_app

USER, KEY = "recorder", "a-secret-for-this-test"
CALL = "Café 1.b+c"
AUDIO = f"/api/calls/{CALL}/audio"


@pytest.fixture(scope="module")
def minio(serving):
    address = f"127.0.0.1:{free_port()}"
    settings = {"ROOT_USER": USER, "ROOT_PASSWORD": KEY, "BROWSER": "off", "UPDATE": "off"}
    environment = {f"MINIO_{name}": value for name, value in settings.items()}
    arguments, health = ["server", "--address", address, "data"], "minio/health/cluster"
    with serving("minio", arguments, f"http://{address}/{health}", **environment) as server:
        server.url = f"http://{address}"
        session = boto3.Session(USER, KEY, region_name="us-east-1")
        server.client = session.client("s3", endpoint_url=server.url)
        server.client.create_bucket(Bucket="calls")
        yield server


@pytest.fixture
def keys(minio, configure, monkeypatch, tmp_path):
    """Sets nevermute up for the bucket. It lists what is there."""
    configure(top={"records": {"audio": "on"}})
    monkeypatch.setenv("NEVERMUTE_RECORDINGS", f"s3://calls/{tmp_path.name}/")
    for name, value in {"ENDPOINT": minio.url, "ACCESS_KEY": USER, "SECRET_KEY": KEY}.items():
        monkeypatch.setenv(f"NEVERMUTE_S3_{name}", value)
    return lambda: minio.client.list_objects_v2(Bucket="calls", Prefix=tmp_path.name)["KeyCount"]


def server():
    app = create_app(load_config(), None, Access.for_address("127.0.0.1"))
    return TestClient(app, base_url="http://localhost")


def test_a_recording_is_joined_served_backed_up_and_erased(keys, monkeypatch, tmp_path):
    with server() as web:
        store_call(web, CALL, update={"ending": None})
        store_recording(web, CALL, beep(1, 4), beep(6, 1))
        audio, waveform = web.get(AUDIO).content, web.get(f"/api/calls/{CALL}/waveform").json()
        assert [round(sounds_in(side)[0][0]) for side in decoded(audio)] == [1, 6]
        assert keys() == 3
        store_call(web, CALL)
        tend(web)
        assert keys() == 1
        assert web.get(AUDIO, headers={"Range": "bytes=100-"}).content == audio[100:]
        assert web.get(f"/api/calls/{CALL}/waveform").json() == waveform
        nevermute("backup", "one.zip")
        web.delete(f"/api/calls/{CALL}").raise_for_status()
        assert keys() == 0
    monkeypatch.setenv("NEVERMUTE_DATA_DIR", str(tmp_path / "new"))
    nevermute("restore", "one.zip")
    with server() as web:
        assert (web.get(AUDIO).content, keys()) == (audio, 1)


def test_an_erasure_while_the_bucket_hangs_is_finished_by_the_next_server(keys, minio):
    with server() as web:
        store_call(web, CALL)
        store_recording(web, CALL, beep(0, 1), began=time.time())
        minio.process.send_signal(signal.SIGSTOP)
        try:
            web.delete(f"/api/calls/{CALL}").raise_for_status()
            assert web.get(AUDIO).status_code == 404
        finally:
            minio.process.send_signal(signal.SIGCONT)
    with server() as web:
        tend(web)
    assert keys() == 0


async def test_doctor_tries_the_bucket(keys, monkeypatch):
    assert [(x.status, keys()) for x in await check_recordings(20)] == [("ok", 0)]
    monkeypatch.setenv("NEVERMUTE_S3_SECRET_KEY", "a-wrong-secret")
    (found,) = await check_recordings(20)
    assert (found.status, "SignatureDoesNotMatch" in found.detail) == ("FAIL", True)
