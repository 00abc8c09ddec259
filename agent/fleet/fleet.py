"""One process's membership of the fleet."""

import asyncio
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from model_layer.failover.health import Health, Vitals

from .. import logs
from ..config import Config, SpeechModel
from ..config.environment import setting
from ..paths import data_dir
from .courier import Courier
from .file_store import FileStore
from .names import name_of
from .shared_limits import SharedLimits
from .shared_vitals import SharedVitals
from .store import Store

Kind = Literal["model", "stt", "tts"]

# A hang of the ears or the voice costs the visitor a second, so once is enough.
_STRIKES: dict[Kind, int] = {"model": 2, "stt": 1, "tts": 1}


@dataclass(frozen=True, slots=True)
class Standing:
    kind: Kind
    spec: str
    illness: str | None
    """Why turns skip it."""
    usual_seconds: float | None
    """To its first item."""
    in_flight: int | None
    """The requests to its provider, if that has limits."""
    voice: str | None = None


class _Patient(NamedTuple):
    kind: Kind
    voice: str | None
    shared: SharedVitals


class Fleet:
    def __init__(self, config: Config) -> None:
        """It needs no event loop, and shares nothing until it is started."""
        self._endpoints = config.endpoints
        self._courier = Courier()
        self._patients: dict[str, _Patient] = {}
        self._detached = False
        self.health = Health(source=lambda spec: self._vitals("model", spec))
        self.limits: dict[str, SharedLimits] = {}
        """By provider, for those that have any."""
        for provider, endpoint in config.endpoints.items():
            logs.hide(endpoint.key)
            if any(limits := (endpoint.max_concurrency, endpoint.requests_per_minute)):
                name = name_of(f"limits:{provider}", endpoint)
                self.limits[provider] = self._limits(name, *limits)
        for project in config.projects.values():
            for spec in project.policy.chain:
                self._vitals("model", spec)
            for model in project.stt:
                self.speech_vitals("stt", model)
            for model in project.tts:
                self.speech_vitals("tts", model)

    @classmethod
    async def join(cls, config: Config, store: Store | None = None) -> Self:
        fleet = cls(config)
        await fleet.start(store)
        return fleet

    async def start(self, store: Store | None = None) -> None:
        """Load what the others know, or give up on that in well under a second."""
        await self._courier.start(store or await asyncio.to_thread(_chosen_store))

    def speech_vitals(self, kind: Kind, model: SpeechModel) -> Vitals:
        """One project's misspelt voice must not count against another's."""
        return self._vitals(kind, model.spec, model.voice, model.format, model.options)

    def detach(self) -> None:
        """From now on, health is this process's own affair. Limits stay shared."""
        self._detached = True
        for patient in self._patients.values():
            patient.shared.detach()

    def report(self) -> list[Standing]:
        standings = []
        for kind, voice, shared in self._patients.values():
            vitals, limits = shared.vitals, self.limits.get(_provider(shared.spec))
            illness = logs.redact(vitals.reason_to_rest or "") or None
            in_flight = limits.in_flight if limits else None
            usual = vitals.first_item.usual
            standings.append(Standing(kind, shared.spec, illness, usual, in_flight, voice))
        return standings

    async def aclose(self) -> None:
        """Close gateways and speech chains first, so that their last news goes out."""
        await self._courier.aclose()

    def _vitals(self, kind: Kind, spec: str, voice: str | None = None, *details: object) -> Vitals:
        name = name_of(f"{kind}:{spec}", self._endpoints.get(_provider(spec)), voice, *details)
        if name not in self._patients:
            probes = self._limits(f"{name}:probes", concurrency=1, per_minute=None)
            shared = SharedVitals(self._courier, spec, _STRIKES[kind], probes)
            self._courier.topics[name] = shared
            self._patients[name] = _Patient(kind, voice, shared)
            if self._detached:
                shared.detach()
        return self._patients[name].shared.vitals

    def _limits(self, name: str, concurrency: int | None, per_minute: int | None) -> SharedLimits:
        self._courier.topics[name] = limits = SharedLimits(self._courier, concurrency, per_minute)
        return limits


def _provider(spec: str) -> str:
    return spec.partition(":")[0]


def _chosen_store() -> Store:
    if url := setting("REDIS_URL"):
        from .redis_store import RedisStore  # megabytes that one machine has no use for

        return RedisStore(url)
    return FileStore(data_dir() / "fleet.json")
