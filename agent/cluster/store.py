"""All that the fleet asks of a store: the time, some texts, and compare-and-swap."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue

LIFETIME_SECONDS = 24 * 3600  # of an entry, since it was last written


@dataclass(frozen=True, slots=True)
class Swap:
    expected: str
    """Empty for no entry."""
    new: str
    """Replaces the entry if that is as expected. Empty to leave it alone."""


@dataclass(frozen=True, slots=True)
class SwapResult:
    time: float
    """By the store's clock, the only one that all machines agree on."""
    found: Mapping[str, str]
    """Each entry as it was before the swap."""


class SharedStore(ABC):
    @abstractmethod
    async def swap(self, swaps: Mapping[str, Swap]) -> SwapResult:
        """In one atomic step. It may raise anything, or never return."""

    def close(self) -> None:  # noqa: B027 (a store may hold nothing)
        """Without waiting."""


class BlockingStore(SharedStore):
    """Works in a daemon thread, so a hang holds up neither the event loop nor the exit."""

    def __init__(self) -> None:
        self._jobs = SimpleQueue[tuple[Mapping[str, Swap], Future[SwapResult]] | None]()
        threading.Thread(target=self._work, name="fleet store", daemon=True).start()

    async def swap(self, swaps: Mapping[str, Swap]) -> SwapResult:
        self._jobs.put((swaps, answer := Future[SwapResult]()))
        return await asyncio.wrap_future(answer)

    def close(self) -> None:
        self._jobs.put(None)

    @abstractmethod
    def _swap(self, swaps: Mapping[str, Swap]) -> SwapResult: ...

    def _disconnect(self) -> None: ...

    def _work(self) -> None:
        while job := self._jobs.get():
            swaps, answer = job
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(self._swap(swaps))
                except Exception as error:
                    answer.set_exception(error)
        self._disconnect()
