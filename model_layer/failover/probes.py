"""Sends small requests to unhealthy models in the background, to learn when they recover."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from ..errors import ModelError
from ..tasks import TaskSet
from . import now, passed
from .health import Health, ModelHealth
from .limits import Limits, NoRoomError

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0  # other processes can change the time of the next probe
_LONGEST_PROBE = 10.0


class Prober:
    """Probes the members of one chain: models, recognisers or voices."""

    def __init__(
        self,
        health: Health,
        limits: Mapping[str, Limits | None],
        probe: Callable[[str], Awaitable[float]],
        time_allowed: Callable[[ModelHealth], float],
    ) -> None:
        """`limits` has a key for each spec to probe. `probe` returns the seconds to a first item.

        A member has recovered when it answers within `time_allowed`.
        """
        self._health, self._limits, self._probe = health, limits, probe
        self._time_allowed = time_allowed
        self._tasks = TaskSet()
        self._probing: set[str] = set()
        for spec in limits:
            health[spec].probers.add(self.start_needed)

    def start_needed(self) -> None:
        """Start probing each member that needs it. Call this after each turn."""
        for spec in self._limits:
            if self._health[spec].needs_probes and spec not in self._probing:
                self._probing.add(spec)
                self._tasks.start(self._until_recovered(spec))

    async def cancel(self) -> None:
        await self._tasks.aclose()
        self._probing.clear()

    async def aclose(self) -> None:
        for spec in self._limits:
            self._health[spec].probers.discard(self.start_needed)
        self._limits = {}
        await self.cancel()

    async def _until_recovered(self, spec: str) -> None:
        health = self._health[spec]
        while health.needs_probes:
            if _is_due(health):
                with suppress(NoRoomError):  # another prober has the slot
                    async with health.probe_slot():
                        if _is_due(health):  # false if another prober has just finished
                            _record(spec, health, await self._problem_of(spec, health))
                        continue
            wait = _due_at(health) - now()
            await asyncio.sleep(wait if 0 < wait < _POLL_SECONDS else _POLL_SECONDS)
        self._probing.discard(spec)

    async def _problem_of(self, spec: str, health: ModelHealth) -> str | None:
        """Send one probe. Returns what is still wrong, or None."""
        longest = max(_LONGEST_PROBE, 2 * health.hedge_delay(mid_answer=False))
        try:
            async with (self._limits[spec] or Limits()).slot(), asyncio.timeout(longest):
                seconds = await self._probe(spec)
        except NoRoomError as error:
            return str(error)
        except TimeoutError:
            return "no answer"
        except ModelError as error:
            if error.retry_after:
                health.throttle(error.retry_after)
            # A model that rejects the probe's content is still up.
            return None if error.blame == "request" else str(error)
        except Exception as error:
            return f"unexpected {error!r}"
        # Without this, a model that has become permanently slower would never be used again.
        health.record_latency(seconds)
        return f"still slow, at {seconds:.2f}s" if seconds > self._time_allowed(health) else None


def _due_at(health: ModelHealth) -> float:
    return max(health.probe_at, health.throttled_until)


def _is_due(health: ModelHealth) -> bool:
    return health.needs_probes and passed(_due_at(health))


def _record(spec: str, health: ModelHealth, problem: str | None) -> None:
    if problem:
        log.info("probe of %s: %s", spec, problem)
        health.note_failure(problem)
        health.postpone_probe()
    else:
        log.info("%s is well again", spec)
        health.recover()
