"""A gateway's requests that no listener waits for: probes and summaries."""

import asyncio
import functools
import logging
from collections.abc import Coroutine, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from .errors import AllModelsFailedError, TransientError
from .events import Finish, ModelEvent, TextDelta
from .failover import now
from .failover.health import Health
from .failover.probes import nurse
from .messages import Message
from .model import Model
from .policy import Policy
from .prompts import Memory
from .request import Request, Settings
from .summaries import Wanted
from .turn import Turn, reply_of

log = logging.getLogger(__name__)

_PROBE = Request((Message.user("Say OK."),), settings=Settings(max_output_tokens=16))


class Errands:
    def __init__(
        self, policy: Policy, models: Mapping[str, Model], health: Health, memory: Memory
    ) -> None:
        self._policy = policy
        self._models = models
        self._health = health
        self._memory = memory
        self._tasks: set[asyncio.Task[None]] = set()
        self._summarising: set[str] = set()
        self._closed = False
        for spec in models:
            health[spec].carers.add(self.nurse_the_ill)

    def nurse_the_ill(self) -> None:
        if self._closed or len(self._models) == 1:  # every turn tries a lone model anyway
            return
        for spec, model in self._models.items():
            vitals = self._health[spec]
            is_nursed = vitals.nurse and not vitals.nurse.done()
            if vitals.needs_probes and not model.unusable and not is_nursed:
                probe = functools.partial(self._probe, spec)
                vitals.nurse = self._run(nurse(spec, vitals, model.limits, probe, self._policy))

    def summarise(self, wanted: Wanted | None) -> None:
        if self._closed or self._policy.asks_once or not wanted:
            return
        if wanted.builds_on not in self._summarising:
            self._summarising.add(wanted.builds_on)
            task = self._run(self._summarise(wanted))
            task.add_done_callback(lambda _: self._summarising.discard(wanted.builds_on))

    async def ask(self, request: Request) -> str:
        """It neither hedges nor counts towards the models' health and pace."""
        if self._policy.asks_once:
            return ""
        policy = replace(self._policy, hedge_after="off", max_attempts=1)
        order = sorted(self._models, key=lambda spec: bool(self._health[spec].reason_to_rest))
        models = {spec: self._models[spec] for spec in order}
        reply = await reply_of(Turn(request, policy, models, Health(), Memory()).events())
        return "" if reply.finish == "content_filter" else reply.text

    async def aclose(self) -> None:
        self._closed = True
        for spec in self._models:
            self._health[spec].carers.discard(self.nurse_the_ill)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _probe(self, spec: str) -> float:
        started, first_text = now(), None
        async with aclosing(self._models[spec].stream(_PROBE)) as events:
            async for event in events:
                if first_text is None and _is_an_answer(event):
                    first_text = now() - started
        if first_text is None:
            raise TransientError("the reply was empty")
        return first_text

    async def _summarise(self, wanted: Wanted) -> None:
        try:
            self._memory.summaries.store(wanted.key, await self.ask(wanted.request))
        except AllModelsFailedError as error:
            log.warning("old turns are left out with no summary, since %s", error)

    def _run(self, errand: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(errand))
        task.add_done_callback(self._tasks.discard)
        return task


def _is_an_answer(event: ModelEvent) -> bool:
    if isinstance(event, Finish):  # a model that thinks first may spend the few tokens on that
        return event.reason in ("length", "content_filter")
    return isinstance(event, TextDelta) and bool(event.text.strip())
