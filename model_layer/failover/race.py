"""Gets one whole stream out of a chain: timeouts, retries, hedges and continuations.

When an attempt yields an item, first or later, all the others are closed. So an attempt that
starts mid-answer always knows everything that was sent before it.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..errors import Action, DeadlineError, ModelError, ModelTimeoutError, RateLimitError
from ..events import Outcome
from ..policy import Policy
from ..redaction import redact_error
from ..tasks import TaskSet
from . import now, passed
from .candidates import Candidate, Candidates
from .limits import NoRoomError
from .live_attempt import LiveAttempt

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_POLL_SECONDS = 0.05  # while waiting for a slot, the end of a backoff, or hedge credit
_LONGEST_TIMING = 3.0  # seconds from a request's start; a slower model is timed by probes


class RaceLostError(Exception):
    """No attempt finished. Each attempt has been reported with its cause."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Patience:
    """What an attempt's silence means, in seconds since its start or its last progress."""

    late: float
    """The next candidate starts beside it, if there is hedge credit."""
    preferred: float = 0
    """Until then, the items of later attempts are held back."""
    hung: float
    """A hedge needs no credit. A loser is left open until then, and only then gets a strike."""


class Race(Generic[Item]):
    """`start` opens an attempt's stream. It yields items, or None for progress with no item.

    `report` is called once for each attempt, when its outcome is known.
    """

    def __init__(
        self,
        policy: Policy,
        candidates: Sequence[Candidate],
        *,
        deadline: float,
        start: Callable[[LiveAttempt], AsyncGenerator[Item | None, None]],
        report: Callable[[LiveAttempt], None],
        background: TaskSet | None = None,
        patience: Callable[[LiveAttempt], Patience] | None = None,
    ) -> None:
        """With `background`, a late loser of unknown latency is left open there, to be timed.

        `patience` replaces the time in the policy's `hedge_after`.
        """
        self._background, self._patience = background, patience
        self._held: set[LiveAttempt] = set()
        self._being_timed: set[LiveAttempt] = set()
        self._policy = policy
        self._candidates = Candidates(policy, candidates, deadline)
        self._deadline = deadline
        self._start, self._report = start, report
        self._live: dict[LiveAttempt, asyncio.Task[None]] = {}
        self._tasks = TaskSet(logs_failures=False)
        self._inbox = asyncio.Queue[tuple[LiveAttempt, Item | None]]()  # None ends an attempt
        self._retries: set[Candidate] = set()
        self._skipped: set[Candidate] = set()
        self._failed: Candidate | None = None
        self._idle_since = now()
        self._speaker: LiveAttempt | None = None

    async def items(self) -> AsyncGenerator[Item, None]:
        """Ends when an attempt does, and raises `RaceLostError` when none can."""
        try:
            while True:
                attempt, item = await self._next()
                if attempt not in self._live:
                    continue
                if item is not None:
                    self._prefer(attempt)
                    yield item
                elif error := self._error_of(attempt, self._live[attempt]):
                    self._fail(attempt, error)
                else:
                    self._prefer(attempt)
                    attempt.record_success()
                    self._end(attempt, "ok")
                    return
        finally:
            for attempt in list(self._live):
                self._end(attempt, "cancelled")
            await self._tasks.wait()

    async def _next(self) -> tuple[LiveAttempt, Item | None]:
        while self._inbox.empty():
            # Another process may have taken the last slot, and then we choose again.
            with suppress(TimeoutError, NoRoomError):
                wake_at = await self._dispatch()
                async with asyncio.timeout_at(wake_at):
                    return await self._inbox.get()
        return self._inbox.get_nowait()

    async def _dispatch(self) -> float | None:
        """Start the attempts that are due. Returns the time of the next check."""
        if not self._live:
            await self._replace()
        soon = now() + _POLL_SECONDS
        if not self._live:
            return min(soon, self._candidates.next_ready())
        is_alone = any(attempt.candidate.stateful for attempt in self._live)
        if is_alone or not self._policy.hedges or passed(self._deadline):
            return None
        if not self._held.isdisjoint(self._live):
            return None
        if all(attempt.first_progress is None for attempt in self._live):
            await self._join_retries()
        if passed(late_at := max(map(self._late_at, self._live))):
            await self._hedge()
            late_at = max(map(self._late_at, self._live))
        return min(soon if passed(late_at) else late_at, self._candidates.next_ready())

    async def _replace(self) -> None:
        """Start an attempt when none is live. If every provider is full, wait up to one timeout."""
        if not (remaining := self._candidates.remaining()):
            self._give_up()
        elif passed(self._deadline):
            self._give_up(self._overdue())
        elif candidate := self._candidates.choose():
            await self._launch(candidate)
        elif all(e.full for e in remaining) and passed(self._idle_since + self._policy.timeout):
            self._give_up(RateLimitError(str(remaining[0].full)))

    async def _hedge(self) -> None:
        late = next(reversed(self._live))
        candidate = self._candidates.choose(as_hedge=True)
        health = late.candidate.health
        is_free = late.hedged or (self._patience and passed(self._hung_at(late)))
        if candidate is None or not (is_free or health.allow_hedge(mid_answer=late.spoke)):
            return
        late.hedged = True  # if the hedge fails, its replacement is not extra load
        silence = "stalled mid-answer for" if late.spoke else "has said nothing for"
        why = f"hedge: {late.spec} {silence} {now() - late.progressed:.2f}s"
        await self._launch(candidate, why)

    async def _join_retries(self) -> None:
        for candidate in self._candidates.remaining():
            if candidate in self._retries and passed(candidate.ready_at) and not candidate.full:
                await self._launch(candidate, "retry")

    def _late_at(self, attempt: LiveAttempt) -> float:
        after = self._patience(attempt).late if self._patience else self._policy.hedge_after
        if isinstance(after, str):
            has_begun = attempt.first_progress is not None
            after = attempt.candidate.health.hedge_delay(mid_answer=has_begun)
        return attempt.progressed + after

    def _hung_at(self, attempt: LiveAttempt) -> float:
        return attempt.progressed + (self._patience(attempt).hung if self._patience else 0)

    async def _launch(self, candidate: Candidate, why: str | None = None) -> None:
        if candidate.limits:
            await candidate.limits.claim()
        self._note_skips(before=candidate)
        attempt = LiveAttempt(candidate, why or self._why_next(candidate), candidate.tries + 1)
        if attempt.why not in ("first choice", "retry"):
            verb = "asking again of" if candidate.running else "falling back to"
            log.warning("%s, %s %s", attempt.why, verb, candidate.spec)
        candidate.tries += 1
        candidate.running += 1
        self._retries.discard(candidate)
        self._live[attempt] = task = self._tasks.start(self._read(attempt, self._start(attempt)))
        task.add_done_callback(lambda _: self._on_attempt_done(attempt))

    def _why_next(self, candidate: Candidate) -> str:
        previous = self._failed or self._candidates.candidates[0]
        if previous is candidate:
            return "retry" if self._failed else "first choice"
        who = "primary" if previous.spec == self._policy.primary else previous.spec
        if self._candidates.is_spent(previous):
            return f"{who} exhausted"
        return f"{who} failed" if self._failed else f"{who} skipped"

    def _note_skips(self, *, before: Candidate | None) -> None:
        for candidate, reason in self._candidates.passed_over(before):
            if candidate not in self._skipped:
                self._skipped.add(candidate)
                log.info("skipping %s: %s", candidate.spec, reason)
                self._report(LiveAttempt(candidate, reason, outcome="skipped"))

    async def _read(self, attempt: LiveAttempt, stream: AsyncGenerator[Item | None, None]) -> None:
        timeout = self._policy.timeout
        clock = asyncio.timeout_at(min(now() + timeout, self._deadline))
        try:
            async with clock, aclosing(stream):
                async for item in stream:
                    if attempt in self._being_timed:
                        attempt.note_progress()
                        attempt.record_success()
                        return
                    if attempt.outcome or clock.expired():
                        raise TimeoutError  # a cancellation was swallowed on the way
                    attempt.note_progress()
                    clock.reschedule(min(attempt.progressed + timeout, self._deadline))
                    if item is not None:
                        await self._hold(attempt)
                        self._inbox.put_nowait((attempt, item))
        except TimeoutError:
            if clock.when() == self._deadline:
                raise self._overdue() from None
            raise ModelTimeoutError(f"timeout: no progress for {timeout:g}s") from None

    async def _hold(self, attempt: LiveAttempt) -> None:
        """Wait while an earlier attempt is preferred. If that one yields, this is cancelled."""
        if self._patience is None:
            return
        self._held.add(attempt)
        for rival, task in list(self._live.items()):
            if rival is attempt:
                break
            if (seconds := rival.progressed + self._patience(rival).preferred - now()) > 0:
                await asyncio.wait([task], timeout=seconds)
                attempt.progressed = now()  # the wait is not a gap in its stream
        self._held.discard(attempt)

    def _overdue(self) -> DeadlineError:
        return DeadlineError(f"the turn passed its deadline of {self._policy.turn_seconds:g}s")

    def _on_attempt_done(self, attempt: LiveAttempt) -> None:
        if attempt.candidate.limits:
            attempt.candidate.limits.give_back()
        self._inbox.put_nowait((attempt, None))

    def _error_of(self, attempt: LiveAttempt, task: asyncio.Task[None]) -> ModelError | None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error is None or isinstance(error, ModelError):
            return error
        log.error("%s has a bug", attempt.spec, exc_info=error)
        return ModelError(redact_error(f"unexpected {error!r}"))

    def _prefer(self, winner: LiveAttempt) -> None:
        self._retries.clear()
        for attempt in [attempt for attempt in self._live if attempt is not winner]:
            if attempt.started < winner.started and passed(self._late_at(attempt)):
                cause = f"lost the race to {winner.spec} after {now() - attempt.progressed:.2f}s"
                attempt.error = ModelTimeoutError(cause)
                self._log_failure(attempt, attempt.error)
                if attempt.candidate is not winner.candidate:
                    self._judge_loser(attempt, cause)
            else:
                attempt.candidate.tries -= 1  # it was not late, so this try does not count
            self._end(attempt, "lost")
        if self._speaker and self._speaker is not winner:
            log.warning(
                "handover: %s carries on mid-answer from %s (%s)",
                *(winner.spec, self._speaker.spec, self._speaker.error or "overtaken"),
            )
        self._speaker = winner
        winner.spoke = True
        winner.hedged = False

    def _judge_loser(self, attempt: LiveAttempt, cause: str) -> None:
        if self._patience is None:
            self._candidates.strike(attempt.candidate, cause)
            self._time_if_unknown(attempt)
        elif self._background is None or passed(hung_at := self._hung_at(attempt)):
            self._candidates.strike(attempt.candidate, cause)
        else:
            task = self._leave_open(attempt, self._background)
            self._background.start(self._strike_if_hung(attempt, task, hung_at, cause))

    async def _strike_if_hung(
        self, attempt: LiveAttempt, task: asyncio.Task[None], hung_at: float, cause: str
    ) -> None:
        await asyncio.wait([task], timeout=hung_at - now())
        if task.cancel():
            self._candidates.strike(attempt.candidate, cause)
        elif not task.cancelled() and (error := self._error_of(attempt, task)):
            self._candidates.note_failure(attempt.candidate, error)
        for start_probing in attempt.candidate.health.probers:
            start_probing()

    def _leave_open(self, attempt: LiveAttempt, background: TaskSet) -> asyncio.Task[None]:
        self._being_timed.add(attempt)
        return background.add(self._tasks.release(self._live[attempt]))

    def _time_if_unknown(self, attempt: LiveAttempt) -> None:
        """A loser that is closed is never timed, so a slow but healthy model would always lose."""
        is_unknown = attempt.candidate.health.first_item.late_after is None
        if self._background is None or self._policy.hedge_after != "auto":
            return
        if is_unknown and attempt.first_progress is None:
            task = self._leave_open(attempt, self._background)
            asyncio.get_running_loop().call_at(attempt.started + _LONGEST_TIMING, task.cancel)

    def _fail(self, attempt: LiveAttempt, error: ModelError) -> None:
        attempt.error = error
        self._failed = candidate = attempt.candidate
        self._idle_since = now()
        self._log_failure(attempt, error)
        self._end(attempt, "timeout" if isinstance(error, ModelTimeoutError) else "error")
        self._candidates.note_failure(candidate, error)
        if error.action is Action.RETRY and not (candidate.running or candidate.stateful):
            self._retries.add(candidate)

    def _log_failure(self, attempt: LiveAttempt, error: ModelError) -> None:
        kind = "retryable" if error.retryable else "non-retryable"
        log.warning(
            "attempt %d/%d failed on %s: %s failure: %s",
            *(attempt.number, self._policy.max_attempts, attempt.spec, kind, error),
        )

    def _end(self, attempt: LiveAttempt, outcome: Outcome) -> None:
        task = self._live.pop(attempt)
        if attempt not in self._being_timed:
            task.cancel()
        attempt.candidate.running -= 1
        attempt.outcome = outcome
        self._report(attempt)

    def _give_up(self, error: ModelError | None = None) -> None:
        if error:
            waiting = self._candidates.remaining()[0]
            self._skipped.add(waiting)
            log.warning("skipping %s: %s", waiting.spec, error)
            self._report(LiveAttempt(waiting, str(error), outcome="skipped", error=error))
        self._note_skips(before=None)
        raise RaceLostError
