"""Times real calls to nevermute and to a stock LiveKit agent, on the same server and stand-ins.

Run `python -m benchmarks.voice` after `make setup`, with nothing else running. The LiveKit server,
the workers, their turn detectors and the audio are real. docs/loadtest.md has the method.
"""

import argparse
import asyncio
import sys
import time
from collections.abc import Awaitable, Callable

from agent.loadtest.lab import Lab, open_lab

from . import voice_load, voice_turns
from .voice_contenders import CONTENDERS, OURS, Contender, started
from .voice_table import Figures, table

ROWS: dict[str, Callable[[Contender], Awaitable[Figures]]] = {
    "latency": voice_turns.latency,
    "hung": voice_turns.hung,
    "pause": voice_turns.pause,
    "stop": voice_turns.stop,
    "cpu": voice_load.cpu,
    "hung-speech": voice_turns.hung_speech,
    "long-call": voice_turns.long_call,
}
ON_REQUEST = ("hung-speech", "long-call")
OURS_ALONE = ("outage", "say", *ON_REQUEST)


async def measure(name: str, lab: Lab, rows: list[str], repeats: int, figures: Figures) -> None:
    with started(name, lab, repeats) as contender:
        await voice_turns.warm_up(contender)
        for row in rows:
            began = time.monotonic()
            await contender.settle()
            figures |= (found := await ROWS[row](contender))
            print(f"{name}, {row} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
            for figure, value in found.items():
                print(f"    {figure.label}: {figure.written(value)}", file=sys.stderr)


async def compare(options: argparse.Namespace, scores: dict[str, Figures]) -> None:
    chosen = [row for row in ROWS if row in (options.only or ROWS.keys() - ON_REQUEST)]
    with open_lab() as lab, lab.livekit_server():
        for name in dict.fromkeys(options.contender or CONTENDERS):
            if rows := [row for row in chosen if name == OURS or row not in OURS_ALONE]:
                await measure(name, lab, rows, options.repeats, scores.setdefault(name, {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=ROWS, help="a row; may be repeated")
    parser.add_argument("--contender", action="append", choices=CONTENDERS, help="likewise")
    parser.add_argument("--repeats", type=int, choices=range(1, 21), default=1, metavar="N")
    options = parser.parse_args()
    scores: dict[str, Figures] = {}
    try:
        asyncio.run(compare(options, scores))
    finally:
        print(table(scores))


if __name__ == "__main__":
    main()
