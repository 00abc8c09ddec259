"""What is remembered of each model between turns: its usual pace, and whether it is ill."""

import asyncio
import math
import statistics
from collections import defaultdict, deque
from copy import deepcopy

from . import now

_MEMORY = 20  # turns
_ENOUGH_SAMPLES = 3
_PATIENCE_UNTAUGHT = 1.0
_LEAST_PATIENCE = 0.3  # a shorter silence is as likely ours as the model's
_HEDGE_BURST = 5
_TURNS_PER_HEDGE = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0  # between probes of an ill model
_FIRST_REST, _LONGEST_REST = 20.0, 300.0  # the same, where a person has to mend a key or a bill


class Pace:
    """A model's recent delays, and from them the delay that counts as late."""

    def __init__(self) -> None:
        self._samples = deque[float](maxlen=_MEMORY)
        self.late_after: float | None = None

    def learn(self, seconds: float) -> None:
        self._samples.append(seconds)
        if len(self._samples) >= _ENOUGH_SAMPLES:
            # Medians, because a mean or a p95 would learn to expect the slow turns themselves.
            usual = statistics.median(self._samples)
            spread = statistics.median(abs(sample - usual) for sample in self._samples)
            self.late_after = max(_LEAST_PATIENCE, usual + max(0.9 * usual, 5 * spread))


class Vitals:
    """One model's circuit breaker, pace and allowance of hedges."""

    def __init__(self, strikes: int) -> None:
        self._enough_strikes = strikes
        self.first_item, self.gaps = Pace(), Pace()
        self.illness: str | None = None
        """Why turns skip it, until a probe or a turn finds it well."""
        self.throttled_until = -math.inf
        self.probe_at = -math.inf
        self.wanted_at = -math.inf
        self.nurse: asyncio.Task[None] | None = None
        self._strikes = deque[bool](maxlen=_MEMORY)
        self._pause = 0.0
        self._longest_pause = _LONGEST_PAUSE
        # Apart, or a crowd's slow start would leave no hedge for the stall that follows it.
        self._credit = dict.fromkeys((False, True), _HEDGE_BURST * _TURNS_PER_HEDGE)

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
        for mid_answer, credit in self._credit.items():
            self._credit[mid_answer] = min(credit + 1, _HEDGE_BURST * _TURNS_PER_HEDGE)

    def allow_hedge(self, *, mid_answer: bool = False) -> bool:
        """Caps the extra load. Leaving a model that is known to be ill is not extra."""
        if self.illness:
            return True
        if allowed := self._credit[mid_answer] >= _TURNS_PER_HEDGE:
            self._credit[mid_answer] -= _TURNS_PER_HEDGE
        return allowed

    def succeed(self) -> None:
        self.recover()
        self._strikes.append(False)
        self._pause = 0

    def recover(self) -> None:
        """Keeps the pause, so a model that passes probes and fails turns is tried less and less."""
        if self.illness:
            self.illness = None
            self._strikes.clear()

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

    def rest(self, cause: str) -> None:
        self._fall_ill(f"it is being rested ({cause})", _FIRST_REST, _LONGEST_REST)

    def postpone_probe(self, at_least: float = 0) -> None:
        self._pause = min(max(2 * self._pause, at_least), self._longest_pause)
        self.probe_at = now() + self._pause

    def _fall_ill(self, illness: str, first_pause: float, longest_pause: float) -> None:
        self._longest_pause = longest_pause
        if not self.illness:
            self.postpone_probe(first_pause)
        self.illness = illness


class Health:
    """Every model's vitals. Gateways that share one learn from each other's turns."""

    def __init__(self, *, strikes: int = 2) -> None:
        """A model is ill after `strikes` failed turns in a row."""
        self._vitals = defaultdict[str, Vitals](lambda: Vitals(strikes))

    def __getitem__(self, spec: str) -> Vitals:
        return self._vitals[spec]

    def pace_only(self) -> "Health":
        """A copy that knows how quick each model is, and holds nothing against any."""
        fresh = Health()
        for spec, vitals in self._vitals.items():
            fresh[spec].first_item, fresh[spec].gaps = deepcopy((vitals.first_item, vitals.gaps))
        return fresh
