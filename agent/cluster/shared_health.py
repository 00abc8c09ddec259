"""Keeps one model's health the same in every process.

An update applies here at once. It is then replayed on the snapshot in the backend, so that updates
from different processes add up.
"""

import logging
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from model_layer.failover import now
from model_layer.failover.health import HealthSnapshot, HealthUpdate, ModelHealth
from model_layer.failover.limits import Limits

from ..logs import redact
from .state_sync import SharedValue, StateSync, SyncedEntry

log = logging.getLogger(__name__)

# After this long with no news, turns try a failed model again. It is over any pause between probes.
_STALE_SECONDS = 360
_OFFLINE_STATE_SECONDS = 60  # older state from a disconnected process is not written to the backend
_LONGEST_REASON = 500  # characters


class StoredHealth(SharedValue):
    snapshot: HealthSnapshot
    saved_at: float


class SharedHealth(SyncedEntry[StoredHealth]):
    def __init__(self, sync: StateSync, spec: str, strikes: int, probes: Limits) -> None:
        super().__init__(StoredHealth)
        self.spec = spec
        self.health = ModelHealth(strikes, on_update=self._publish, probe_slot=self._probe_slot)
        self._probes = probes
        self._sync = sync
        self._strikes = strikes
        self._updates: list[HealthUpdate] = []
        self._drafted: list[HealthUpdate] = []
        self._detached = False

    def detach(self) -> None:
        self._detached, self._updates = True, []
        self._probes = Limits(concurrency=1)

    def on_disconnected(self) -> None:
        if self._updates:
            self._updates = [self._whole_state()]

    def _probe_slot(self) -> AbstractAsyncContextManager[None]:
        return self._probes.slot()

    def _publish(self, update: HealthUpdate) -> None:
        if self._detached:
            return
        if self._sync.is_connected:
            self._updates.append(update)
        else:
            self._updates = [self._whole_state()]
        self._sync.sync_soon()

    def _draft(self) -> StoredHealth | None:
        self._drafted = list(self._updates)
        if not self._updates:
            return None
        snapshot = self._merged()
        illness, failure = map(_safe_to_store, (snapshot.illness, snapshot.failure))
        snapshot = replace(snapshot, illness=illness, failure=failure)
        return StoredHealth(snapshot=snapshot, saved_at=self._sync.time)

    def _on_read(self, *, accepted: bool, changed: bool) -> None:
        if self._detached:
            return
        health, was_open = self.health, self.health.illness
        if accepted:
            self._updates = [update for update in self._updates if update not in self._drafted]
        if changed and not self._value:  # the backend has lost it
            self._updates = [self._whole_state()]
        if changed or health.reason_to_avoid:  # the reason may be out of date
            health.adopt(self._merged())
        if health.illness and not was_open:
            log.info("%s is ill, as other calls have found: %s", self.spec, health.illness)
        if health.needs_probes:
            for start_probing in health.probers:
                start_probing()

    def _merged(self) -> HealthSnapshot:
        merged = ModelHealth(self._strikes)
        if self._value:
            age = self._sync.time - self._value.saved_at
            merged.adopt(self._value.snapshot, max(0, age))
            if abs(age) > _STALE_SECONDS:
                merged.allow_turns()
        for update in self._updates:
            update(merged)
        return merged.snapshot()

    def _whole_state(self) -> HealthUpdate:
        """One update that replaces all pending ones. It expires, since an outage may be long."""
        snapshot, saved_at = self.health.snapshot(), now()

        def replace_state(health: ModelHealth) -> None:
            if (age := now() - saved_at) < _OFFLINE_STATE_SECONDS:
                health.adopt(snapshot, age)

        return replace_state


def _safe_to_store(reason: str | None) -> str | None:
    """The reason, shortened and redacted: it quotes a provider's error, which may hold a key."""
    return reason and redact(reason)[:_LONGEST_REASON].encode(errors="replace").decode()
