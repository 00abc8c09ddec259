"""Has failed providers checked again, so that their health is right when there are no calls.

The check runs in a process of its own, since a web server loads no speech plugins.
"""

import asyncio
import logging
import math
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE, STDOUT

from model_layer.failover import now, passed
from model_layer.failover.health import ModelHealth
from model_layer.tasks import TaskSet, within

log = logging.getLogger(__name__)

_COMMAND = (sys.executable, "-P", "-m", "agent.call.recheck")
_FIRST_PAUSE, _LONGEST_PAUSE = 60, 3600
_LONGEST_CHECK = 120


def is_due(health: ModelHealth) -> bool:
    """Whether it has failed, and nothing has tried it for a while."""
    is_left_alone = (health.failed_ago or 0) >= _FIRST_PAUSE and passed(health.throttled_until)
    return bool(health.failure) and is_left_alone


class Rechecks:
    def __init__(self) -> None:
        self._tasks = TaskSet()
        self._started_at, self._pause = -math.inf, 0
        self._failed: set[ModelHealth] = set()

    def start_if_due(self, failed: list[ModelHealth]) -> None:
        """A check may be billed, so the pause after it grows. A new failure resets that."""
        if not self._failed.issuperset(failed):
            self._pause = 0
        self._failed = set(failed)
        is_time = passed(self._started_at + self._pause) and not self._tasks
        if is_time and any(map(is_due, failed)):
            self._started_at = now()
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._tasks.start(_run_process())

    async def aclose(self) -> None:
        await self._tasks.aclose()


async def _run_process() -> None:
    process = await asyncio.create_subprocess_exec(
        *_COMMAND, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
    )
    try:
        output, _ = await within(process.communicate(), _LONGEST_CHECK)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    for line in output.decode(errors="replace").splitlines():
        log.log(logging.WARNING if process.returncode else logging.INFO, "%s", line)
