"""Our gateway beside LiveKit's FallbackAdapter, under each fault of a stand-in primary.

Run `python -m benchmarks.failover`, with nothing else running. It takes about ten minutes.
"""

import argparse
import asyncio
import itertools
import logging
import math
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a script

from benchmarks.contenders import CONTENDERS, Ask, Contender
from benchmarks.fault_server import ANSWER

_BEFORE_TEXT = (
    *("hang", "headers only", "keep-alives only", "reasoning only"),
    *("400", "401", "429", "503", "connection refused", "empty reply", "error before text"),
)
_MID_ANSWER = ("stall mid-answer", "reset mid-answer", "early end mid-answer", "error mid-answer")
_HEALTHY_TURNS = 20
_GIVE_UP_SECONDS = 12
_HUNG_SECONDS = 30
_STAGGER_SECONDS = 0.043  # so that concurrent lanes do not start their turns at the same time


@dataclass
class Turn:
    text: str
    first_text: float
    longest_gap: float
    by_primary: bool | None


@dataclass(frozen=True)
class Figure:
    shown: str
    value: float = math.nan
    """The number used for the ratio to the peer, or NaN if there is none."""


@dataclass
class Lane:
    """One contender with its own pair of models."""

    ask: Ask
    set_fault: Callable[[str], Awaitable[int]]
    """Sets the primary's fault, and returns the number of requests since the previous call."""

    async def turn(self) -> Turn:
        started, text, text_times, by_primary = time.monotonic(), "", [], None
        with suppress(Exception):  # a failure shows as incomplete text
            async with asyncio.timeout(_GIVE_UP_SECONDS), aclosing(self.ask()) as pieces:
                async for piece, source in pieces:
                    text, by_primary = text + piece, source
                    text_times.append(time.monotonic() - started)
        gaps = [later - earlier for earlier, later in itertools.pairwise(text_times)]
        return Turn(text, min(text_times, default=math.inf), max(gaps, default=0), by_primary)


Measure = Callable[[Lane], Awaitable[dict[str, Figure]]]


async def one_fault(fault: str, lane: Lane) -> dict[str, Figure]:
    await lane.set_fault(fault)
    turn, is_mid = await lane.turn(), fault in _MID_ANSWER
    figure = _seconds(turn.longest_gap if is_mid else turn.first_text)
    if turn.text != ANSWER:
        problem = "cut off" if ANSWER.startswith(turn.text) else "garbled"
        figure = Figure(problem if turn.text else "no answer")
    return {f"{fault}: {'gap' if is_mid else 'first text'}": figure}


async def many_turns(fault: str, count: int, lane: Lane) -> dict[str, Figure]:
    await lane.set_fault(fault)
    turns = [await lane.turn() for _ in range(count)]
    extra = await lane.set_fault("none") / count - 1
    label = "one turn in ten takes 3 s" if fault == "slow" else "healthy, with jitter"
    p99 = sorted(turn.first_text for turn in turns)[math.ceil(0.99 * count) - 1]
    share = sum(bool(turn.by_primary) for turn in turns) / count
    return {
        f"{label}: p99": _seconds(p99),
        f"{label}: more requests": Figure(f"{extra:.1%}"),
        f"{label}: by the primary": Figure("" if turns[0].by_primary is None else f"{share:.1%}"),
    }


async def stays_hung(lane: Lane) -> dict[str, Figure]:
    await lane.set_fault("hang")
    turns, ends = [], time.monotonic() + _HUNG_SECONDS
    while time.monotonic() < ends:
        turns.append(await lane.turn())
    await lane.set_fault("none")
    healed, back = time.monotonic(), Figure("")
    while turns[0].by_primary is not None and time.monotonic() < healed + 60:
        back = Figure("never")
        if (await lane.turn()).by_primary:
            back = _seconds(time.monotonic() - healed)
            break
    return {
        "stays hung: slowest first text from the third turn": _seconds(
            max(turn.first_text for turn in turns[2:])
        ),
        "stays hung: back on the primary after healing": back,
    }


