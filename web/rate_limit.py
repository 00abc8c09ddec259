"""How often one client may ask for a room or a typed turn."""

import ipaddress
import math
import time
from typing import Self

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from agent.config import count_setting, setting
from agent.errors import RefusedError

VARIABLE = "NEVERMUTE_RATE_LIMIT"

_DEFAULT = 60


class RateLimitedError(RefusedError):
    def __init__(self, limit: int, seconds: float) -> None:
        super().__init__("rate_limited", f"the limit is {limit} requests a minute ({VARIABLE})")
        self.headers = {"Retry-After": str(math.ceil(seconds))}


class RateLimit:
    def __init__(self, a_minute: int | None, *, spares_operator: bool = False) -> None:
        self.spares_operator = spares_operator
        self._limit = RateLimitItemPerMinute(a_minute) if a_minute else None
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    @classmethod
    def from_environment(cls) -> Self:
        if setting(VARIABLE):
            return cls(count_setting(VARIABLE))
        return cls(_DEFAULT, spares_operator=True)

    def count(self, address: str) -> None:
        """Count one request, or raise `RateLimitedError`."""
        if self._limit and not self._limiter.hit(self._limit, client := _client_at(address)):
            resets_at = self._limiter.get_window_stats(self._limit, client).reset_time
            raise RateLimitedError(self._limit.amount, resets_at - time.time())


def _client_at(address: str) -> str:
    """The rate-limit key of an address. For IPv6 it is the /64, since one user has all of it."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((parsed, 64), strict=False))
