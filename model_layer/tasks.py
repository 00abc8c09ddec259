"""Background tasks that have an owner, and waits that can always be cancelled."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

log = logging.getLogger(__name__)

Result = TypeVar("Result")


async def within(work: Awaitable[Result], seconds: float) -> Result:
    """Use it for `asyncio.wait_for`, which in Python 3.11 can ignore a cancellation."""
    async with asyncio.timeout(seconds):
        return await work


class TaskSet:
    """Holds tasks until they end. Unlike in a `TaskGroup`, a failure cancels no other task."""

    def __init__(self, *, logs_failures: bool = True) -> None:
        """Turn `logs_failures` off if every task's result is read."""
        self._tasks: set[asyncio.Task[Any]] = set()
        self._logs_failures = logs_failures

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        return self.add(asyncio.create_task(work))

    def add(self, task: asyncio.Task[Result]) -> asyncio.Task[Result]:
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    def release(self, task: asyncio.Task[Result]) -> asyncio.Task[Result]:
        """Stop holding a task, so that another owner can take it."""
        self._tasks.discard(task)
        task.remove_done_callback(self._on_done)
        return task

    async def wait(self, seconds: float | None = None) -> None:
        """Wait for the tasks that are running now. Cancelling the wait does not cancel them."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def aclose(self) -> None:
        self.cancel()
        await self.wait()

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and self._logs_failures:
            log.error("a background task failed", exc_info=error)
