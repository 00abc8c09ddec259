"""The gateway, which every caller uses to reach a model: messages in, events out."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Self, TypeVar

from pydantic import BaseModel

from .context_window import ContextWindow
from .drills import DrilledModel, Fault
from .errors import AllModelsFailedError, ContentFilterError, SpecError, TransientError
from .events import Event, Finish, ModelEvent, Reply, TextDelta, Trace
from .failover import now
from .failover.health import Health, ModelHealth
from .failover.probes import Prober
from .messages import Message
from .output.stream import CleanStream
from .output.thoughts import UnopenedThought
from .policy import Policy
from .prompts import PromptCache
from .registry import Registry
from .request import Request, Settings
from .summaries import SummaryRequest
from .tasks import TaskSet
from .turn import Turn, reply_of

log = logging.getLogger(__name__)

Shape = TypeVar("Shape", bound=BaseModel)

_PROBE = Request((Message.user("Say OK."),), settings=Settings(max_output_tokens=16))


class Gateway:
    """Gets one good reply out of a chain of unreliable models. It keeps no conversation."""

    def __init__(
        self, policy: Policy, registry: Registry | None = None, *, health: Health | None = None
    ) -> None:
        self._registry, self._owns_registry = registry or Registry(), registry is None
        resolved = {model.spec: model for model in map(self._registry.resolve, policy.chain)}
        primary, *fallback = resolved
        self.policy = replace(policy, primary=primary, fallback=tuple(fallback))
        self.health = health or Health()
        self._models = resolved
        for model in resolved.values():
            model.keep_quirks_in(self.health)
        self._cache = PromptCache()
        self._late_losers = TaskSet(logs_failures=False)
        """Requests that lost a race, and stay open only to time their first text."""
        self._summarising: set[str] = set()
        self._tasks = TaskSet()
        self._is_closed = False
        usable = {spec: m.limits for spec, m in resolved.items() if not (m.unusable or m.stateful)}
        self._prober = Prober(
            self.health,
            usable if len(resolved) > 1 else {},  # every turn tries a lone model anyway
            self._probe,
            self._time_for_probe,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def stream(
        self, request: Request, *, trace: Trace | None = None
    ) -> AsyncGenerator[Event, None]:
        """Yield the text as it comes and then the `Reply`, or raise `AllModelsFailedError`.

        `trace` is told of each attempt and tool run as it happens.
        """
        tasks = self._late_losers
        turn = Turn(request, self.policy, self._models, self.health, self._cache, trace, tasks)
        try:
            async with aclosing(turn.events()) as events:
                async for event in events:
                    if isinstance(event, Reply) and event.model:
                        fallback = str(event.fallback).lower()
                        log.info("served by %s, fallback=%s", event.model, fallback)
                        self._start_summary(turn.prompters[event.model].wanted)
                    yield event
        finally:
            self._prober.start_needed()

    async def complete(self, request: Request, *, trace: Trace | None = None) -> Reply:
        return await reply_of(self.stream(request, trace=trace))

    async def structured(self, request: Request, shape: type[Shape]) -> Shape:
        """The reply, parsed as `shape`. If it is invalid, the next model is asked."""
        reply = await self.complete(replace(request, output=shape))
        if reply.finish == "content_filter":
            raise ContentFilterError(reply.text)
        return shape.model_validate_json(reply.text)

    async def aside(self, request: Request, *, trace: Trace | None = None) -> str:
        """The text for a background request. Empty if filtered, or if the policy asks once.

        It is not hedged, and does not change any model's health or latency.
        """
        fit = [spec for spec, model in self._models.items() if not (model.stateful or model.speaks)]
        if self.policy.asks_once or not fit:
            return ""
        policy = replace(self.policy, hedge_after="off", max_attempts=1)
        order = sorted(fit, key=lambda spec: bool(self.health[spec].reason_to_avoid))
        models = {spec: self._models[spec] for spec in order}
        turn = Turn(request, policy, models, self.health.latency_only(), PromptCache(), trace)
        reply = await reply_of(turn.events())
        return "" if reply.finish == "content_filter" else reply.text

    @property
    def is_stateful(self) -> bool:
        """Whether a model of the chain remembers its requests. If so, send no speculative one."""
        return any(model.stateful for model in self._models.values())

    @property
    def calls_tools(self) -> bool:
        """Whether any usable model of the chain can call a tool."""
        return any(model.calls_tools and not model.unusable for model in self._models.values())

    def least_room(self, settings: Settings) -> int:
        """The tokens of prompt that every usable model has room for."""
        request = Request((), settings=settings)
        usable = (model for model in self._models.values() if not model.unusable)
        return min((ContextWindow.of(model, request).room for model in usable), default=0)

    def drill(self, spec: str, fault: Fault | None) -> None:
        """Make one model of this gateway fail on purpose, or end the fault with None.

        After the first call for a model, a new fault also affects its open streams.
        """
        if (model := self._models.get(self._registry.resolve(spec).spec)) is None:
            raise SpecError(f"{spec} is not in the chain ({', '.join(self._models)})")
        if not isinstance(model, DrilledModel):
            model = self._models[model.spec] = DrilledModel(model)
        model.fault = fault

    async def warm(self) -> None:
        """Open each model's connection ahead of the first turn. It sends no billable request."""
        await asyncio.gather(*(m.warm() for m in self._models.values() if not m.unusable))

    async def aclose(self) -> None:
        """Stop probes and summaries. A registry that was passed in is left open."""
        self._is_closed = True
        await self._prober.aclose()
        await self._tasks.aclose()
        await self._late_losers.aclose()
        if self._owns_registry:
            await self._registry.aclose()

    def _start_summary(self, wanted: SummaryRequest | None) -> None:
        if self._is_closed or self.policy.asks_once or not wanted:
            return
        if wanted.builds_on not in self._summarising:
            self._summarising.add(wanted.builds_on)
            self._tasks.start(self._summarise(wanted))

    async def _summarise(self, wanted: SummaryRequest) -> None:
        try:
            self._cache.summaries.store(wanted.key, await self.aside(wanted.request))
        except AllModelsFailedError as error:
            log.warning("old turns are left out with no summary, since %s", error)
        finally:
            self._summarising.discard(wanted.builds_on)

    def _time_for_probe(self, health: ModelHealth) -> float:
        """A model that a turn would hedge has not recovered."""
        if self.policy.hedge_after == "auto":
            return min(self.policy.timeout, health.hedge_delay(mid_answer=False))
        return self.policy.timeout

    async def _probe(self, spec: str) -> float:
        started, first_text = now(), None
        stream = CleanStream(self._models[spec], _PROBE, starts_in_thought=False)
        async with aclosing(stream.events()) as events:
            async for event in events:
                if first_text is None and _is_an_answer(event):
                    first_text = now() - started
                if isinstance(event, Finish) and event.reason == "stop":
                    thought = UnopenedThought(self._models[spec], self.health[spec], "off")
                    thought.learn_from_whole_reply(stream.markup)
        if first_text is None:
            raise TransientError("the reply was empty")
        return first_text


def _is_an_answer(event: ModelEvent) -> bool:
    if isinstance(event, Finish):  # a model that thinks first may spend the few tokens on that
        return event.reason in ("length", "content_filter")
    return isinstance(event, TextDelta) and bool(event.text.strip())
