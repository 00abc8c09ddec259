"""A chain of recognisers or voices, on the models' own machinery of races, health and drills."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from model_layer import Fault, Policy, SpecError
from model_layer.drills import afflicted
from model_layer.failover import now
from model_layer.failover.health import Health
from model_layer.failover.limits import Limits
from model_layer.failover.lineup import Entrant
from model_layer.failover.probes import nurse
from model_layer.failover.race import Race
from model_layer.failover.run import Run
from model_layer.language import Language

from .interfaces import Recogniser, Speaker

_HEDGE_SECONDS = 1.0  # fixed, since a change of voice is too audible to make for mere jitter
_HOSTED_SECONDS, _LOCAL_SECONDS = 5.0, 15.0  # a local model may be sharing a busy machine
_LONGEST_STREAM = 60.0

Service = TypeVar("Service", Recogniser, Speaker)
Item = TypeVar("Item")


@dataclass(eq=False)
class Link(Generic[Service]):
    spec: str
    service: Service
    language: Language | None = None
    """The only one that it is used for."""
    fault: Fault | None = None
    limits: Limits | None = None

    @property
    def is_local(self) -> bool:
        return self.spec.startswith("local:")


@dataclass
class Chain(Generic[Service]):
    links: Sequence[Link[Service]]
    probe: Callable[[Link[Service]], AsyncGenerator[object, None]]
    chunks_before_a_cut: int = 0
    """How far a drill lets a stream get."""
    health: Health = field(default_factory=lambda: Health(strikes=1))
    """A hang costs the visitor a second, so once is enough."""
    report: Callable[[Run], None] = lambda _: None
    _nurses: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for link in self.links:
            self.health[link.spec].carers.add(self._nurse_any)

    def drill(self, spec: str, fault: Fault | None) -> None:
        if not (victims := [link for link in self.links if link.spec == spec]):
            raise SpecError(f"{spec} is not in the chain ({', '.join(x.spec for x in self.links)})")
        victims[0].fault = fault

    async def race(
        self,
        links: Sequence[Link[Service]],
        call: Callable[[Link[Service]], AsyncGenerator[Item, None]],
        *,
        extra_seconds: float = 0,
        local_seconds: float = 0,
    ) -> AsyncGenerator[Item, None]:
        """The items of whichever of `links` gets there, or `RaceLostError`.

        A local model is not hedged within `local_seconds`, which so much work may well take it.
        """
        by_spec = {link.spec: link for link in links}
        policy = _policy(links, extra_seconds, local_seconds)
        race = Race[Item](
            policy,
            [Entrant(spec, self.health[spec], link.limits) for spec, link in by_spec.items()],
            deadline=now() + policy.turn_seconds,
            start=lambda run: self._drilled(by_spec[run.spec], call),
            report=self.report,
        )
        try:
            async with aclosing(race.items()) as items:
                async for item in items:
                    yield item
        finally:
            self._nurse_the_ill(links if len(links) > 1 else ())

    async def forget(self) -> None:
        """Hold nothing against any link."""
        await self._dismiss_nurses()
        for link in self.links:
            self.health[link.spec].forgive()

    async def aclose(self) -> None:
        for link in self.links:
            self.health[link.spec].carers.discard(self._nurse_any)
        await self._dismiss_nurses()
        for link in self.links:
            await link.service.aclose()

    def _drilled(
        self, link: Link[Service], call: Callable[[Link[Service]], AsyncGenerator[Item, None]]
    ) -> AsyncGenerator[Item, None]:
        if link.fault is None:
            return call(link)
        return afflicted(link.fault, call(link), chunks=self.chunks_before_a_cut)

    async def _dismiss_nurses(self) -> None:
        for task in self._nurses.values():
            task.cancel()
        await asyncio.gather(*self._nurses.values(), return_exceptions=True)

    def _nurse_any(self) -> None:
        self._nurse_the_ill(self.links if len(self.links) > 1 else ())

    def _nurse_the_ill(self, links: Sequence[Link[Service]]) -> None:
        for link in links:
            vitals, task = self.health[link.spec], self._nurses.get(link.spec)
            if vitals.needs_probes and (task is None or task.done()):
                # It is well only if it is quick enough not to be hedged again.
                policy = Policy(primary=link.spec, timeout=_HEDGE_SECONDS, hedge_after="off")
                probe = functools.partial(self._time_probe, link)
                self._nurses[link.spec] = asyncio.create_task(
                    nurse(link.spec, vitals, link.limits, probe, policy)
                )

    async def _time_probe(self, link: Link[Service]) -> float:
        started = now()
        async with aclosing(self._drilled(link, self.probe)) as items:
            moments = [now() async for _ in items]
        return moments[0] - started


def _policy(links: Sequence[Link[Service]], extra_seconds: float, local_seconds: float) -> Policy:
    """The next link is the retry."""
    first, *backups = (link.spec for link in links)
    has_local = any(link.is_local for link in links)
    patience = max(_HEDGE_SECONDS, local_seconds if links[0].is_local else 0)
    return Policy(
        primary=first,
        fallback=backups,
        timeout=(_LOCAL_SECONDS if has_local else _HOSTED_SECONDS) + extra_seconds,
        max_attempts=1,
        hedge_after=patience if backups else "off",
        deadline=_LONGEST_STREAM,
    )
