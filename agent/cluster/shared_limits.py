"""Limits that count the requests of every process."""

import asyncio
import math
import secrets

from model_layer.failover import now, passed
from model_layer.failover.limits import Limits, NoRoomError

from .state_sync import SharedValue, StateSync, SyncedEntry

_RESERVATION_SECONDS = 4.0  # how long a killed process keeps its slots
_RENEW_AFTER = 0.5
_REFUSAL_SECONDS = 0.25  # how long a refusal is cached before the backend is asked again
_MINUTE = 60


class Reservation(SharedValue):
    slots: int
    renewed: float


class Tally(SharedValue):
    leases: dict[str, Reservation]
    """Each process reserves its full count of slots, which corrects any missed update."""
    starts: dict[int, int]
    """How many requests began in each second, keyed by the end of that second."""


class SharedLimits(Limits, SyncedEntry[Tally]):
    def __init__(self, sync: StateSync, concurrency: int | None, per_minute: int | None) -> None:
        Limits.__init__(self, concurrency, per_minute)
        SyncedEntry.__init__(self, Tally)
        self._sync = sync
        self._per_minute = per_minute
        self._name = secrets.token_hex(6)
        self._claims: list[asyncio.Future[str | None]] = []  # result: None, or why refused
        self._drafted_claims = 0
        self._refusal, self._refused_until = "", -math.inf

    @property
    def in_flight(self) -> int:
        """The number of requests in progress, in all processes."""
        return self._in_flight + (_slots(self._others()) if self._sync.is_connected else 0)

    @property
    def full(self) -> str | None:
        return super().full or (None if passed(self._refused_until) else self._refusal)

    async def claim(self) -> None:
        if self.full or not self._sync.is_connected:
            await super().claim()
            return
        self._claims.append(claim := asyncio.get_running_loop().create_future())
        self._sync.sync_soon()
        try:
            refusal = await claim
        except asyncio.CancelledError:
            if not claim.cancelled() and claim.result() is None:
                self.give_back()
            raise
        if refusal:
            raise NoRoomError(refusal)

    def give_back(self) -> None:
        super().give_back()
        self._refused_until = -math.inf
        self._sync.sync_soon()

    def on_disconnected(self) -> None:
        self._refused_until = -math.inf
        for claim in self._waiting():
            self._answer(claim, self.full)

    def _draft(self) -> Tally | None:
        if not (self._value or self._claims or self._in_flight):
            return None
        tally, moment = self._others(), self._sync.time
        self._drafted_claims = granted = int(min(len(self._waiting()), self._room(tally)[0]))
        if granted and self._per_minute:
            second = math.ceil(moment)
            tally.starts[second] = tally.starts.get(second, 0) + granted
        if slots := self._in_flight + granted:
            tally.leases[self._name] = Reservation(slots=slots, renewed=moment)
        return tally if granted or not self._is_reservation_current(slots) else None

    def _on_read(self, *, accepted: bool, changed: bool) -> None:
        if accepted:
            for claim in self._waiting()[: self._drafted_claims]:
                self._answer(claim, None)
        if self._waiting():
            room, refusal = self._room(self._others())
            if not room:
                self._refusal, self._refused_until = refusal, now() + _REFUSAL_SECONDS
                for claim in self._waiting():
                    self._answer(claim, refusal)
        if self._waiting() or not self._is_reservation_current(self._in_flight):
            self._sync.sync_soon()

    def _waiting(self) -> list[asyncio.Future[str | None]]:
        self._claims = [claim for claim in self._claims if not claim.done()]
        return self._claims

    def _answer(self, claim: asyncio.Future[str | None], refusal: str | None) -> None:
        if not refusal:
            self.take()
        claim.set_result(refusal)

    def _is_reservation_current(self, slots: int) -> bool:
        if not (self._value and (ours := self._value.leases.get(self._name))):
            return not slots
        return ours.slots == slots and abs(self._sync.time - ours.renewed) < _RENEW_AFTER

    def _others(self) -> Tally:
        """The tally without our slots, or entries too far in the past or (clock reset) future."""
        tally, moment = self._value or Tally(leases={}, starts={}), self._sync.time
        return Tally(
            leases={
                name: reservation
                for name, reservation in tally.leases.items()
                if name != self._name and abs(moment - reservation.renewed) < _RESERVATION_SECONDS
            },
            starts={at: count for at, count in tally.starts.items() if abs(moment - at) < _MINUTE},
        )

    def _room(self, others: Tally) -> tuple[float, str]:
        """How many more requests may start, and the refusal message if none may."""
        at_once = (self._concurrency or math.inf) - self._in_flight - _slots(others)
        a_minute = (self._per_minute or math.inf) - sum(others.starts.values())
        return min(
            (max(0, at_once), self._too_many_at_once), (max(0, a_minute), self._too_many_a_minute)
        )


def _slots(tally: Tally) -> int:
    return sum(reservation.slots for reservation in tally.leases.values())
