"""The LiveKit worker, which starts a process for each call that it is dispatched to."""

import asyncio
import functools
import importlib
import logging
import math
import signal
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

from livekit.agents import AgentServer, JobContext, JobProcess, JobRequest
from livekit.agents.job import RunningJobInfo
from livekit.protocol.agent import Job

from model_layer.tasks import TaskSet, within

from ..config import Config, Ticket
from ..config.environment import count_setting
from ..errors import RefusedError, SetupError
from ..rooms import AgentCommand, topics
from ..rooms.server_api import AGENT_NAME, LiveKit
from ..storage.call_updates import AgentDied
from ..storage.opening import deliver_left_writes, load_driver, open_store
from ..storage.waiting_writes import has_waiting_writes
from . import END_CALLS, PRELOAD
from .cpu_load import CpuLoad
from .dispatch import FOREIGN_FENCE
from .livekit_compat import on_job_died
from .polling import until

log = logging.getLogger(__name__)

_PROCESS_START_SECONDS = 60  # the default of 10 is too short while local models are loading
_FULL_LOAD = 0.5  # the server stops offering calls at 0.7, and prefers the least loaded worker
_DRAIN_SECONDS = 3600
_GOODBYES_SECONDS = 10
_SECOND_SIGNAL_SECONDS = 0.5
_LAST_WRITES_SECONDS = 0.1  # for those that a job had sent just before it died
_LEFT_WRITES_SECONDS = 2
_LAST_REPORTS_SECONDS = 3


async def serve(
    livekit: LiveKit, config_changes: AsyncIterator[Config], *, production: bool, health_port: int
) -> None:
    """Run until a signal. In production, the first SIGTERM lets the calls in progress finish."""
    cap = count_setting("NEVERMUTE_MAX_CALLS") or math.inf
    server = _server(livekit, production, health_port, cap)
    server.on("worker_registered", lambda *_: log.info("registered worker with %s", livekit.url))
    joining: dict[str, Job] = {}

    async def admit(request: JobRequest) -> None:
        job, fence = request.job, _fence_of(request.job)
        held = joining | {running.job.id: running.job for running in server.active_jobs}
        if fence and any(each.metadata == job.metadata for each in held.values()):
            await request.reject(terminate=True)  # it was offered again while it was starting
            return
        if len(held) >= cap:
            log.info("passing a call on: this worker holds its NEVERMUTE_MAX_CALLS of %d", cap)
            await request.reject(terminate=False)
            return
        joining[job.id] = job
        try:
            await request.accept(
                attributes={topics.AGENT_ATTRIBUTE: "true", topics.FENCE_ATTRIBUTE: fence}
            )
        finally:
            del joining[job.id]

    async def follow_config() -> None:
        async for _ in config_changes:
            pass  # each is saved as the last good config, which new calls read

    server.rtc_session(_run_job, agent_name=AGENT_NAME, on_request=admit)
    async with aclosing(TaskSet()) as tasks, aclosing(TaskSet()) as reports:
        on_job_died(server, lambda running: reports.start(report_death(livekit, running)))
        tasks.start(follow_config())
        tasks.start(deliver_left_writes())
        tasks.start(asyncio.to_thread(load_driver))
        await _run(server, livekit, production)
        await reports.wait(_LAST_REPORTS_SECONDS)  # a drain ends as soon as its last job dies


async def report_death(livekit: LiveKit, running: RunningJobInfo) -> None:
    """Lets a web server replace the agent at once. If this fails, its heartbeats are missed.

    The next agent must find all that this one wrote, so nothing is reported while writes wait.
    """
    room, fence = running.job.room.name, int(_fence_of(running.job) or FOREIGN_FENCE)
    last_writes = asyncio.create_task(asyncio.sleep(_LAST_WRITES_SECONDS))
    if not await until(lambda: not has_waiting_writes(), _LEFT_WRITES_SECONDS):
        return
    try:
        await livekit.remove_agent(room, running.accept_arguments.identity)
    except RefusedError as error:
        log.warning("cannot remove the dead agent from %s: %s", room, error)
    async with aclosing(await open_store(keeps_transcripts=False)) as store:
        await last_writes
        store.write(AgentDied(room=room, fence=fence))


def _fence_of(job: Job) -> str:
    """Empty unless the job has a ticket with a fencing number."""
    try:
        return str(Ticket.model_validate_json(job.metadata).fence or "")
    except ValueError:
        return ""


def _prepare_job(process: JobProcess) -> None:
    """Runs in a job process. The worker itself never imports a call's modules, which are slow."""
    importlib.import_module(PRELOAD).job.prepare(process)
    load_driver()


async def _run_job(context: JobContext) -> None:
    await importlib.import_module(PRELOAD).job.run(context)


async def _run(server: AgentServer, livekit: LiveKit, production: bool) -> None:
    signals = asyncio.Queue[signal.Signals]()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, END_CALLS):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)

    async def until_told_to_stop() -> None:
        number = await signals.get()
        if number == signal.SIGTERM and production:
            log.info("waiting for calls to end; a second signal stops at once")
            await _first_of(asyncio.create_task(server.drain()), asyncio.create_task(signals.get()))
        elif number == signal.SIGTERM:  # systemd signals `nevermute up` and its children together
            with suppress(TimeoutError):
                number = await within(signals.get(), _SECOND_SIGNAL_SECONDS)
        if number == END_CALLS:
            await _first_of(
                asyncio.create_task(server.drain()),
                asyncio.create_task(_end_calls(server, livekit)),
            )

    running = asyncio.create_task(server.run(devmode=not production))
    stopping = asyncio.create_task(until_told_to_stop())
    await asyncio.wait((running, stopping), return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    await server.aclose()
    if running.done() and (error := running.exception()):
        raise SetupError(f"the worker stopped: {error}")


async def _end_calls(server: AgentServer, livekit: LiveKit) -> None:
    """Tells each agent to say goodbye. It repeats that, for an agent that is still starting."""

    async def tell(running: RunningJobInfo) -> None:
        agent, command = running.accept_arguments.identity, AgentCommand(kind="hang_up")
        with suppress(RefusedError):  # its room has closed
            await livekit.tell(running.job.room.name, [agent], command)

    with suppress(TimeoutError):
        async with asyncio.timeout(_GOODBYES_SECONDS):
            while True:
                await asyncio.gather(*map(tell, server.active_jobs), asyncio.sleep(2))


def _server(livekit: LiveKit, production: bool, health_port: int, cap: float) -> AgentServer:
    server = functools.partial(
        AgentServer,
        ws_url=livekit.url,
        api_key=livekit.api_key,
        api_secret=livekit.api_secret,
        http_proxy=livekit.proxy,
        host="127.0.0.1",
        port=health_port,
        setup_fnc=_prepare_job,
        preload_modules=[PRELOAD],
        initialize_process_timeout=_PROCESS_START_SECONDS,
        shutdown_process_timeout=_DRAIN_SECONDS,  # a running tool finishes, and then the writes
        drain_timeout=_DRAIN_SECONDS,
        job_memory_warn_mb=0,  # its check reads every page of every job, every five seconds
    )
    if production and cap == math.inf:
        (load := CpuLoad()).start()
        return server(load_fnc=lambda: load.average)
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
