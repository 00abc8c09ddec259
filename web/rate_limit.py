"""How often one client may ask for a room or a typed turn."""

import ipaddress
import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Self

from agent.config.environment import count_setting, setting
from agent.errors import RefusedError

VARIABLE = "NEVERMUTE_RATE_LIMIT"

_DEFAULT = 60
_WINDOW_SECONDS = 60


class RateLimitedError(RefusedError):
    def __init__(self, limit: int, seconds: float) -> None:
        super().__init__("rate_limited", f"the limit is {limit} requests a minute ({VARIABLE})")
        self.headers = {"Retry-After": str(math.ceil(seconds))}


class RateLimit:
    def __init__(
        self,
        a_minute: int | None,
        *,
        spares_operator: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._limit, self.spares_operator, self._clock = a_minute, spares_operator, clock
        self._moments = OrderedDict[str, deque[float]]()  # the client seen longest ago is first

    @classmethod
    def from_environment(cls) -> Self:
        if setting(VARIABLE):
            return cls(count_setting(VARIABLE))
        return cls(_DEFAULT, spares_operator=True)

    def count(self, address: str) -> None:
        if self._limit is None:
            return
        now, client = self._clock(), _client_at(address)
        while self._moments and next(iter(self._moments.values()))[-1] <= now - _WINDOW_SECONDS:
            self._moments.popitem(last=False)
        moments = self._moments.setdefault(client, deque(maxlen=self._limit))
        if len(moments) == self._limit and (wait := moments[0] + _WINDOW_SECONDS - now) > 0:
            raise RateLimitedError(self._limit, wait)
        moments.append(now)
        self._moments.move_to_end(client)


def _client_at(address: str) -> str:
    """One IPv6 subscriber has a whole /64 to choose from."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((parsed, 64), strict=False))
