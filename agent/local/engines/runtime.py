"""Limits the engines' threads, so that they share the CPU with each other and with the calls."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 4)


class SerialExecutor:
    """Runs one model's work off the event loop, one job at a time, in order of arrival."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def run(self, job: Callable[[], Result]) -> Result:
        """If this is cancelled before the job starts, the job never runs."""
        return await asyncio.wrap_future(self._thread.submit(job))
