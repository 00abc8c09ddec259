"""Commands that run servers. Each imports what it needs when called, to keep the others quick."""

import asyncio
import logging
import time
from typing import Annotated
from urllib.parse import urlsplit

import typer

from model_layer.vendors import BUILT_IN

from .. import local, logs
from ..config import defaults, load_config
from ..config.chains import NO_LOCAL_EXTRA
from ..config.environment import count_setting, setting
from ..errors import SetupError
from ..stack.last_good import starting_config
from ..stack.local_host import Need, fetch_leaders, local_host
from ..stack.startup import running_config

log = logging.getLogger(__name__)

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
HealthPort = Annotated[
    int, typer.Option(min=0, max=65535, help="For health checks, on loopback; 0 is any free one.")
]

_LOCAL_PORT = urlsplit(BUILT_IN["local"].base_url).port or 0


def up(
    port: Port = 8080,
    lan: Annotated[
        bool, typer.Option("--lan", help="Serve phones and others on this network, over HTTPS.")
    ] = False,
) -> None:
    """Run everything: a LiveKit server, the local models, the worker and the web server."""
    from ..stack.up import up

    up(port, on_lan=lan)


def dev(port: HealthPort = 0) -> None:
    """Run the worker alone against LIVEKIT_URL, taking every call."""
    _work(production=False, health_port=port)


def start(port: HealthPort = 0) -> None:
    """Run the worker for production: it refuses calls under load, and drains on SIGTERM."""
    _work(production=True, health_port=port)


def download(
    everything: Annotated[
        bool, typer.Option("--all", help="Also every default model, whatever the config uses.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Ask again for models that have a substitute in use.")
    ] = False,
) -> None:
    """Download the LiveKit server and the local models now."""
    from ..stack import livekit_binary

    config = load_config()
    names = Need(speech=True).names(config) if config.hosts_local_models else []
    if everything:
        names += [spec.removeprefix("local:") for spec in defaults.LOCAL_MODELS]
    if names and not local.installed():
        raise SetupError(NO_LOCAL_EXTRA)
    for name in config.replaced if retry else ():
        local.download(name)
    substitutes = {local.CATALOG[name].substitute for name in names if not local.is_cached(name)}
    wanted = [name for name in dict.fromkeys(names) if name not in substitutes]
    missing = [name for name in wanted if not local.obtain(name)]
    if everything or not setting("LIVEKIT_URL"):
        livekit_binary.obtain()
    if missing:
        raise SetupError(f"could not download {', '.join(missing)}")


def host_local_models(port: Port = _LOCAL_PORT) -> None:
    """Run the local models alone, for several workers or programs to share."""
    if not local.installed():
        raise SetupError(NO_LOCAL_EXTRA)
    need = Need(speech=True)
    if not (names := need.names(fetch_leaders(load_config(), need))):
        raise SetupError("the config uses no local model")
    with local_host(names, port) as (health, host):
        host.wait_until_healthy(health)
        log.info("serving %s at %s", ", ".join(names), health.replace("/healthz", "/v1"))
        while True:
            time.sleep(0.5)
            host.check()


def _work(*, production: bool, health_port: int) -> None:
    from ..call.entry import start_fork_server
    from ..rooms import LiveKit
    from ..stack.ports import listen

    logs.configure(production=production)
    count_setting("NEVERMUTE_MAX_CALLS")
    need = Need(speech=True)
    config = starting_config(need)
    listen(health_port).close()
    livekit = LiveKit.from_environment()
    asyncio.run(livekit.check())
    start_fork_server()
    with running_config(config, need) as config:
        from ..worker import serve

        asyncio.run(serve(config, livekit, production=production, health_port=health_port))