async def cpu_per_turn(lane: Lane) -> dict[str, Figure]:
    count, started = 40, time.process_time()
    for _ in range(count):
        await lane.turn()
    spent = (time.process_time() - started) / count
    return {"CPU for a turn of 20 tokens": Figure(f"{spent * 1000:.1f} ms", spent)}


def _seconds(value: float) -> Figure:
    return Figure(f"{value:.2f} s", value)


class Bench:
    def __init__(self, control: httpx.AsyncClient) -> None:
        self._control = control
        self._rows: dict[str, dict[str, list[Figure]]] = {}

    async def run(self, jobs: Iterable[tuple[str, Measure]], seed: int = 0) -> None:
        """Run the jobs concurrently, each with its own pair of models."""
        jobs = list(jobs)
        ready = asyncio.Barrier(len(jobs))  # building a client blocks, and would skew latencies

        async def measure(place: int, name: str, how: Measure) -> dict[str, Figure]:
            async with self._open_lane(CONTENDERS[name], seed) as lane:
                await ready.wait()
                await asyncio.sleep(place * _STAGGER_SECONDS)
                for _ in range(_HEALTHY_TURNS):
                    await lane.turn()
                return await how(lane)

        results = await asyncio.gather(*(measure(place, *job) for place, job in enumerate(jobs)))
        for (name, _), figures in zip(jobs, results, strict=True):
            for label, figure in figures.items():
                self._rows.setdefault(label, {}).setdefault(name, []).append(figure)

    def table(self) -> str:
        lines = [f"| | {' | '.join(CONTENDERS)} | Ratio to the better peer |", "|---" * 5 + "|"]
        for label, cells in self._rows.items():
            ours, *peers = (_median(cells[name]) for name in CONTENDERS)
            best = min((p.value for p in peers if not math.isnan(p.value)), default=math.nan)
            ratio = "" if math.isnan(ours.value / best) else f"{ours.value / best:.2f}"
            lines.append(f"| {label} | {' | '.join(f.shown for f in (ours, *peers))} | {ratio} |")
        return "\n".join(lines)

    @asynccontextmanager
    async def _open_lane(self, contender: Contender, seed: int) -> AsyncIterator[Lane]:
        opened = (await self._control.post("/lanes", json={"seed": seed})).json()

        async def set_fault(fault: str) -> int:
            response = await self._control.post(f"/lanes/{opened['lane']}", json={"fault": fault})
            return int(response.json()["requests"])

        async with contender(*(f"http://127.0.0.1:{port}/v1" for port in opened["ports"])) as ask:
            yield Lane(ask, set_fault)


def _median(figures: list[Figure]) -> Figure:
    """The median figure, or the first that has no value, so that no wrong answer is hidden."""
    if failed := [figure for figure in figures if math.isnan(figure.value)]:
        return failed[0]
    middle = statistics.median_high(figure.value for figure in figures)
    return next(figure for figure in figures if figure.value == middle)


async def main(trials: int, turns: int) -> None:
    script = Path(__file__).with_name("fault_server.py")
    server = await asyncio.create_subprocess_exec(
        sys.executable, script, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert server.stdout
        url = f"http://127.0.0.1:{int(await server.stdout.readline())}"
        async with httpx.AsyncClient(base_url=url, trust_env=False) as control:
            bench = Bench(control)
            for _, name in itertools.product(range(trials), CONTENDERS):
                await bench.run((name, partial(one_fault, f)) for f in _BEFORE_TEXT + _MID_ANSWER)
                await bench.run([(name, cpu_per_turn)])
            long = [partial(many_turns, fault, turns) for fault in ("slow", "jitter")]
            await bench.run(itertools.product(CONTENDERS, [*long, stays_hung]))
            print(bench.table())
    finally:
        server.terminate()
        await server.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3, help="of each single fault")
    parser.add_argument("--turns", type=int, default=300, help="for percentiles and shares")
    logging.disable()
    asyncio.run(main(**vars(parser.parse_args())))
