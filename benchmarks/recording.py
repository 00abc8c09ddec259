"""Measures what recording adds to a call's CPU, and how quickly a long recording is served.

Run `python -m benchmarks.recording` after `make setup`, with nothing else running. The calls are
those of `benchmarks.voice`: a real LiveKit server and worker, and stand-in services.
"""

import argparse
import asyncio
import json
import os
import time
from contextlib import aclosing, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from agent.config import Ticket
from agent.loadtest.deployment import open_deployment
from agent.storage import LocalStore
from agent.storage.recordings.archive import Archive
from agent.storage.recordings.opus import PACKET_SAMPLES, Encoder
from agent.storage.recordings.parts import PACKET_SECONDS, Part
from agent.storage.schema import CallUpdate

from .voice import measure
from .voice_contenders import OURS
from .voice_load import CPU
from .voice_table import Figures

_PART_PACKETS, _PARTS_AN_HOUR = 40, 1500


async def compare_cpu(runs: int) -> None:
    cores: dict[bool, list[float]] = {False: [], True: []}
    with open_deployment() as deployment, deployment.livekit_server():
        folder = Path(deployment.environment["NEVERMUTE_DATA_DIR"])
        config = json.loads((file := folder / "nevermute.yaml").read_bytes())
        for is_recorded in [False, True] * runs:  # a machine's speed drifts, so they take turns
            file.write_text(json.dumps(config | {"records": {"audio": is_recorded}}))
            figures: Figures = {}
            await measure(OURS, deployment, ["cpu"], 1, figures)
            cores[is_recorded].append(figures[CPU])
        assert await asyncio.to_thread((folder / "recordings").exists), "nothing was recorded"
    for is_recorded, each in cores.items():
        listed = ", ".join(f"{figure:.4f}" for figure in each)
        print(f"Cores for a call, {'recorded' if is_recorded else 'not recorded'}: {listed}")
    print(f"Ratio of the medians: {median(cores[True]) / median(cores[False]):.3f} (target ≤ 1.10)")


async def time_an_hour() -> None:
    noise = np.random.default_rng(0).integers(-3000, 3000, (2, _PART_PACKETS * PACKET_SAMPLES))
    content, first = Encoder().encode(noise.astype(np.int16)), round(time.time() / PACKET_SECONDS)
    ticket = Ticket(project="1", session="session", visitor="visitor")
    async with aclosing(LocalStore()) as store:
        await store.note(CallUpdate(call="call", ticket=ticket, ending="it is a benchmark"))
        with closing(Archive(store.records.database)) as archive:
            for number in range(_PARTS_AN_HOUR):
                part = Part.new(first + number * _PART_PACKETS, _PART_PACKETS)
                await archive.add("call", part, content)
            times = [time.perf_counter()]
            await archive.join_parts()
            times.append(time.perf_counter())
            audio = await archive.audio("call")
            assert audio
            await archive.read(audio, audio.size // 2, audio.size // 2 + 2**20)
            times.append(time.perf_counter())
            await archive.peaks("call")
            times.append(time.perf_counter())
    join, seek, peaks = np.diff(times) * 1000
    print(f"An hour is {audio.size / 1e6:.0f} MB. Joining it: {join:.0f} ms.", end=" ")
    print(f"1 MB from its middle: {seek:.0f} ms. Its peaks: {peaks:.0f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, choices=range(21), default=3, metavar="N")
    if runs := parser.parse_args().runs:
        asyncio.run(compare_cpu(runs))
    with TemporaryDirectory() as folder:
        os.environ.update(
            NEVERMUTE_DATA_DIR=folder, NEVERMUTE_DATABASE_URL="", NEVERMUTE_RECORDINGS=""
        )
        asyncio.run(time_an_hour())


if __name__ == "__main__":
    main()
