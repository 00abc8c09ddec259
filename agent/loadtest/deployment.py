"""A temporary deployment on stand-in services. It uses none of the user's keys or settings."""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, get_args

from pydantic import BaseModel

from model_layer.network import client_for

from ..client.carrier import Carrier
from ..errors import SetupError
from ..launcher import livekit_binary
from ..launcher.livekit_server import livekit_server
from ..launcher.ports import LOOPBACK, free_port
from ..launcher.processes import Child, python_module
from ..rooms.server_api import LiveKit
from . import stand_ins
from .stand_ins import Condition, Faults, Service, Tally

PROJECT = "1"

_PHONE_TOKEN = "TWILIO_AUTH_TOKEN"
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH")


class Deployment:
    def __init__(self, folder: Path, project: Mapping[str, object] | None = None) -> None:
        """`project` holds settings that are added to those of the one project."""
        self._folder = folder
        self.stand_in_port = free_port()
        self.stand_in_url = f"http://{LOOPBACK}:{self.stand_in_port}"
        self.livekit: LiveKit | None = None
        self.environment = {"NEVERMUTE_DATA_DIR": str(folder), _PHONE_TOKEN: secrets.token_hex()}
        """What each process that is started from now on gets."""
        self.children: dict[str, Child] = {}
        (folder / "nevermute.yaml").write_text(
            json.dumps(_config(self.stand_in_url, project or {}))
        )

    def carrier(self, web_urls: Sequence[str]) -> Carrier:
        return Carrier(web_urls, PROJECT, self.environment[_PHONE_TOKEN])

    async def make(self, condition: Condition, service: Service = "model") -> None:
        """Set how the primary stand-in of this service behaves from now on."""
        async with client_for(self.stand_in_url, timeout=10) as http:
            await http.put(f"conditions/{service}", json=condition)

    async def set_faults(self, faults: Faults) -> None:
        """Set how the primary speech-to-speech stand-in fails from now on."""
        async with client_for(self.stand_in_url, timeout=10) as http:
            await http.put("faults", json=faults.model_dump())

    async def tally(self) -> Tally:
        async with client_for(self.stand_in_url, timeout=10) as http:
            return Tally.model_validate_json((await http.get("tally")).content)

    @contextmanager
    def livekit_server(self) -> Iterator[LiveKit]:
        program = livekit_binary.obtain().absolute()
        with ExitStack() as stack:
            with self.isolated():
                livekit, child = stack.enter_context(livekit_server(program))
            self.children[child.name] = child
            self.livekit = livekit
            self.environment |= livekit.environment
            yield livekit

    @contextmanager
    def worker(self) -> Iterator[None]:
        """Run a production worker that accepts every call, so that overload shows as delay."""
        command = python_module("agent", "start", "--port", port := free_port())
        uncapped = {"NEVERMUTE_MAX_CALLS": "10000"}
        with self.running("the worker", command, f"http://{LOOPBACK}:{port}", uncapped):
            yield

    @contextmanager
    def web_server(self) -> Iterator[str]:
        url = f"http://{LOOPBACK}:{(port := free_port())}"
        with self.running("the web server", python_module("web", "--port", port), f"{url}/healthz"):
            yield url

    @contextmanager
    def running(
        self, name: str, command: list[str], health_url: str, env: Mapping[str, str] | None = None
    ) -> Iterator[None]:
        with self.isolated():
            log_file = self._folder / f"{name}.log"
            env = {**self.environment, **(env or {})}
            child = Child(name, command, health_url, env=env, log_file=log_file)
        self.children[name] = child
        with child:
            child.wait_until_healthy()
            yield

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """A process started in this block gets none of the user's keys, `.env` or config."""
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name not in _INHERITED}
        try:
            with chdir(self._folder):
                yield
        finally:
            os.environ.update(hidden)


@contextmanager
def open_deployment(
    clips: Sequence[Path] = (), project: Mapping[str, object] | None = None
) -> Iterator[Deployment]:
    with TemporaryDirectory(prefix="nevermute-lab-") as folder:
        deployment = Deployment(Path(folder), project)
        command = python_module(stand_ins.__name__, deployment.stand_in_port, *clips)
        with deployment.running("the stand-ins", command, f"{deployment.stand_in_url}/tally"):
            yield deployment


def _config(url: str, settings: Mapping[str, object]) -> dict[str, object]:
    free = {"*": {"price": {"input": 0, "output": 0}}}
    providers = {
        role: {"base-url": f"{url}/{role}/v1", "models": free} for role in ("primary", "backup")
    }
    project = {
        "greeting": "",
        "model": {"primary": "primary:stand-in", "fallback": "backup:stand-in"},
        "stt": ["primary:stand-in-ears", "backup:stand-in-ears"],
        "tts": ["primary:stand-in-voice", "backup:stand-in-voice"],
        "phone": {"twilio": {"auth-token-env": _PHONE_TOKEN}},
        **settings,
    }
    return {"providers": providers, "projects": {PROJECT: project}}


class Change(BaseModel):
    at: float
    condition: Condition

    @classmethod
    def parse(cls, written: str, duration: float) -> Self:
        conditions = get_args(Condition)
        if not (found := re.fullmatch(rf"(\d+(?:\.\d+)?)s?:({'|'.join(conditions)})", written)):
            raise SetupError(
                f"--at takes SECONDS:WHAT, such as 20:break, not {written!r}; "
                f"WHAT is one of {', '.join(conditions)}"
            )
        if float(found[1]) >= duration:
            raise SetupError(f"--at {written} comes after the test's {duration:g} s")
        return cls.model_validate({"at": found[1], "condition": found[2]})


async def follow(schedule: Sequence[Change], deployment: Deployment) -> None:
    clock = asyncio.get_running_loop().time
    began = clock()
    for change in sorted(schedule, key=lambda change: change.at):
        await asyncio.sleep(began + change.at - clock())
        await deployment.make(change.condition)
