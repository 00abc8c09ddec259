"""How often one client may ask for a room or a typed turn."""

import ipaddress
import math
import time
from hashlib import sha256
from typing import Self

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from agent.config import count_setting, setting
from agent.errors import RefusedError
from agent.storage import LocalStore, or_default

VARIABLE = "NEVERMUTE_RATE_LIMIT"

_DEFAULT = 60


class RateLimitedError(RefusedError):
    def __init__(self, limit: int, seconds: float) -> None:
        super().__init__("rate_limited", f"the limit is {limit} requests a minute ({VARIABLE})")
        self.headers = {"Retry-After": str(math.ceil(seconds))}


class RateLimit:
    """Each server counts for itself. Servers that share a database also count together there."""

    def __init__(
        self,
        a_minute: int | None,
        store: LocalStore | None = None,
        *,
        spares_operator: bool = False,
    ) -> None:
        self.spares_operator = spares_operator
        self._limit = RateLimitItemPerMinute(a_minute) if a_minute else None
        self._limiter = MovingWindowRateLimiter(MemoryStorage())
        is_shared = store and store.conversations.database.is_shared
        self._shared = store.conversations if store and is_shared else None

    @classmethod
    def from_environment(cls, store: LocalStore) -> Self:
        if setting(VARIABLE):
            return cls(count_setting(VARIABLE), store)
        return cls(_DEFAULT, store, spares_operator=True)

    async def count(self, address: str) -> None:
        """Count one request, or raise `RateLimitedError`."""
        if not (limit := self._limit):
            return
        if not self._limiter.hit(limit, client := _client_at(address)):
            resets_at = self._limiter.get_window_stats(limit, client).reset_time
            raise RateLimitedError(limit.amount, resets_at - time.time())
        if self._shared:
            counted = self._shared.count_request(sha256(client.encode()).hexdigest(), limit.amount)
            if seconds := await or_default(counted, 0):
                raise RateLimitedError(limit.amount, seconds)


def _client_at(address: str) -> str:
    """The rate-limit key of an address. For IPv6 it is the /64, since one user has all of it."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((parsed, 64), strict=False))
