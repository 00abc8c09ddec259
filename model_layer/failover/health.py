"""What is remembered of each model between turns: its usual pace, and whether it is ill."""

import asyncio
import functools
import math
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from typing import Concatenate, ParamSpec, TypeVar

from . import now
from .chart import Chart
from .limits import Limits
from .pace import Pace

_MEMORY = 20  # turns
_PATIENCE_UNTAUGHT = 1.0
_HEDGE_BURST = 5
_TURNS_PER_HEDGE = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0  # between probes of an ill model
_FIRST_REST, _LONGEST_REST = 20.0, 300.0  # the same, where a person has to mend a key or a bill
_IDLE_SECONDS = 300  # probes are billed, so they stop when no turn has wanted the model this long

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Lesson = Callable[["Vitals"], object]
"""Something that one process has learned of a model, in a form that can be taught again."""


def _lesson(
    method: Callable[Concatenate["Vitals", Arguments], Result],
) -> Callable[Concatenate["Vitals", Arguments], Result]:
    """Marks a change that is worth passing on."""

    @functools.wraps(method)
    def learn(vitals: "Vitals", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        result = method(vitals, *args, **kwargs)
        vitals.pass_on(lambda other: method(other, *args, **kwargs))
        return result

    return learn


class Vitals:
    """One model's circuit breaker, pace and allowance of hedges."""

    def __init__(self, strikes: int) -> None:
        self._enough_strikes = strikes
        self.first_item, self.gaps = Pace(), Pace()
        self.wanted_at = -math.inf
        self.nurse: asyncio.Task[None] | None = None
        self.probes = Limits(concurrency=1)
        self.carers: set[Callable[[], None]] = set()
        """Each starts a nurse. They are called for an illness that another process has found."""
        self.pass_on: Callable[[Lesson], None] = lambda _: None
        self.forgive()

    def forgive(self) -> None:
        """Hold nothing against the model, in this process. Its pace is kept."""
        self.illness: str | None = None
        """Why turns skip it, until a probe or a turn finds it well."""
        self.throttled_until = -math.inf
        self.probe_at = -math.inf
        self._strikes = deque[bool](maxlen=_MEMORY)
        self._pause = 0.0
        self._longest_pause = _LONGEST_PAUSE
        # Apart, or a crowd's slow start would leave no hedge for the stall that follows it.
        self._credit = dict.fromkeys((False, True), _HEDGE_BURST * _TURNS_PER_HEDGE)

    @property
    def needs_probes(self) -> bool:
        return bool(self.illness) and now() - self.wanted_at < _IDLE_SECONDS

    @property
    def reason_to_rest(self) -> str | None:
        if (wait := self.throttled_until - now()) > 0:
            return f"it asked to be left alone for {wait:.1f}s more"
        return self.illness

    def patience(self, *, mid_answer: bool) -> float:
        first = self.first_item.late_after or _PATIENCE_UNTAUGHT
        return max(first, self.gaps.late_after or 0) if mid_answer else first

    def note_turn(self) -> None:
        self.wanted_at = now()
        if self.illness:
            self._miss()
        for mid_answer, credit in self._credit.items():
            self._credit[mid_answer] = min(credit + 1, _HEDGE_BURST * _TURNS_PER_HEDGE)

    def allow_hedge(self, *, mid_answer: bool = False) -> bool:
        """Caps the extra load. Leaving a model that is known to be ill is not extra."""
        if self.illness:
            return True
        if allowed := self._credit[mid_answer] >= _TURNS_PER_HEDGE:
            self._credit[mid_answer] -= _TURNS_PER_HEDGE
        return allowed

    @_lesson
    def learn_pace(self, first_item: float, longest_gap: float | None = None) -> None:
        self.first_item.learn(first_item)
        if longest_gap is not None:
            self.gaps.learn(longest_gap)

    @_lesson
    def succeed(self) -> None:
        self._end_illness()
        self._strikes.append(False)
        self._pause = 0

    @_lesson
    def recover(self) -> None:
        """Keeps the pause, so a model that passes probes and fails turns is tried less and less."""
        self._end_illness()

    @_lesson
    def strike(self, cause: str) -> bool:
        """Count a failed turn; true if that makes it ill."""
        self._strikes.append(True)
        # A model with the odd slow turn will have two in a row by chance, so it gets one more.
        needed = self._enough_strikes + (sum(self._strikes) > self._enough_strikes)
        if self.illness or list(self._strikes)[-needed:] != [True] * needed:
            return False
        turns = f"{needed} turns in a row" if needed > 1 else "a turn"
        self._fall_ill(f"{turns} failed ({cause})", _FIRST_PAUSE, _LONGEST_PAUSE)
        return True

    @_lesson
    def rest(self, cause: str) -> None:
        self._fall_ill(f"it is being rested ({cause})", _FIRST_REST, _LONGEST_REST)

    @_lesson
    def throttle(self, seconds: float) -> None:
        self.throttled_until = now() + seconds

    @_lesson
    def postpone_probe(self, at_least: float = 0) -> None:
        self._lengthen_pause(at_least)

    def chart(self) -> Chart:
        return Chart(
            illness=self.illness,
            strikes=tuple(self._strikes),
            throttled_for=max(0, self.throttled_until - now()),
            unwanted_for=min(now() - self.wanted_at, _IDLE_SECONDS),
            probe_in=max(0, self.probe_at - now()),
            pause=self._pause,
            longest_pause=self._longest_pause,
            first_items=tuple(self.first_item.samples),
            gaps=tuple(self.gaps.samples),
        )

    def adopt(self, chart: Chart, age: float = 0) -> None:
        """Believe a chart that was drawn `age` seconds ago."""
        drawn = now() - age
        self.illness, self._strikes = chart.illness, deque(chart.strikes, maxlen=_MEMORY)
        self.throttled_until = drawn + chart.throttled_for if chart.throttled_for else -math.inf
        self.wanted_at = max(self.wanted_at, drawn - chart.unwanted_for)
        self.probe_at = drawn + chart.probe_in
        self._pause, self._longest_pause = chart.pause, chart.longest_pause
        self.first_item, self.gaps = Pace(chart.first_items), Pace(chart.gaps)

    @_lesson
    def _miss(self) -> None:
        """A turn wanted it while it was ill, so whoever is probing it should carry on."""
        self.wanted_at = now()

    def _fall_ill(self, illness: str, first_pause: float, longest_pause: float) -> None:
        self._longest_pause, self.wanted_at = longest_pause, now()
        if not self.illness:
            self._lengthen_pause(first_pause)
        self.illness = illness

    def _end_illness(self) -> None:
        if self.illness:
            self.illness = None
            self._strikes.clear()

    def _lengthen_pause(self, at_least: float) -> None:
        self._pause = min(max(2 * self._pause, at_least), self._longest_pause)
        self.probe_at = now() + self._pause


class Health:
    """Every model's vitals. Gateways that share one learn from each other's turns."""

    def __init__(self, *, strikes: int = 2, source: Callable[[str], Vitals] | None = None) -> None:
        """A model is ill after `strikes` failed turns in a row, unless `source` has its vitals."""
        self._source = source or (lambda _: Vitals(strikes))
        self._vitals: dict[str, Vitals] = {}

    def __getitem__(self, spec: str) -> Vitals:
        if spec not in self._vitals:
            self._vitals[spec] = self._source(spec)
        return self._vitals[spec]

    def pace_only(self) -> "Health":
        """A copy that knows how quick each model is, and holds nothing against any."""
        fresh = Health()
        for spec, vitals in self._vitals.items():
            fresh[spec].first_item, fresh[spec].gaps = deepcopy((vitals.first_item, vitals.gaps))
        return fresh
