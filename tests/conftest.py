import gc
import os
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
import yaml
from hypothesis import HealthCheck, settings

from agent.launcher.livekit_server import USUAL_MEDIA_PORT, USUAL_PORT
from tests.support.postgres import postgres_server
from tests.support.stand_in import StandIn

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

_THE_USERS_OWN = re.compile(
    r"_API_KEY$|_PROXY$|^LIVEKIT_|^REDIS_URL$|^NEVERMUTE_(?!CACHE_DIR)", re.IGNORECASE
)


def pytest_configure(config):
    """Takes LiveKit's usual ports, or two tests that start at once would both find them free."""
    for port, kind in ((USUAL_PORT, socket.SOCK_STREAM), (USUAL_MEDIA_PORT, socket.SOCK_DGRAM)):
        config.add_cleanup((holder := socket.socket(type=kind)).close)
        with suppress(OSError):
            holder.bind(("", port))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Real calls mostly wait. So two processes hold them first, while a third begins on the rest.
    items.sort(key=lambda item: item.path.parent.name != "calls")
    for number, item in enumerate(items):
        folder = item.path.parent.name
        rest = "rest-local" if folder == "local" else f"rest-{folder}-{item.path.stem}"
        item.add_marker(
            pytest.mark.xdist_group(f"calls{number % 2}" if folder == "calls" else rest)
        )
        if item.get_closest_marker("looptime"):  # by default it runs 42 empty cycles for each step
            item.add_marker(pytest.mark.looptime(noop_cycles=1))


def pytest_runtest_setup(item):
    """The third process gives way, since a call's audio cannot wait."""
    if "@rest-" in item.nodeid and not os.nice(0):
        os.nice(5)


def pytest_collection_finish():
    """Sweeping all that the tests import would pause one for longer than some of their timeouts."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _nothing_of_the_users(tmp_path, monkeypatch):
    """No test sees a real key, config or conversation, so none can reach a real provider."""
    kept = {name: value for name, value in os.environ.items() if not _THE_USERS_OWN.search(name)}
    with mock.patch.dict(os.environ, kept, clear=True):
        os.environ["NEVERMUTE_DATA_DIR"] = str(tmp_path / "data")
        monkeypatch.chdir(tmp_path)
        yield


@pytest.fixture(autouse=True)
def _no_earlier_project(monkeypatch):
    """Many tests' projects have a module with the same name, such as `desk`."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    usual_path, earlier = {*sys.path}, {*sys.modules}
    yield
    added = {Path(each).resolve() for each in sys.path if each not in usual_path}
    for name in sys.modules.keys() - earlier if added else ():
        if Path(getattr(sys.modules[name], "__file__", None) or "/").parent in added:
            del sys.modules[name]


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def either_database(request, monkeypatch):
    """Runs a test on SQLite, and again on a real PostgreSQL."""
    if request.param == "postgres":
        monkeypatch.setenv("NEVERMUTE_DATABASE_URL", request.getfixturevalue("postgres_url"))
    return request.param


@pytest.fixture
def lab():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def configure(lab):
    """Writes a config whose project 1 runs on the stand-in, but for what is passed."""

    def write(model=None, providers=None, top=None, **project):
        chain = {"primary": "lab:big", "fallback": "lab:small", "hedge-after": "off"}
        project = {
            "greeting": "",
            "stt": "lab:ears",
            "tts": "lab:voice",
            "embeddings": "off",
        } | project
        config = {
            "providers": {"lab": {"base-url": lab.url}} | (providers or {}),
            "projects": {1: project | {"model": chain | {"backoff": "10ms"} | (model or {})}},
        }
        Path("nevermute.yaml").write_text(yaml.safe_dump(config | (top or {})))

    return write
