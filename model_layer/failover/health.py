"""What is remembered about each model between turns: its circuit breaker and its usual latency."""

import functools
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from copy import deepcopy
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

from . import now, passed
from .limits import Limits
from .timings import Sample, Timings

_SAMPLES_KEPT = 20  # turns
_ENOUGH_SAMPLES = 3
_SHORTEST_LATE_SECONDS = 0.3  # our own process can cause a shorter delay

_TURNS_REMEMBERED = 20  # turns
_DEFAULT_HEDGE_SECONDS = 1.0
_EARLY_MARGIN = 1.5  # times the latency, while it is known from one or two samples
_HEDGE_BURST = 5
_TURNS_PER_HEDGE = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0  # between probes of an unhealthy model
_FIRST_REST, _LONGEST_REST = 20.0, 300.0  # the same, after a key or billing error
_TRIAL_SECONDS = 20  # added to the pause, since a failed trial delays a visitor
_IDLE_SECONDS = 300  # probes are billed, so they stop when no turn has wanted the model this long

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
HealthUpdate = Callable[["ModelHealth"], object]
"""A change to a model's health, which can be applied again to another copy of it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class HealthSnapshot:
    """A model's health as data. Times are relative, because processes' clocks may differ."""

    illness: str | None
    strikes: tuple[bool, ...]
    throttled_for: float
    unwanted_for: float
    probe_in: float
    pause: float
    longest_pause: float
    first_items: tuple[float, ...]
    gaps: tuple[float, ...]
    quirks: tuple[str, ...] = ()
    answered_ago: float | None = None
    failed_ago: float | None = None
    failure: str | None = None
    timings: tuple[Sample, ...] = ()


class Latency:
    def __init__(self, samples: Iterable[float] = ()) -> None:
        self.samples = deque(samples, maxlen=_SAMPLES_KEPT)

    @property
    def usual(self) -> float | None:
        """A median, because a mean or a p95 would learn to expect the slow turns themselves."""
        return statistics.median(self.samples) if self.samples else None

    @property
    def late_after(self) -> float | None:
        if len(self.samples) < _ENOUGH_SAMPLES or (usual := self.usual) is None:
            return None
        spread = statistics.median(abs(sample - usual) for sample in self.samples)
        return max(_SHORTEST_LATE_SECONDS, usual + max(0.9 * usual, 5 * spread))

    def add(self, seconds: float) -> None:
        self.samples.append(seconds)


def _shared(
    method: Callable[Concatenate["ModelHealth", Arguments], Result],
) -> Callable[Concatenate["ModelHealth", Arguments], Result]:
    """Marks a method whose change is also sent to other processes."""

    @functools.wraps(method)
    def wrapper(
        health: "ModelHealth", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        result = method(health, *args, **kwargs)
        health.on_update(lambda other: method(other, *args, **kwargs))
        return result

    return wrapper


class ModelHealth:
    """One model's circuit breaker, latency and hedge credit."""

    def __init__(
        self,
        strikes: int,
        *,
        on_update: Callable[[HealthUpdate], None] = lambda _: None,
        probe_slot: Callable[[], AbstractAsyncContextManager[None]] | None = None,
    ) -> None:
        """The last two arguments are for health that is shared with other processes."""
        self._enough_strikes = strikes
        self.on_update = on_update
        self.probe_slot = probe_slot or Limits(concurrency=1).slot
        self.probers: set[Callable[[], None]] = set()
        """Called when another process finds the model unhealthy, so that each starts probing."""
        self.first_item, self.gaps = Latency(), Latency()
        self.timings = Timings()
        """For a recogniser or a voice. Unlike `first_item`, it leaves out probes."""
        self.quirks = frozenset[str]()
        """What the model's replies and refusals have shown about it."""
        self.wanted_at = -math.inf
        self.answered_at: float | None = None
        self.failed_at: float | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the model's failures, in this process only. Its latency is kept."""
        self.failure: str | None = None
        """Why its last request failed. Only a success clears it, and no turn goes by it."""
        self.allow_turns()

    def allow_turns(self) -> None:
        """Let turns try the model again, in this process only. It still counts as failed."""
        self.illness: str | None = None
        """Why turns skip it, until a probe or a turn succeeds."""
        self.throttled_until = -math.inf
        self.probe_at = -math.inf
        self._strikes = deque[bool](maxlen=_TURNS_REMEMBERED)
        self._pause = 0.0
        self._longest_pause = _LONGEST_PAUSE
        # Two credits, so that many slow starts do not use up the hedges for mid-answer stalls.
        self._credit = dict.fromkeys((False, True), _HEDGE_BURST * _TURNS_PER_HEDGE)

    @property
    def needs_probes(self) -> bool:
        return bool(self.illness) and now() - self.wanted_at < _IDLE_SECONDS

    @property
    def answered_ago(self) -> float | None:
        """Seconds since it last answered a turn or a probe. None if it never has."""
        return None if self.answered_at is None else now() - self.answered_at

    @property
    def failed_ago(self) -> float | None:
        return None if self.failed_at is None else now() - self.failed_at

    @property
    def is_due_for_trial(self) -> bool:
        """Whether a turn may try the model while it is unhealthy. For one that is never probed."""
        return passed(max(self.probe_at + _TRIAL_SECONDS, self.throttled_until))

    @property
    def reason_to_avoid(self) -> str | None:
        if (wait := self.throttled_until - now()) > 0:
            return f"it asked to be left alone for {wait:.1f}s more"
        return self.illness

    def hedge_delay(self, *, mid_answer: bool) -> float:
        first = self.first_item.late_after or max(
            _DEFAULT_HEDGE_SECONDS, _EARLY_MARGIN * (self.first_item.usual or 0)
        )
        return max(first, self.gaps.late_after or 0) if mid_answer else first

    def note_turn(self) -> None:
        self.wanted_at = now()
        if self.illness:
            self._note_wanted()
        for mid_answer, credit in self._credit.items():
            self._credit[mid_answer] = min(credit + 1, _HEDGE_BURST * _TURNS_PER_HEDGE)

    def allow_hedge(self, *, mid_answer: bool = False) -> bool:
        """Spend one hedge from the credit, if any is left. An unhealthy model's are free."""
        if self.illness:
            return True
        if allowed := self._credit[mid_answer] >= _TURNS_PER_HEDGE:
            self._credit[mid_answer] -= _TURNS_PER_HEDGE
        return allowed

    def set_quirk(self, quirk: str, *, is_present: bool) -> None:
        if is_present != (quirk in self.quirks):
            self._change_quirk(quirk, is_present)

    @_shared
    def record_latency(self, first_item: float, longest_gap: float | None = None) -> None:
        self.first_item.add(first_item)
        if longest_gap is not None:
            self.gaps.add(longest_gap)

    @_shared
    def record_timing(self, size: float, seconds: float) -> None:
        self.timings = self.timings.added(size, seconds)

    @_shared
    def succeed(self) -> None:
        self._close_circuit()
        self._strikes.append(False)
        self._pause = 0

    @_shared
    def recover(self) -> None:
        """After a good probe. The pause stays, so a model that fails only turns is tried less."""
        self._close_circuit()

    @_shared
    def strike(self, cause: str) -> bool:
        """Count a failed turn. Returns whether that opened the circuit."""
        self._strikes.append(True)
        self.failure, self.failed_at = cause, now()
        # A model with the odd slow turn will have two in a row by chance, so it gets one more.
        needed = self._enough_strikes
        if sum(self._strikes) > needed:
            needed += 1
        if self.illness or list(self._strikes)[-needed:] != [True] * needed:
            return False
        turns = f"{needed} turns in a row" if needed > 1 else "a turn"
        self._open_circuit(f"{turns} failed ({cause})", _FIRST_PAUSE, _LONGEST_PAUSE)
        return True

    @_shared
    def note_failure(self, cause: str) -> None:
        """After a failed request that no turn was waiting for."""
        self.failure, self.failed_at = cause, now()

    @_shared
    def rest(self, cause: str) -> None:
        self.failure, self.failed_at = cause, now()
        self._open_circuit(f"it is being rested ({cause})", _FIRST_REST, _LONGEST_REST)

    @_shared
    def throttle(self, seconds: float) -> None:
        self.throttled_until = now() + seconds

    @_shared
    def postpone_probe(self) -> None:
        self._lengthen_pause(at_least=0)

    def snapshot(self) -> HealthSnapshot:
        return HealthSnapshot(
            illness=self.illness,
            strikes=tuple(self._strikes),
            throttled_for=max(0, self.throttled_until - now()),
            unwanted_for=min(now() - self.wanted_at, _IDLE_SECONDS),
            probe_in=max(0, self.probe_at - now()),
            pause=self._pause,
            longest_pause=self._longest_pause,
            first_items=tuple(self.first_item.samples),
            gaps=tuple(self.gaps.samples),
            quirks=tuple(sorted(self.quirks)),
            answered_ago=self.answered_ago,
            failed_ago=self.failed_ago,
            failure=self.failure,
            timings=self.timings.samples,
        )

    def adopt(self, snapshot: HealthSnapshot, age: float = 0) -> None:
        """Take the state from a snapshot that was made `age` seconds ago."""
        taken_at = now() - age
        self.illness, self.failure = snapshot.illness, snapshot.failure or snapshot.illness
        self._strikes = deque(snapshot.strikes, maxlen=_TURNS_REMEMBERED)
        self.throttled_until = (
            taken_at + snapshot.throttled_for if snapshot.throttled_for else -math.inf
        )
        self.wanted_at = max(self.wanted_at, taken_at - snapshot.unwanted_for)
        self.probe_at = taken_at + snapshot.probe_in
        self._pause, self._longest_pause = snapshot.pause, snapshot.longest_pause
        self.first_item, self.gaps = Latency(snapshot.first_items), Latency(snapshot.gaps)
        self.timings = Timings(snapshot.timings)
        self.quirks = frozenset(snapshot.quirks)
        if snapshot.answered_ago is not None:
            self.answered_at = taken_at - snapshot.answered_ago
        if snapshot.failed_ago is not None:
            self.failed_at = taken_at - snapshot.failed_ago

    @_shared
    def _change_quirk(self, quirk: str, is_present: bool) -> None:
        self.quirks = self.quirks | {quirk} if is_present else self.quirks - {quirk}

    @_shared
    def _note_wanted(self) -> None:
        """A turn wanted the unhealthy model, so probing should continue."""
        self.wanted_at = now()

    def _open_circuit(self, illness: str, first_pause: float, longest_pause: float) -> None:
        self._longest_pause = longest_pause
        self.wanted_at = now()
        if not self.illness:
            self._lengthen_pause(first_pause)
        self.illness = illness

    def _close_circuit(self) -> None:
        self.failure, self.answered_at = None, now()
        if self.illness:
            self.illness = None
            self._strikes.clear()

    def _lengthen_pause(self, at_least: float) -> None:
        self._pause = min(max(2 * self._pause, at_least), self._longest_pause)
        self.probe_at = now() + self._pause


class Health:
    """Every model's health. Gateways that share one learn from each other's turns."""

    def __init__(
        self, *, strikes: int = 2, source: Callable[[str], ModelHealth] | None = None
    ) -> None:
        """`strikes` failed turns in a row open a circuit. `source` supplies shared health."""
        self._source = source or (lambda _: ModelHealth(strikes))
        self._models: dict[str, ModelHealth] = {}

    def __getitem__(self, spec: str) -> ModelHealth:
        if spec not in self._models:
            self._models[spec] = self._source(spec)
        return self._models[spec]

    def latency_only(self) -> "Health":
        """A copy with each model's latency and quirks, and none of its failures."""
        fresh = Health()
        for spec, health in self._models.items():
            fresh[spec].first_item, fresh[spec].gaps = deepcopy((health.first_item, health.gaps))
            fresh[spec].quirks = health.quirks
        return fresh
