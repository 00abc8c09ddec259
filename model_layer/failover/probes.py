"""Finds out, off the listener's path, when an ill model is well again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ..errors import ModelError
from ..policy import Policy
from . import now, passed
from .health import Vitals
from .limits import Limits, NoRoomError

log = logging.getLogger(__name__)

_LOOK_AGAIN_SECONDS = 1.0  # since other processes move the next probe too
_LONGEST_PROBE = 10.0

Probe = Callable[[], Awaitable[float]]
"""Makes one small request, and gives the seconds to its first item."""


async def nurse(
    spec: str, vitals: Vitals, limits: Limits | None, probe: Probe, policy: Policy
) -> None:
    """Probe until the model is well, or no longer wanted."""
    while vitals.needs_probes:
        if _is_due(vitals):
            with suppress(NoRoomError):  # another process is probing it
                async with vitals.probes.slot():
                    if _is_due(vitals):  # or one has just done so
                        _conclude(spec, vitals, await _examine(vitals, limits, probe, policy))
                    continue
        wait = _due(vitals) - now()
        await asyncio.sleep(wait if 0 < wait < _LOOK_AGAIN_SECONDS else _LOOK_AGAIN_SECONDS)


def _due(vitals: Vitals) -> float:
    return max(vitals.probe_at, vitals.throttled_until)


def _is_due(vitals: Vitals) -> bool:
    return vitals.needs_probes and passed(_due(vitals))


def _conclude(spec: str, vitals: Vitals, problem: str | None) -> None:
    if problem:
        log.info("probe of %s: %s", spec, problem)
        vitals.postpone_probe()
    else:
        log.info("%s is well again", spec)
        vitals.recover()


async def _examine(
    vitals: Vitals, limits: Limits | None, probe: Probe, policy: Policy
) -> str | None:
    longest = max(_LONGEST_PROBE, 2 * vitals.patience(mid_answer=False))
    try:
        async with (limits or Limits()).slot(), asyncio.timeout(longest):
            seconds = await probe()
    except NoRoomError as error:
        return str(error)
    except TimeoutError:
        return "no answer"
    except ModelError as error:
        if error.retry_after:
            vitals.throttle(error.retry_after)
        # A model that finds fault with the probe itself is at least up.
        return None if error.blame == "request" else str(error)
    except Exception as error:
        return f"unexpected {error!r}"
    # Probes teach too, or a model that has become slower for good would never be let back.
    vitals.learn_pace(seconds)
    late_after = vitals.patience(mid_answer=False) if policy.hedge_after == "auto" else None
    if seconds > min(policy.timeout, late_after or policy.timeout):
        return f"still slow, at {seconds:.2f}s"
    return None
