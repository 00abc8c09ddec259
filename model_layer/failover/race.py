"""Gets one whole stream out of a chain: timeouts, retries, hedges and handovers.

One rule serves the first item and every later one alike: whoever yields an item closes all the
other runs. So a run that starts mid-answer always knows everything that went out before it.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from typing import Generic, TypeVar

from ..errors import Action, DeadlineError, ModelError, ModelTimeoutError, RateLimitError
from ..events import Outcome
from ..policy import Policy
from . import now, passed
from .limits import NoRoomError
from .lineup import Entrant, Lineup
from .run import Run

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_LOOK_AGAIN_SECONDS = 0.05  # while waiting for a slot, a pause to end, or leave to hedge


class RaceLostError(Exception):
    """Nobody finished. Each run has been reported with its cause."""


class Race(Generic[Item]):
    """`start` opens a run's stream, which yields items, or None for progress with nothing to show.

    `report` hears of each run once, when its outcome is known.
    """

    def __init__(
        self,
        policy: Policy,
        entrants: Sequence[Entrant],
        *,
        deadline: float,
        start: Callable[[Run], AsyncGenerator[Item | None, None]],
        report: Callable[[Run], None],
    ) -> None:
        self._policy = policy
        self._lineup = Lineup(policy, entrants, deadline)
        self._deadline = deadline
        self._start, self._report = start, report
        self._live: dict[Run, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._inbox = asyncio.Queue[tuple[Run, Item | None]]()  # None when the run's task is done
        self._retries: set[Entrant] = set()
        self._skipped: set[Entrant] = set()
        self._failed: Entrant | None = None
        self._idle_since = now()
        self._speaker: Run | None = None

    async def items(self) -> AsyncGenerator[Item, None]:
        """Ends when a run does, and raises `RaceLostError` when none can."""
        try:
            while True:
                run, item = await self._next()
                if run not in self._live:
                    continue
                if item is not None:
                    self._prefer(run)
                    yield item
                elif error := self._error_of(run):
                    self._fail(run, error)
                else:
                    self._prefer(run)
                    run.teach_vitals()
                    self._end(run, "ok")
                    return
        finally:
            for run in list(self._live):
                self._end(run, "cancelled")
            if self._tasks:
                await asyncio.wait(self._tasks)  # not `gather`, which would cancel their clean-up

    async def _next(self) -> tuple[Run, Item | None]:
        while self._inbox.empty():
            # Another process may have taken the last slot, and then we choose again.
            with suppress(TimeoutError, NoRoomError):
                wake_at = await self._dispatch()
                async with asyncio.timeout_at(wake_at):
                    return await self._inbox.get()
        return self._inbox.get_nowait()

    async def _dispatch(self) -> float | None:
        """Start whichever runs are due, and say when to look again."""
        if not self._live:
            await self._replace()
        soon = now() + _LOOK_AGAIN_SECONDS
        if not self._live:
            return min(soon, self._lineup.next_ready())
        if not self._policy.hedges or passed(self._deadline):
            return None
        if all(run.first_progress is None for run in self._live):  # nobody is at work yet
            await self._join_retries()
        if passed(max(map(self._late_at, self._live))):
            await self._hedge()
        late_at = max(map(self._late_at, self._live))
        return min(soon if passed(late_at) else late_at, self._lineup.next_ready())

    async def _replace(self) -> None:
        """Nobody is running. Only a chain with no room anywhere queues, and not for long."""
        if not (remaining := self._lineup.remaining()):
            self._give_up()
        elif passed(self._deadline):
            self._give_up(self._overdue())
        elif entrant := self._lineup.choose():
            await self._launch(entrant)
        elif all(e.full for e in remaining) and passed(self._idle_since + self._policy.timeout):
            self._give_up(RateLimitError(str(remaining[0].full)))

    async def _hedge(self) -> None:
        late = next(reversed(self._live))
        entrant = self._lineup.choose()
        vitals = late.entrant.vitals
        if entrant is None or not (late.hedged or vitals.allow_hedge(mid_answer=late.spoke)):
            return
        late.hedged = True  # if the hedge fails, its replacement is not extra load
        silence = "stalled mid-answer for" if late.spoke else "has said nothing for"
        why = f"hedge: {late.spec} {silence} {now() - late.progressed:.2f}s"
        await self._launch(entrant, why)

    async def _join_retries(self) -> None:
        for entrant in self._lineup.remaining():
            if entrant in self._retries and passed(entrant.ready_at) and not entrant.full:
                await self._launch(entrant, "retry")

    def _late_at(self, run: Run) -> float:
        after = self._policy.hedge_after
        if isinstance(after, str):
            after = run.entrant.vitals.patience(mid_answer=run.first_progress is not None)
        return run.progressed + after

    async def _launch(self, entrant: Entrant, why: str | None = None) -> None:
        if entrant.limits:
            await entrant.limits.claim()
        self._note_skips(before=entrant)
        run = Run(entrant, why or self._why_next(entrant), entrant.tries + 1)
        if run.why not in ("first choice", "retry"):
            verb = "asking again of" if entrant.running else "falling back to"
            log.warning("%s, %s %s", run.why, verb, entrant.spec)
        entrant.tries += 1
        entrant.running += 1
        self._retries.discard(entrant)
        self._live[run] = task = asyncio.create_task(self._pump(run, self._start(run)))
        self._tasks.add(task)
        task.add_done_callback(lambda _: self._collect(run, task))

    def _why_next(self, entrant: Entrant) -> str:
        previous = self._failed or self._lineup.entrants[0]
        if previous is entrant:
            return "retry" if self._failed else "first choice"
        who = "primary" if previous.spec == self._policy.primary else previous.spec
        if self._lineup.is_spent(previous):
            return f"{who} exhausted"
        return f"{who} failed" if self._failed else f"{who} skipped"

    def _note_skips(self, *, before: Entrant | None) -> None:
        for entrant, reason in self._lineup.passed_over(before):
            if entrant not in self._skipped:
                self._skipped.add(entrant)
                log.info("skipping %s: %s", entrant.spec, reason)
                self._report(Run(entrant, reason, outcome="skipped"))

    async def _pump(self, run: Run, stream: AsyncGenerator[Item | None, None]) -> None:
        timeout = self._policy.timeout
        clock = asyncio.timeout_at(min(now() + timeout, self._deadline))
        try:
            async with clock, aclosing(stream):
                async for item in stream:
                    if run.outcome or clock.expired():  # a cancellation was swallowed on the way
                        raise TimeoutError
                    run.note_progress()
                    clock.reschedule(min(run.progressed + timeout, self._deadline))
                    if item is not None:
                        self._inbox.put_nowait((run, item))
        except TimeoutError:
            if clock.when() == self._deadline:
                raise self._overdue() from None
            raise ModelTimeoutError(f"timeout: no progress for {timeout:g}s") from None

    def _overdue(self) -> DeadlineError:
        return DeadlineError(f"the turn passed its deadline of {self._policy.turn_seconds:g}s")

    def _collect(self, run: Run, task: asyncio.Task[None]) -> None:
        if run.entrant.limits:
            run.entrant.limits.give_back()
        if not task.cancelled():
            task.exception()  # a loser's failure is of no interest
        self._tasks.discard(task)
        self._inbox.put_nowait((run, None))

    def _error_of(self, run: Run) -> ModelError | None:
        task = self._live[run]
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error is None or isinstance(error, ModelError):
            return error
        log.error("%s has a bug", run.spec, exc_info=error)
        return ModelError(f"unexpected {error!r}")

    def _prefer(self, winner: Run) -> None:
        self._retries.clear()
        for run in [run for run in self._live if run is not winner]:
            if run.started < winner.started and passed(self._late_at(run)):
                cause = f"lost the race to {winner.spec} after {now() - run.progressed:.2f}s"
                run.error = ModelTimeoutError(cause)
                self._log_failure(run, run.error)
                if run.entrant is not winner.entrant:
                    self._lineup.strike(run.entrant, cause)
            else:
                run.entrant.tries -= 1  # it had no fair chance
            self._end(run, "lost")
        if self._speaker and self._speaker is not winner:
            log.warning(
                "handover: %s carries on mid-answer from %s (%s)",
                *(winner.spec, self._speaker.spec, self._speaker.error or "overtaken"),
            )
        self._speaker, winner.spoke, winner.hedged = winner, True, False

    def _fail(self, run: Run, error: ModelError) -> None:
        run.error, self._failed, self._idle_since = error, run.entrant, now()
        self._log_failure(run, error)
        self._end(run, "timeout" if isinstance(error, ModelTimeoutError) else "error")
        self._lineup.note_failure(run.entrant, error)
        if error.action is Action.RETRY and not run.entrant.running:
            self._retries.add(run.entrant)

    def _log_failure(self, run: Run, error: ModelError) -> None:
        kind = "retryable" if error.retryable else "non-retryable"
        log.warning(
            "attempt %d/%d failed on %s: %s failure: %s",
            *(run.number, self._policy.max_attempts, run.spec, kind, error),
        )

    def _end(self, run: Run, outcome: Outcome) -> None:
        self._live.pop(run).cancel()
        run.entrant.running -= 1
        run.outcome = outcome
        self._report(run)

    def _give_up(self, error: ModelError | None = None) -> None:
        if error:
            waiting = self._lineup.remaining()[0]
            self._skipped.add(waiting)
            log.warning("skipping %s: %s", waiting.spec, error)
            self._report(Run(waiting, str(error), outcome="skipped", error=error))
        self._note_skips(before=None)
        raise RaceLostError
