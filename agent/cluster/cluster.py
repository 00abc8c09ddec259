"""One process's view of the health and the limits that all processes share."""

import asyncio
import hashlib
import socket
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from model_layer import Endpoint
from model_layer.failover.health import Health, ModelHealth

from .. import logs
from ..config import Config, Project, SpeechModel
from ..config.environment import setting
from ..paths import data_dir
from .backend import SharedBackend
from .file_backend import FileBackend
from .rechecks import Rechecks
from .shared_health import SharedHealth
from .shared_limits import SharedLimits
from .state_sync import StateSync

Kind = Literal["model", "stt", "tts"]
State = Literal["no_key", "skipped", "failed", "unchecked", "answered"]

# Failures that open a circuit breaker. One is enough for speech, where the visitor hears each hang.
_STRIKES: dict[Kind, int] = {"model": 2, "stt": 1, "tts": 1}

_FORMAT = "v1"
_THIS_MACHINE = ("localhost", "127.", "::1")


@dataclass(frozen=True, slots=True)
class HealthStatus:
    kind: Kind
    spec: str
    illness: str | None
    """Why turns skip it, or why its last request failed. None if neither is so."""
    usual_seconds: float | None
    """The usual time to its first text or audio."""
    in_flight: int | None
    """The number of requests in progress at its provider, if that has limits."""
    voice: str | None = None
    state: State = "unchecked"
    answered_ago: float | None = None
    """Seconds since it last answered."""
    failed_ago: float | None = None
    speaks: bool = False
    """True for a speech-to-speech model."""


class _Tracked(NamedTuple):
    kind: Kind
    voice: str | None
    shared: SharedHealth


class Cluster:
    def __init__(self, config: Config) -> None:
        """It needs no event loop, and shares nothing until it is started."""
        self._endpoints, self._key_problem = config.endpoints, config.key_problem
        self._sync = StateSync()
        self._tracked: dict[str, _Tracked] = {}
        self._detached = False
        self._rechecks = Rechecks()
        self._speakers = {
            x.spec for each in config.projects.values() for x in each.speech_to_speech
        }
        self.health = Health(source=lambda spec: self._health_of("model", spec))
        self.limits: dict[str, SharedLimits] = {}
        """The limits of each provider that has any."""
        for provider, endpoint in config.endpoints.items():
            logs.hide(*endpoint.secrets)
            if any(limits := (endpoint.max_concurrency, endpoint.requests_per_minute)):
                name = name_of(f"limits:{provider}", endpoint)
                self.limits[provider] = self._limits(name, *limits)
        for project in config.projects.values():
            health = self.call_health(project)
            for spec in project.call_policy.chain:
                _ = health[spec]
            for model in project.stt:
                self.speech_health("stt", model)
            for model in project.tts:
                self.speech_health("tts", model)

    @classmethod
    async def join(cls, config: Config, backend: SharedBackend | None = None) -> Self:
        cluster = cls(config)
        await cluster.start(backend)
        return cluster

    async def start(self, backend: SharedBackend | None = None) -> None:
        """Loads the shared state, or gives up in well under a second."""
        await self._sync.start(backend or await asyncio.to_thread(_chosen_backend))

    def call_health(self, project: Project) -> Health:
        """Like `health`, but a speech-to-speech model's is kept per voice."""
        voices = {each.spec: each.voice for each in project.speech_to_speech}
        return Health(source=lambda spec: self._health_of("model", spec, voices.get(spec)))

    def speech_health(self, kind: Kind, model: SpeechModel) -> ModelHealth:
        """Health is kept per voice, so one project's misspelt voice does not affect another."""
        return self._health_of(kind, model.spec, model.voice, model.format, model.options)

    def detach(self) -> None:
        """Stops sharing health with other processes. Limits stay shared."""
        self._detached = True
        for tracked in self._tracked.values():
            tracked.shared.detach()

    def report(self) -> list[HealthStatus]:
        """It also has failed providers checked again. So no probe is sent while nobody looks."""
        self._rechecks.start_if_due(self._failed())
        statuses = []
        for kind, voice, shared in self._tracked.values():
            health, limits = shared.health, self.limits.get(_provider(shared.spec))
            illness = logs.redact(health.reason_to_avoid or health.failure or "") or None
            in_flight = limits.in_flight if limits else None
            usual = health.first_item.usual
            state = "no_key" if self._key_problem(shared.spec) else state_of(health)
            figures = (usual, in_flight, voice, state, health.answered_ago, health.failed_ago)
            speaks = kind == "model" and shared.spec in self._speakers
            statuses.append(HealthStatus(kind, shared.spec, illness, *figures, speaks))
        return statuses

    async def aclose(self) -> None:
        """Close gateways and speech chains first, so that their last updates are sent."""
        await self._rechecks.aclose()
        await self._sync.aclose()

    def _failed(self) -> list[ModelHealth]:
        """The failed providers that may be probed. A stateful model would remember the probe."""
        stateful = {name for name, endpoint in self._endpoints.items() if endpoint.stateful}
        return [
            shared.health
            for kind, _, shared in self._tracked.values()
            if shared.health.failure and (kind != "model" or _provider(shared.spec) not in stateful)
        ]

    def _health_of(
        self, kind: Kind, spec: str, voice: str | None = None, *details: object
    ) -> ModelHealth:
        name = name_of(
            f"health:{kind}:{spec}", self._endpoints.get(_provider(spec)), voice, *details
        )
        if name not in self._tracked:
            probes = self._limits(f"{name}:probes", concurrency=1, per_minute=None)
            shared = SharedHealth(self._sync, spec, _STRIKES[kind], probes)
            self._sync.entries[name] = shared
            self._tracked[name] = _Tracked(kind, voice, shared)
            if self._detached:
                shared.detach()
        return self._tracked[name].shared.health

    def _limits(self, name: str, concurrency: int | None, per_minute: int | None) -> SharedLimits:
        self._sync.entries[name] = limits = SharedLimits(self._sync, concurrency, per_minute)
        return limits


def state_of(health: ModelHealth) -> State:
    if health.reason_to_avoid:
        return "skipped"
    if health.failure:
        return "failed"
    return "unchecked" if health.answered_ago is None else "answered"


def _provider(spec: str) -> str:
    return spec.partition(":")[0]


def _chosen_backend() -> SharedBackend:
    if url := setting("REDIS_URL"):
        from .redis_backend import RedisBackend  # a large import, not needed on one machine

        return RedisBackend(url)
    return FileBackend(data_dir() / "fleet.json")


def name_of(subject: str, endpoint: Endpoint | None, *details: object) -> str:
    """The entry's name in the backend. A new key or base URL gives a new name, so a new state."""
    if endpoint:
        details += (endpoint.base_url, *endpoint.secrets)
        if (urlsplit(endpoint.base_url).hostname or "").startswith(_THIS_MACHINE):
            details += (socket.gethostname(),)  # each machine has its own local server
    return f"{_FORMAT}:{subject}:{hashlib.sha256(ascii(details).encode()).hexdigest()[:12]}"
