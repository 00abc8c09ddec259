"""Finds out, off the listener's path, when an ill model is well again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from ..errors import ModelError
from ..policy import Policy
from . import now, passed
from .health import Vitals
from .limits import Limits

log = logging.getLogger(__name__)

_IDLE_SECONDS = 300  # probes are billed, so they stop when no turn has wanted the model this long
_LONGEST_PROBE = 10.0

Probe = Callable[[], Awaitable[float]]
"""Makes one small request, and gives the seconds to its first item."""


async def nurse(
    spec: str, vitals: Vitals, limits: Limits | None, probe: Probe, policy: Policy
) -> None:
    """Probe until the model is well, or no longer wanted."""
    limits = limits or Limits()
    while vitals.illness and now() - vitals.wanted_at < _IDLE_SECONDS:
        if not passed(due := max(vitals.probe_at, vitals.throttled_until)):
            await asyncio.sleep(due - now())
        elif problem := limits.full or await _examine(vitals, limits, probe, policy):
            log.info("probe of %s: %s", spec, problem)
            vitals.postpone_probe()
        else:
            log.info("%s is well again", spec)
            vitals.recover()


async def _examine(vitals: Vitals, limits: Limits, probe: Probe, policy: Policy) -> str | None:
    limits.take()
    try:
        async with asyncio.timeout(max(_LONGEST_PROBE, 2 * vitals.patience(mid_answer=False))):
            seconds = await probe()
    except TimeoutError:
        return "no answer"
    except ModelError as error:
        if error.retry_after:
            vitals.throttled_until = now() + error.retry_after
        # A model that finds fault with the probe itself is at least up.
        return None if error.blame == "request" else str(error)
    except Exception as error:
        return f"unexpected {error!r}"
    finally:
        limits.give_back()
    # Probes teach too, or a model that has become slower for good would never be let back.
    vitals.first_item.learn(seconds)
    late_after = vitals.patience(mid_answer=False) if policy.hedge_after == "auto" else None
    if seconds > min(policy.timeout, late_after or policy.timeout):
        return f"still slow, at {seconds:.2f}s"
    return None
