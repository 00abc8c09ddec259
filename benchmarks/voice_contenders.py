"""The agents that `benchmarks.voice` compares. One runs at a time, and all get the same calls."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from agent.client.caller import BaseCaller, Caller, Surroundings
from agent.config.ticket import Ticket
from agent.launcher.ports import LOOPBACK, free_port
from agent.launcher.processes import python_module
from agent.loadtest.deployment import PROJECT, Deployment
from agent.loadtest.questions import built_in
from agent.loadtest.spoken_turn import FRAME_MS, ask

OURS, STOCK, TUNED, FLOOR = CONTENDERS = ("nevermute", "stock", "tuned", "floor")

_IDLE_CORES = 0.15
_SETTLING_SECONDS = 30


@dataclass(frozen=True)
class Processes:
    """A process and all its descendants."""

    root: psutil.Process

    def cpu_seconds(self) -> float:
        """The CPU time of all the processes, including children that have ended."""
        total = 0.0
        for process in self.members():
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    async def cores(self, seconds: float) -> float:
        began, used = time.monotonic(), self.cpu_seconds()
        await asyncio.sleep(seconds)
        return (self.cpu_seconds() - used) / (time.monotonic() - began)

    def megabytes(self) -> float:
        """Memory as PSS, so that a shared page counts once. Outside Linux, private memory."""
        total = 0
        for process in self.members():
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.uss)
        return total / 2**20

    def members(self) -> list[psutil.Process]:
        return [self.root, *self.root.children(recursive=True)]


@dataclass
class Contender:
    name: str
    deployment: Deployment
    worker: Processes
    repeats: int
    calls_held: int = 0
    _idle_processes: int = 0

    @asynccontextmanager
    async def dial(self, surroundings: Surroundings | None = None) -> AsyncIterator[BaseCaller]:
        livekit = self.deployment.livekit
        assert livekit
        ticket = Ticket(project=PROJECT, session=secrets.token_hex(16), visitor="visitor")
        room, token = await livekit.open_room(ticket)
        caller = Caller(ticket.session, FRAME_MS)
        caller.surroundings = surroundings or caller.surroundings
        try:
            async with caller.joined(livekit.url, token):
                yield caller
        finally:
            await livekit.close_room(room)  # or its job would affect the next measurement

    @asynccontextmanager
    async def warm_call(self) -> AsyncIterator[BaseCaller]:
        """A call after a short warm-up turn, which loads imports and opens connections."""
        async with self.dial() as caller:
            await ask(caller, built_in("en_stop"))
            yield caller

    async def settle(self) -> None:
        """Wait until the last calls' processes have gone, and the spare ones have started."""
        for _ in range(_SETTLING_SECONDS):
            if await self.worker.cores(1) < _IDLE_CORES:
                count = len(self.worker.members())
                self._idle_processes = self._idle_processes or count
                if count <= self._idle_processes:
                    return


@contextmanager
def started(name: str, deployment: Deployment, repeats: int) -> Iterator[Contender]:
    with deployment.worker() if name == OURS else _stock_worker(deployment, name):
        yield Contender(name, deployment, newest_child(), repeats)


def newest_child() -> Processes:
    return Processes(max(psutil.Process().children(), key=lambda child: child.create_time()))


def _stock_worker(deployment: Deployment, name: str) -> AbstractContextManager[None]:
    port, repository = free_port(), {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = python_module("benchmarks.voice_stock", port, deployment.stand_in_url, name)
    # Turn off ONNX Runtime's telemetry, as our worker does.
    env = repository | {"ORT_DISABLE_TELEMETRY": "1"}
    return deployment.running(f"the {name} worker", command, f"http://{LOOPBACK}:{port}", env)
