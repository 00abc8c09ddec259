"""Failover between recognisers, or between voices, using the model layer's races and health."""

import itertools
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from model_layer import Fault, Policy, SpecError
from model_layer.drills import FLAWS, with_fault
from model_layer.failover import now
from model_layer.failover.candidates import Candidate
from model_layer.failover.health import Health
from model_layer.failover.limits import Limits
from model_layer.failover.live_attempt import LiveAttempt
from model_layer.failover.probes import Prober
from model_layer.failover.race import Patience, Race
from model_layer.language import Language
from model_layer.tasks import TaskSet

from .interfaces import Recogniser, Synthesizer
from .patience import Hearing, Speaking, hung_after

_HOSTED_SECONDS, _LOCAL_SECONDS = 5.0, 15.0  # a local model may be sharing a busy machine
_LONGEST_STREAM = 60.0
_BACKOFF_SECONDS = 0.1

Service = TypeVar("Service", Recogniser, Synthesizer)
Item = TypeVar("Item")

SAMPLE_RATE = 24_000
BYTES_A_SECOND = 2 * SAMPLE_RATE


@dataclass(eq=False)
class Link(Generic[Service]):
    spec: str
    service: Service
    language: Language | None = None
    """If set, the link is used only for this language."""
    fault: Fault | None = None
    limits: Limits | None = None
    voice: str = ""
    made_for: Collection[Language] = ()
    """The languages of a default voice that does not speak every language."""

    @property
    def is_local(self) -> bool:
        return self.spec.startswith("local:")


class Chain(Generic[Service]):
    """Recognisers or voices, in the order in which they are tried."""

    def __init__(
        self,
        links: Sequence[Link[Service]],
        probe: Callable[[Link[Service]], AsyncGenerator[object, None]],
        *,
        health: Health | None = None,
        report: Callable[[LiveAttempt], None] = lambda _: None,
        chunks_before_a_cut: int = 0,
    ) -> None:
        """`report` gets each request. A drill cuts a stream after `chunks_before_a_cut`."""
        self.links: Sequence[Link[Service]] = links
        self.probe: Callable[[Link[Service]], AsyncGenerator[object, None]] = probe
        self.health = health or Health(strikes=1)  # the visitor hears each hang
        self.report, self._chunks_before_a_cut = report, chunks_before_a_cut
        probed = {link.spec: link.limits for link in links} if len(links) > 1 else {}
        self._prober = Prober(
            self.health, probed, self._time_probe, lambda health: hung_after(health.timings, 0)
        )
        self._losers = TaskSet(logs_failures=False)

    @property
    def leader(self) -> Link[Service] | None:
        return next((x for x in self.links if not self.health[x.spec].reason_to_avoid), None)

    def drill(self, spec: str, fault: Fault | None) -> None:
        if not (targets := [link for link in self.links if link.spec == spec]):
            raise SpecError(f"{spec} is not in the chain ({', '.join(x.spec for x in self.links)})")
        if fault and fault.kind in FLAWS:
            raise SpecError(f"{fault} is a drill for chat models only")
        targets[0].fault = fault

    async def race(
        self,
        links: Sequence[Link[Service]],
        call: Callable[[Link[Service]], AsyncGenerator[Item, None]],
        work: Hearing | Speaking = Hearing(),  # noqa: B008 (it is frozen)
        *,
        report: Callable[[LiveAttempt], None] | None = None,
    ) -> AsyncGenerator[Item, None]:
        """Yields the items of the link that wins. Raises `RaceLostError` if all fail."""
        by_spec = {link.spec: link for link in links}
        # A hedge on the same cores would only slow the link before it.
        sharing_cores = {a.spec for a, b in itertools.pairwise(links) if a.is_local and b.is_local}
        if len(links) == 1:
            sharing_cores.add(links[0].spec)  # it is its own backup

        def patience(attempt: LiveAttempt) -> Patience:
            is_local, shares_cores = by_spec[attempt.spec].is_local, attempt.spec in sharing_cores
            return work.patience(attempt, is_local=is_local, shares_cores=shares_cores)

        def start(attempt: LiveAttempt) -> AsyncGenerator[Item, None]:
            stream = self._drilled(by_spec[attempt.spec], call, attempt.number)
            return _timed(attempt, work.size(attempt.spec), stream)

        policy = _policy(links, work.extra_timeout)
        race = Race[Item](
            policy,
            [Candidate(spec, self.health[spec], link.limits) for spec, link in by_spec.items()],
            deadline=now() + policy.turn_seconds,
            start=start,
            report=report or self.report,
            background=self._losers,
            patience=patience,
        )
        try:
            async with aclosing(race.items()) as items:
                async for item in items:
                    yield item
        finally:
            self._prober.start_needed()

    def warm(self) -> None:
        """Starts to connect the link that would be asked first."""
        if link := self.leader:
            with suppress(Exception):  # its first request will report the cause
                link.service.warm()

    async def reset_health(self) -> None:
        await self._losers.aclose()
        await self._prober.cancel()
        for link in self.links:
            self.health[link.spec].reset()

    async def aclose(self) -> None:
        await self._losers.aclose()
        await self._prober.aclose()
        for link in self.links:
            await link.service.aclose()

    def _drilled(
        self,
        link: Link[Service],
        call: Callable[[Link[Service]], AsyncGenerator[Item, None]],
        attempt: int = 1,
    ) -> AsyncGenerator[Item, None]:
        if link.fault is None or (attempt - 1) % link.fault.every:
            return call(link)
        return with_fault(link.fault, call(link), chunks=self._chunks_before_a_cut)

    async def _time_probe(self, spec: str) -> float:
        link = next(link for link in self.links if link.spec == spec)
        started = now()
        async with aclosing(self._drilled(link, self.probe)) as items:
            moments = [now() async for _ in items]
        return moments[0] - started


async def _timed(
    attempt: LiveAttempt, size: float, stream: AsyncGenerator[Item, None]
) -> AsyncGenerator[Item, None]:
    async with aclosing(stream):
        async for item in stream:
            if attempt.first_progress is None:
                attempt.candidate.health.record_timing(size, now() - attempt.started)
            yield item


def _policy(links: Sequence[Link[Service]], extra_seconds: float) -> Policy:
    """A failure moves on to the next link. Only a link with no backup is tried again."""
    first, *backups = (link.spec for link in links)
    has_local = any(link.is_local for link in links)
    may_run_twice = not (has_local or links[0].service.is_serial)
    return Policy(
        primary=first,
        fallback=backups,
        timeout=(_LOCAL_SECONDS if has_local else _HOSTED_SECONDS) + extra_seconds,
        max_attempts=1 if backups else 2,
        backoff=_BACKOFF_SECONDS,
        hedge_after="auto" if backups or may_run_twice else "off",
        deadline=_LONGEST_STREAM,
    )
