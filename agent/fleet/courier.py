"""Carries every topic's news to the store and back, and decides when the store is no use."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from model_layer.failover import now

from ..logs import redact
from .store import Answer, Store
from .topic import Topic

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5  # between rounds, while this process has no news
# Waits are counted in ticks, so that a stall of our own process is not blamed on the store.
_TICK_SECONDS = 0.05
_SLOW_TICKS, _HUNG_TICKS, _CONNECTING_TICKS = 2, 6, 12
_SLOW_ROUNDS = 5  # in a row


class Courier:
    def __init__(self) -> None:
        self.topics: dict[str, Topic[Any]] = {}
        self.in_touch = False
        """Only then may anybody wait for the store."""
        self._clock_offset: float | None = None
        self._slow_rounds = 0
        self._complained = False
        self._has_news = asyncio.Event()
        self._delivered = asyncio.Event()  # or given up on
        self._task: asyncio.Task[None] | None = None

    @property
    def time(self) -> float:
        """By the store's clock."""
        return now() + (self._clock_offset or 0)

    async def start(self, store: Store) -> None:
        """Returns when every topic has been read, or the store has been given up on."""
        self._task = asyncio.create_task(self._run(store))
        self._task.add_done_callback(lambda _: store.close())
        await self._delivered.wait()

    def hurry(self) -> None:
        self._delivered.clear()
        self._has_news.set()

    async def aclose(self) -> None:
        if self.in_touch:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._delivered.wait(), _HUNG_TICKS * _TICK_SECONDS)
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._leave()

    async def _run(self, store: Store) -> None:
        while True:
            self._has_news.clear()
            try:
                await self._round(store)
            except Exception as error:
                self._give_up(str(error) or repr(error))
                await asyncio.sleep(_ROUND_SECONDS)
                continue
            if not self._has_news.is_set():
                self._delivered.set()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ROUND_SECONDS):
                        await self._has_news.wait()

    async def _round(self, store: Store) -> None:
        swaps = {key: topic.propose() for key, topic in self.topics.items()}
        answer = await self._watch(asyncio.create_task(store.swap(swaps)))
        self._clock_offset = answer.time - now()
        heard = [self.topics[key].hear(swap, answer.found[key]) for key, swap in swaps.items()]
        if self._slow_rounds >= _SLOW_ROUNDS:
            self._give_up("it is slow")
        if not all(heard):
            self.hurry()
        elif not self._complained:
            self.in_touch = True
        elif not self._slow_rounds:
            log.info("health and limits are shared again")
            self.in_touch, self._complained = True, False

    async def _watch(self, swapping: asyncio.Task[Answer]) -> Answer:
        """However late the answer is, since only it can say whether our news was stored."""
        patience = _CONNECTING_TICKS if self._clock_offset is None else _HUNG_TICKS
        try:
            for tick in range(patience):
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
        if not self._complained:
            log.warning(
                "health and limits are not shared until their store is back: %s", redact(why)
            )
        self._complained = True
        self._leave()

    def _leave(self) -> None:
        self._delivered.set()
        if self.in_touch:
            self.in_touch = False
            for topic in self.topics.values():
                topic.carry_on_alone()
