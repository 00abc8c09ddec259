"""The LiveKit worker, which starts a process for each call that it is dispatched to."""

import asyncio
import functools
import logging
import math
import pickle
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from livekit.agents import AgentServer, JobRequest

from . import logs
from .call import entry
from .config import Config, load_config, load_dotenv
from .config.environment import count_setting
from .errors import SetupError
from .rooms import AGENT_NAME, LiveKit
from .stack.edits import edits
from .stack.last_good import hide_keys, save
from .stack.local_host import Need

log = logging.getLogger(__name__)

_PROCESS_START_SECONDS = 60  # the default of 10 is too tight while local models load beside it
_FULL_LOAD = 0.5  # the server stops offering calls at 0.7, and prefers the least loaded worker
_DRAIN_SECONDS = 3600


async def serve(config: Config, livekit: LiveKit, *, production: bool, health_port: int) -> None:
    """Run until a signal. In production, the first SIGTERM lets the calls in progress finish."""
    cap = count_setting("NEVERMUTE_MAX_CALLS") or math.inf
    server = _server(livekit, production, health_port, cap)
    server.on("worker_registered", lambda *_: log.info("registered worker with %s", livekit.url))
    joining: set[str] = set()

    async def admit(request: JobRequest) -> None:
        if len(joining | {running.job.id for running in server.active_jobs}) >= cap:
            log.info("passing a call on: this worker holds its NEVERMUTE_MAX_CALLS of %d", cap)
            await request.reject(terminate=False)
            return
        joining.add(request.id)
        try:
            await request.accept()
        finally:
            joining.remove(request.id)

    with TemporaryDirectory() as folder:
        (handout := _Handout(Path(folder, "config"))).offer(config)
        hold_call = functools.partial(entry.hold_call, handout.take)
        server.rtc_session(hold_call, agent_name=AGENT_NAME, on_request=admit)
        following = asyncio.create_task(handout.follow_edits(config))
        try:
            await _run(server, production)
        finally:
            following.cancel()


@dataclass(frozen=True)
class _Handout:
    """Passes the last good config to job processes, which start before their call comes."""

    path: Path

    def offer(self, config: Config) -> None:
        save(config, self.path)

    def take(self) -> Config:
        with suppress(SetupError):
            load_dotenv()
        try:
            config: Config = pickle.loads(self.path.read_bytes())
        except FileNotFoundError:  # many systems sweep old temporary files away
            config = load_config()
        logs.hide_environment()
        hide_keys(config)
        return config

    async def follow_edits(self, first: Config) -> None:
        async for config in edits(first, Need(speech=True)):
            try:
                self.offer(config)
            except Exception as error:  # a full disk, or a plugin's setting that will not pickle
                log.error("keeping the last good config: %s", error)


async def _run(server: AgentServer, production: bool) -> None:
    signals = asyncio.Queue[signal.Signals]()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)

    async def until_told_to_stop() -> None:
        if await signals.get() == signal.SIGTERM and production:
            log.info("waiting for calls to end; a second signal stops at once")
            await _first_of(asyncio.create_task(server.drain()), asyncio.create_task(signals.get()))

    running = asyncio.create_task(server.run(devmode=not production))
    stopping = asyncio.create_task(until_told_to_stop())
    await asyncio.wait((running, stopping), return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    await server.aclose()
    if running.done() and (error := running.exception()):
        raise SetupError(f"the worker stopped: {error}")


def _server(livekit: LiveKit, production: bool, health_port: int, cap: float) -> AgentServer:
    server = functools.partial(
        AgentServer,
        ws_url=livekit.url,
        api_key=livekit.api_key,
        api_secret=livekit.api_secret,
        http_proxy=livekit.proxy,
        host="127.0.0.1",
        port=health_port,
        setup_fnc=entry.prepare,
        preload_modules=[entry.PRELOAD],
        initialize_process_timeout=_PROCESS_START_SECONDS,
        drain_timeout=_DRAIN_SECONDS,
    )
    if production and cap == math.inf:
        return server()
    # In development there is no other worker to send a visitor to, however busy the CPU is.
    return server(
        load_fnc=lambda worker: _FULL_LOAD * len(worker.active_jobs) / cap,
        load_threshold=math.inf,
        num_idle_processes=2 if production else 1,
    )


async def _first_of(*tasks: asyncio.Task[object]) -> None:
    _, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
