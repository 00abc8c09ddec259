"""Takes a conversation's lease, so that only one call or typed turn changes it at a time."""

import asyncio
from contextlib import suppress

from ..storage.database import StoreError
from ..storage.leases import LEASE_SECONDS, Lease
from ..storage.store import LocalStore, Store

_LOOK_SECONDS = 0.05
_RENEW_SECONDS = LEASE_SECONDS["typed"] / 4
_STORE_SECONDS = 5
_RELOAD_SECONDS = 1.5  # for the call before a reload to store its last words


async def own_call(store: Store, lease: Lease, *, is_patient: bool) -> None:
    """Takes the conversation from the earlier call, whether or not that one lets go."""
    if is_patient:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RELOAD_SECONDS):
                while not await store.hold(lease):  # noqa: ASYNC110 (it is in another process)
                    await asyncio.sleep(_LOOK_SECONDS)
                return
    store.hold(lease, by_force=True)


class TurnLease:
    """A typed turn's place in its conversation's queue. It is renewed until it is released."""

    def __init__(self, store: LocalStore, lease: Lease) -> None:
        self.lease, self._store = lease, store
        self._renewing: asyncio.Task[None] | None = None

    async def until_first(self) -> None:
        try:
            hold = self._store.conversations.hold
            while not await asyncio.wait_for(hold(self.lease), _STORE_SECONDS):  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_SECONDS)
        except TimeoutError:
            raise StoreError("the database does not answer") from None
        self._renewing = asyncio.create_task(self._renew())

    def release(self) -> None:
        if self._renewing:
            self._renewing.cancel()
        self._store.release(self.lease)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            await self._store.hold(self.lease)
