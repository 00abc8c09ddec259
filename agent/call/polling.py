"""Waits for a condition that has no event."""

import asyncio
import math
from collections.abc import Callable

from model_layer.failover import now, passed

_POLL_SECONDS = 0.1


async def until(is_met: Callable[[], object], seconds: float = math.inf) -> bool:
    """Returns False if it is not met within `seconds`."""
    deadline = now() + seconds
    while not is_met():
        if passed(deadline):
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True
