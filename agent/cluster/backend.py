"""The interface of a shared backend: a clock, text entries, and compare-and-swap."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue

LIFETIME_SECONDS = 90 * 24 * 3600  # an entry expires this long after its last write


@dataclass(frozen=True, slots=True)
class Swap:
    expected: str
    """The entry's expected text. Empty if no entry is expected."""
    new: str
    """The text to write if the entry is as expected. Empty to only read the entry."""


@dataclass(frozen=True, slots=True)
class SwapResult:
    time: float
    """The time on the backend's clock, the only clock that all machines share."""
    found: Mapping[str, str]
    """Each entry as it was before the swap."""


class SharedBackend(ABC):
    @abstractmethod
    async def swap(self, swaps: Mapping[str, Swap]) -> SwapResult:
        """Applies all swaps in one atomic step. It may raise anything, or never return."""

    def close(self) -> None:  # noqa: B027 (a backend may hold nothing)
        """Closes the backend without waiting."""


class BlockingBackend(SharedBackend):
    """Works in a daemon thread, so a hang blocks neither the event loop nor the exit."""

    def __init__(self) -> None:
        self._jobs = SimpleQueue[tuple[Mapping[str, Swap], Future[SwapResult]] | None]()
        threading.Thread(target=self._work, name="shared backend", daemon=True).start()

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
