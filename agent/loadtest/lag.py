"""The generator watches itself, since one that falls behind makes any agent look slow."""

import asyncio
import time

import psutil

from .shapes import Moment, Results

_TICK_SECONDS = 0.05


async def watch_own_lag(results: Results) -> None:
    psutil.cpu_percent()  # each reading covers the time since the last
    while True:
        began, used, lag = time.monotonic(), time.thread_time(), 0.0
        while (now := time.monotonic()) < began + 1:
            await asyncio.sleep(_TICK_SECONDS)
            lag = max(lag, time.monotonic() - now - _TICK_SECONDS)
        moment = Moment(
            at=results.elapsed,
            live=results.live,
            lag=lag,
            own_cpu=(time.thread_time() - used) / (now - began),
            machine_cpu=psutil.cpu_percent() / 100,
        )
        results.moments.append(moment)
