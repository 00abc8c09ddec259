"""Real calls: a real LiveKit server, the real worker, and real audio."""

from contextlib import ExitStack

import pytest

from agent.config import local_models
from agent.config.defaults import LOCAL_MODELS
from agent.launcher import livekit_binary
from agent.launcher.livekit_server import livekit_server
from agent.launcher.ports import free_port
from tests.support.needs import need
from tests.support.processes import python, running
from tests.support.stand_in import hears, hums


@pytest.fixture(scope="session")
def livekit_program():
    need(program := livekit_binary.find(), "there is no LiveKit server: run `make setup`")
    return program


@pytest.fixture(scope="session")
def cached_models():
    need(local_models.installed(), "the local extra is not installed")
    for spec in LOCAL_MODELS:
        names = local_models.candidates(spec.removeprefix("local:"))
        need(any(map(local_models.is_cached, names)), f"{spec} is not cached: run `make setup`")


@pytest.fixture
def start(tmp_path):
    """Starts one of the product's commands, and waits for a line from it."""
    with ExitStack() as stack:

        def start(module, *arguments, until):
            log = tmp_path / f"{module}-{free_port()}.log"
            started = stack.enter_context(running(python(module, *arguments), log))
            started.wait_for(until)
            return started

        yield start


@pytest.fixture
def up(start, livekit_program):
    def up():
        port = free_port()
        stack = start("agent", "up", "--port", port, until=f"Open http://localhost:{port}/run/1")
        stack.url = f"http://127.0.0.1:{port}"
        return stack

    return up


@pytest.fixture
def livekit(livekit_program, monkeypatch):
    """A server started apart, and named in the environment."""
    with livekit_server(livekit_program) as (server, _):
        monkeypatch.setenv("LIVEKIT_URL", server.url)
        monkeypatch.setenv("LIVEKIT_API_KEY", server.api_key)
        monkeypatch.setenv("LIVEKIT_API_SECRET", server.api_secret)
        yield server


@pytest.fixture
def web(start, livekit):
    def web():
        port = free_port()
        start("web", "--port", port, until="serving http")
        return f"http://127.0.0.1:{port}"

    return web


@pytest.fixture
def worker(start, lab, livekit):
    lab.script("ears", hears("What is the capital of France?"))
    lab.script("voice", hums())
    return lambda: start("agent", "dev", until="registered worker")
