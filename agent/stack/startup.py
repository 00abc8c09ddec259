"""What every long-running command does first."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .. import logs
from ..config import Config, load_config, load_dotenv, report
from ..config.environment import setting
from ..errors import SetupError
from .children import Stopped, stop_on_signals
from .local_host import Need, fetch_leaders, local_host, wants_host

log = logging.getLogger(__name__)

SUPERVISED = "NEVERMUTE_SUPERVISED"  # set by `up`, which has described the config already


@contextmanager
def command() -> Iterator[None]:
    """Read `.env`, set up logging and signals, and end a `SetupError` with its message alone."""
    try:
        stop_on_signals()
        _read_dotenv()
        logs.configure()
        _bypass_proxies_on_loopback()
        yield
    except SetupError as error:
        raise SystemExit(f"error: {logs.redact(str(error))}") from None
    except Stopped:
        pass


def checked_config(need: Need) -> Config:
    config = load_config()
    report.check(config, need.projects(config), speech=need.speech)
    return config


@contextmanager
def running_config(config: Config, need: Need, *, describe: bool = True) -> Iterator[Config]:
    """The config with its local models downloaded and served, for as long as it is held."""
    with ExitStack() as stack:
        if wants_host(config, need):
            health, host = stack.enter_context(local_host(need.names(fetch_leaders(config, need))))
            host.wait_until_healthy(health)
            config = load_config()
        if describe and not setting(SUPERVISED):
            report.describe(config, speech=need.speech)
        yield config


def _read_dotenv() -> None:
    try:
        load_dotenv()
    except SetupError:
        if not setting(SUPERVISED):  # a restarted child inherits what `up` read while it was good
            raise


def _bypass_proxies_on_loopback() -> None:
    """For libraries that read the proxy variables themselves."""
    exempt = setting("no_proxy") or setting("NO_PROXY")
    if exempt != "*":
        hosts = dict.fromkeys([*filter(None, exempt.split(",")), "localhost", "127.0.0.1", "::1"])
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)
