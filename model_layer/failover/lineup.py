"""Who runs next in one race, and what each failure teaches about the chain."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..errors import AccountError, Action, DeadlineError, ModelError
from ..policy import Policy
from . import now, passed
from .health import Vitals
from .limits import Limits

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Entrant:
    """One link of the chain, for the length of one race."""

    spec: str
    vitals: Vitals
    limits: Limits | None = None
    unfit: str | None = None
    """Why it cannot take this turn at all."""
    tries: int = 0
    running: int = 0
    ready_at: float = -math.inf
    given_up: bool = False
    struck: bool = False
    changes: set[type[ModelError]] = field(default_factory=set)

    @property
    def full(self) -> str | None:
        return self.limits.full if self.limits else None

    @property
    def reason_to_skip(self) -> str | None:
        """A rest never holds back a retry that this race has already promised."""
        return self.unfit or (None if self.tries else self.vitals.reason_to_rest) or self.full


class Lineup:
    def __init__(self, policy: Policy, entrants: Sequence[Entrant], deadline: float) -> None:
        self.entrants = entrants
        self._policy = policy
        self._deadline = deadline
        for entrant in entrants:
            entrant.vitals.note_turn()
            # A long throttle is not worth the wait: as a last resort, it is tried regardless.
            if entrant.vitals.throttled_until - now() <= policy.timeout:
                entrant.ready_at = entrant.vitals.throttled_until

    def is_spent(self, entrant: Entrant) -> bool:
        return bool(entrant.unfit) or entrant.given_up or entrant.tries >= self._policy.max_attempts

    def remaining(self) -> list[Entrant]:
        return [entrant for entrant in self.entrants if not self.is_spent(entrant)]

    def choose(self) -> Entrant | None:
        """The best one that may start now. Those being skipped come after all the healthy."""
        candidates = [entrant for entrant in self.remaining() if not entrant.full]
        if self._policy.hedges:
            candidates.sort(key=lambda e: (bool(e.reason_to_skip), e.running, e.tries))
        else:
            candidates = sorted(candidates, key=lambda e: bool(e.reason_to_skip))[:1]
        return next((entrant for entrant in candidates if passed(entrant.ready_at)), None)

    def next_ready(self) -> float:
        """When the next pause ends."""
        moments = (entrant.ready_at for entrant in self.entrants)
        return min((moment for moment in moments if not passed(moment)), default=math.inf)

    def passed_over(self, chosen: Entrant | None) -> Iterator[tuple[Entrant, str]]:
        for entrant in self.entrants:
            if entrant is chosen:
                return
            if not entrant.tries and (reason := entrant.reason_to_skip):
                yield entrant, reason

    def note_failure(self, entrant: Entrant, error: ModelError) -> None:
        if error.action is Action.CHANGE:
            if type(error) in entrant.changes or self._policy.asks_once:
                entrant.given_up = True
            else:
                entrant.changes.add(type(error))
                entrant.tries -= 1
        elif error.action is Action.RETRY:
            self._schedule_retry(entrant, error)
        else:
            entrant.given_up = True
        if error.action is Action.REST:
            self._rest(entrant, error)
        elif error.blame != "request" and not isinstance(error, DeadlineError):
            self.strike(entrant, str(error))

    def strike(self, entrant: Entrant, cause: str) -> None:
        """Once a race, however many of its attempts fail."""
        if not entrant.struck and entrant.vitals.strike(cause):
            log.warning("%s is ill: %s", entrant.spec, entrant.vitals.illness)
        entrant.struck = True

    def _schedule_retry(self, entrant: Entrant, error: ModelError) -> None:
        entrant.ready_at = now() + self._policy.pause_after(entrant.tries, error)
        hint = error.retry_after or 0
        if hint:
            entrant.vitals.throttle(hint)
        has_rival = any(other is not entrant for other in self.remaining())
        if entrant.ready_at >= self._deadline or (has_rival and hint > self._policy.timeout):
            entrant.given_up = True

    def _rest(self, entrant: Entrant, error: ModelError) -> None:
        provider = entrant.spec.partition(":")[0]
        whole_account = isinstance(error, AccountError)
        if not entrant.vitals.illness:
            who = f"provider {provider}" if whole_account else entrant.spec
            log.error("resting %s, which needs your attention: %s", who, error)
        for other in self.entrants:
            if other is entrant or (whole_account and other.spec.startswith(f"{provider}:")):
                other.vitals.rest(str(error))
