from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from agent.config import load_config
from web.access import Access
from web.app import create_app


@pytest.fixture(autouse=True)
def _quick_shutdown(monkeypatch):
    """An application that stops waits for one step of its config watcher."""
    monkeypatch.setattr("agent.launcher.reloading._QUIET_MS", 20)


@pytest.fixture
def serve(configure):
    """The application with no LiveKit server, on a config made from the arguments."""
    with ExitStack() as stack:

        def serve(address="127.0.0.1", **settings):
            configure(**settings)
            app = create_app(load_config(), None, Access.for_address(address))
            return stack.enter_context(TestClient(app, base_url="http://localhost"))

        yield serve
