"""`nevermute up`: everything on one machine, until a signal stops it all."""

import asyncio
import logging
import time
from contextlib import ExitStack

from ..config import report
from ..config.environment import setting
from ..errors import SetupError
from ..rooms import LiveKit
from . import livekit_binary
from .children import Child, python_module
from .livekit_server import livekit_server
from .local_host import Need, fetch_leaders, local_host, wants_host
from .ports import LOOPBACK, free_port, listen
from .startup import SUPERVISED, checked_config

log = logging.getLogger(__name__)


def up(port: int) -> None:
    listen(port).close()  # say that it is taken now, not after the downloads
    config = checked_config(Need(speech=True))
    with ExitStack() as stack:
        children: dict[Child, str | None] = {}  # each with the URL that says when it is ready
        livekit = _livekit(stack, children)
        need = Need(speech=livekit is not None)
        if wants_host(config, need):
            config = fetch_leaders(config, need)
            health, host = stack.enter_context(local_host(need.names(config)))
            children[host] = health
        report.describe(config, speech=need.speech)

        env = {SUPERVISED: "1"}
        if livekit:
            env |= {
                "LIVEKIT_URL": livekit.url,
                "LIVEKIT_API_KEY": livekit.api_key,
                "LIVEKIT_API_SECRET": livekit.api_secret,
            }
            health_port = free_port()
            worker = Child(
                "the worker", python_module("agent", "dev", "--port", health_port), env=env
            )
            children[stack.enter_context(worker)] = f"http://{LOOPBACK}:{health_port}"
        web = Child("the web server", python_module("web", "--port", port), env=env)
        children[stack.enter_context(web)] = f"http://{LOOPBACK}:{port}/healthz"

        for child, url in children.items():
            if url:
                child.wait_until_healthy(url)
        how = "" if livekit else " (typed chat only)"
        for project in config.projects.values():
            print(f"Open http://localhost:{port}/run/{project.id}{how}", flush=True)
        while True:
            time.sleep(0.5)
            for child in children:
                child.check()


def _livekit(stack: ExitStack, children: dict[Child, str | None]) -> LiveKit | None:
    """The user's server, which must answer; or else ours, if one can be had."""
    if setting("LIVEKIT_URL"):
        livekit = LiveKit.from_environment()
        asyncio.run(livekit.check())
        return livekit
    try:
        livekit, child = stack.enter_context(livekit_server(livekit_binary.obtain()))
    except SetupError as error:
        log.warning("serving typed chat only: %s", error)
        return None
    children[child] = None
    return livekit
