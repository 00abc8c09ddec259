"""The configuration with every default filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from model_layer import Endpoint, Policy, Settings
from model_layer.language import Language

from ..errors import SetupError
from ..toolbox import McpServer

AudioFormat = Literal["pcm", "wav", "mp3", "flac", "opus", "aac"]
Script = Literal["simplified", "traditional"]


@dataclass(frozen=True, slots=True)
class PythonTool:
    path: str
    timeout: float | None = None


@dataclass(frozen=True, slots=True)
class SpeechModel:
    """One link of a chain of recognisers or voices."""

    provider: str
    name: str
    voice: str | None = None
    language: Language | None = None
    """The only one that this voice is for."""
    format: AudioFormat = "pcm"
    sample_rate: int | None = None
    vocabulary_id: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_plugin(self) -> bool:
        """Its name is then an import path."""
        return self.provider == "plugin"

    @property
    def spec(self) -> str:
        return f"{self.provider}:{self.name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Project:
    id: str
    name: str
    instructions: str
    greeting: str | None
    """None for the built-in greeting, and empty for no greeting."""
    language: Language | None
    """None to follow the visitor."""
    policy: Policy
    settings: Settings
    tools: tuple[PythonTool, ...]
    mcp: tuple[McpServer, ...]
    knowledge: Path | None
    script: Script
    vocabulary: tuple[str, ...]
    check_in_after: float
    """Seconds of silence, or 0 for never."""
    stt: tuple[SpeechModel, ...]
    tts: tuple[SpeechModel, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    endpoints: Mapping[str, Endpoint]
    projects: Mapping[str, Project]
    hosts_local_models: bool
    """False when `local:` points at a host that someone else runs."""
    replaced: Mapping[str, str]
    """Local models that could not be downloaded, each with the one that stands in for it."""
    lacks_local_extra: bool
    """True if local models were left out of a chain because they are not installed."""

    def key_problem(self, spec: str) -> str | None:
        """A provider that a package installs as code has no endpoint, and minds its own key."""
        endpoint = self.endpoints.get(spec.partition(":")[0])
        return endpoint.key_problem if endpoint else None

    def project(self, project_id: str | None = None) -> Project:
        """The project with this id, or else the first."""
        if project_id is None:
            return next(iter(self.projects.values()))
        if project_id not in self.projects:
            known = ", ".join(self.projects)
            raise SetupError(f"there is no project {project_id!r} (known: {known})")
        return self.projects[project_id]
