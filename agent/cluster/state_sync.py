"""Syncs this process's entries with the shared backend. If the backend fails, it works locally."""

import asyncio
import logging
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from model_layer.failover import now
from model_layer.tasks import within

from ..logs import redact
from .backend import SharedBackend, Swap, SwapResult

log = logging.getLogger(__name__)

# Between rounds with no changes, and after a failure. A limit's reservation must outlast both.
_ROUND_SECONDS, _RETRY_SECONDS = 1.0, 0.5
# Waits are counted in ticks, so that a stall of our own process is not blamed on the backend.
_TICK_SECONDS = 0.05
_SLOW_TICKS, _HUNG_TICKS, _CONNECTING_TICKS = 2, 6, 12
_SLOW_ROUNDS = 5  # in a row


class SharedValue(BaseModel, allow_inf_nan=False):
    """A value in the shared backend. Its times are on the backend's clock."""


Shape = TypeVar("Shape", bound=SharedValue)


class SyncedEntry(ABC, Generic[Shape]):
    def __init__(self, shape: type[Shape]) -> None:
        self._shape = shape
        self._text = ""
        self._value: Shape | None = None

    def propose(self) -> Swap:
        draft = self._draft()
        return Swap(self._text, draft.model_dump_json() if draft else "")

    def receive(self, proposed: Swap, found: str) -> bool:
        """Applies the backend's answer. False if another process wrote first: propose again."""
        accepted = bool(proposed.new) and found == proposed.expected
        text = proposed.new if accepted else found
        if changed := text != self._text:
            self._text, self._value = text, self._parse(text)
        self._on_read(accepted=accepted, changed=changed)
        return accepted or not proposed.new

    @abstractmethod
    def on_disconnected(self) -> None:
        """Called when the backend stops answering, or the sync closes."""

    @abstractmethod
    def _draft(self) -> Shape | None:
        """The entry with this process's changes applied, or None if there are none."""

    @abstractmethod
    def _on_read(self, *, accepted: bool, changed: bool) -> None:
        """Called after each read. `accepted` says whether our draft was stored."""

    def _parse(self, text: str) -> Shape | None:
        try:
            return self._shape.model_validate_json(text) if text else None
        except ValidationError:
            log.warning("ignoring a corrupt entry of the shared health and limits")
            return None


class StateSync:
    def __init__(self) -> None:
        self.entries: dict[str, SyncedEntry[Any]] = {}
        self.is_connected = False
        """Whether the backend is answering. Nothing may wait for the backend unless it is."""
        self._clock_offset: float | None = None
        self._slow_rounds = 0
        self._has_warned = False
        self._has_changes = asyncio.Event()
        self._delivered = asyncio.Event()  # also set when the backend has failed
        self._task: asyncio.Task[None] | None = None

    @property
    def time(self) -> float:
        """The current time on the backend's clock."""
        return now() + (self._clock_offset or 0)

    async def start(self, backend: SharedBackend) -> None:
        """Starts syncing. Returns when every entry has been read, or the backend has failed."""
        self._task = asyncio.create_task(self._run(backend))
        self._task.add_done_callback(lambda _: backend.close())
        await self._delivered.wait()

    def sync_soon(self) -> None:
        self._delivered.clear()
        self._has_changes.set()

    async def aclose(self) -> None:
        if self.is_connected:
            with suppress(TimeoutError):
                await within(self._delivered.wait(), _HUNG_TICKS * _TICK_SECONDS)
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._disconnect()

    async def _run(self, backend: SharedBackend) -> None:
        while True:
            self._has_changes.clear()
            try:
                await self._round(backend)
            except Exception as error:
                self._give_up(str(error) or repr(error))
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if not self._has_changes.is_set():
                self._delivered.set()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ROUND_SECONDS):
                        await self._has_changes.wait()

    async def _round(self, backend: SharedBackend) -> None:
        swaps = {key: entry.propose() for key, entry in self.entries.items()}
        answer = await self._watch(asyncio.create_task(backend.swap(swaps)))
        self._clock_offset = answer.time - now()
        done = [self.entries[key].receive(swap, answer.found[key]) for key, swap in swaps.items()]
        if self._slow_rounds >= _SLOW_ROUNDS:
            self._give_up("it is slow")
        if not all(done):
            self.sync_soon()
        elif not self._has_warned:
            self.is_connected = True
        elif not self._slow_rounds:
            log.info("health and limits are shared again")
            self.is_connected, self._has_warned = True, False

    async def _watch(self, swapping: asyncio.Task[SwapResult]) -> SwapResult:
        """Waits for the answer, however late. Only it says whether our changes were stored."""
        ticks = _CONNECTING_TICKS if self._clock_offset is None else _HUNG_TICKS
        try:
            for tick in range(ticks):
                await asyncio.wait([swapping], timeout=_TICK_SECONDS)
                if swapping.done():
                    self._slow_rounds = self._slow_rounds + 1 if tick >= _SLOW_TICKS else 0
                    return swapping.result()
            self._slow_rounds += 1
            self._give_up("it does not answer")
            return await swapping
        finally:
            swapping.cancel()

    def _give_up(self, why: str) -> None:
        if not self._has_warned:
            log.warning(
                "health and limits are not shared until their store is back: %s", redact(why)
            )
        self._has_warned = True
        self._disconnect()

    def _disconnect(self) -> None:
        self._delivered.set()
        if self.is_connected:
            self.is_connected = False
            for entry in self.entries.values():
                entry.on_disconnected()
