"""The LiveKit worker, which starts a process for each call that it is dispatched to."""

import asyncio
import functools
import logging
import math
import signal

from livekit.agents import AgentServer

from .call import job
from .config import Config
from .errors import SetupError
from .rooms import AGENT_NAME, LiveKit

log = logging.getLogger(__name__)

_PROCESS_START_SECONDS = 60  # the default of 10 is too tight while local models load beside it
_IMPORTED_LATE = "livekit.agents.llm.async_toolset"  # or a call stalls for it, and warns


async def serve(config: Config, livekit: LiveKit, *, production: bool, health_port: int) -> None:
    """Run until a signal. In production, the first SIGTERM lets the calls in progress finish."""
    server = _server(livekit, production, health_port)
    server.rtc_session(functools.partial(job.hold_call, config), agent_name=AGENT_NAME)
    server.on("worker_registered", lambda *_: log.info("registered worker with %s", livekit.url))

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


def _server(livekit: LiveKit, production: bool, health_port: int) -> AgentServer:
    server = functools.partial(
        AgentServer,
        ws_url=livekit.url,
        api_key=livekit.api_key,
        api_secret=livekit.api_secret,
        http_proxy=livekit.proxy,
        host="127.0.0.1",
        port=health_port,
        setup_fnc=job.prepare,
        preload_modules=[job.__name__, _IMPORTED_LATE],
        initialize_process_timeout=_PROCESS_START_SECONDS,
    )
    if production:
        return server()
    # On one machine there is no other worker to send a visitor to, however busy the CPU is.
    # The server has a threshold of its own, so the load that it is told of must stay low too.
    return server(load_fnc=lambda: 0.0, load_threshold=math.inf, num_idle_processes=1)


async def _first_of(*tasks: asyncio.Task[object]) -> None:
    _, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
