import os
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.needs import need
from tests.support.processes import eventually, running

INSTALLED = Path(__file__).parents[2] / ".interop"


@pytest.fixture(scope="session")
def serving(tmp_path_factory):
    """Runs a program that `make setup-interop` installed, until its health route answers."""

    @contextmanager
    def serving(name, arguments, health, **environment):
        folders = os.pathsep.join([*map(str, INSTALLED.glob("*/bin")), os.environ["PATH"]])
        need(program := shutil.which(name, path=folders), f"{name} is not installed")
        folder = tmp_path_factory.mktemp(name)
        command, environment = [program, *map(str, arguments)], environment | {"HOME": str(folder)}

        def is_up():
            with suppress(httpx.HTTPError):
                return httpx.get(health, trust_env=False).is_success

        with running(command, folder / "log", env=environment, cwd=folder) as server:
            eventually(lambda: server.process.poll() is not None or is_up(), 120)
            assert is_up(), server.log
            yield server

    return serving
