"""Times real calls to nevermute and to a stock LiveKit agent, on the same server and stand-ins.

Run `python -m benchmarks.voice` after `make setup`, with nothing else running. The LiveKit server,
the workers, their turn detectors and the audio are real. docs/performance.md has the method.
"""

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from agent.loadtest.deployment import Deployment, open_deployment

from . import voice_load, voice_turns
from .voice_contenders import CONTENDERS, FLOOR, OURS, TUNED, Contender, started
from .voice_plot import plot
from .voice_table import Figures, medians, recorded, table

ROWS: dict[str, Callable[[Contender], Awaitable[Figures]]] = {
    "latency": voice_turns.latency,
    "hung": voice_turns.hung,
    "pause": voice_turns.pause,
    "stop": voice_turns.stop,
    "cpu": voice_load.cpu,
    "capacity": voice_load.capacity,
    "outage": voice_load.outage,
    "say": voice_load.say,
    "hung-speech": voice_turns.hung_speech,
    "long-call": voice_turns.long_call,
}
ON_REQUEST = ("hung-speech", "long-call")
OURS_ALONE = ("outage", "say", *ON_REQUEST)
CHANGED_BY_TUNING = ("latency", "hung", "pause")


def rows_for(name: str, only: list[str] | None) -> list[str]:
    if name == FLOOR:
        return ["cpu"] if not only or "cpu" in only else []
    usual = CHANGED_BY_TUNING if name == TUNED else ROWS.keys() - ON_REQUEST
    chosen = (row for row in ROWS if row in (only or usual))
    return [row for row in chosen if name == OURS or row not in OURS_ALONE]


async def measure(
    name: str, deployment: Deployment, rows: list[str], repeats: int, figures: Figures
) -> None:
    with started(name, deployment, repeats) as contender:
        await contender.settle()
        async with contender.dial() if name == FLOOR else contender.warm_call():
            pass  # no figure includes a worker's first call
        for row in rows:
            await contender.settle()
            figures |= await recorded(f"{name}, {row}", ROWS[row](contender))


async def compare(options: argparse.Namespace, scores: dict[str, Figures]) -> None:
    rows = {name: rows_for(name, options.only) for name in options.contender or CONTENDERS}
    with open_deployment() as deployment, deployment.livekit_server():
        for name in rows:
            if once := [row for row in rows[name] if row != "cpu"]:
                await measure(name, deployment, once, options.repeats, scores.setdefault(name, {}))
        # A machine's speed drifts, so the contenders take turns.
        runs: dict[str, list[Figures]] = {name: [] for name in rows if "cpu" in rows[name]}
        for name in [*runs] * options.cpu_runs:
            runs[name].append({})
            await measure(name, deployment, ["cpu"], options.repeats, runs[name][-1])
        for name in runs:
            scores.setdefault(name, {}).update(medians(runs[name], listed=voice_load.CPU))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=ROWS, help="a row; may be repeated")
    parser.add_argument("--contender", action="append", choices=CONTENDERS, help="likewise")
    parser.add_argument("--repeats", type=int, choices=range(1, 21), default=1, metavar="N")
    parser.add_argument("--cpu-runs", type=int, choices=range(1, 21), default=3, metavar="N")
    parser.add_argument("--plot", type=Path, help="write the headline rows to this SVG file")
    options = parser.parse_args()
    scores: dict[str, Figures] = {}
    try:
        asyncio.run(compare(options, scores))
    finally:
        print(table(scores))
    if options.plot:
        options.plot.write_text(plot(scores), "utf-8")


if __name__ == "__main__":
    main()
