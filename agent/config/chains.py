"""Checks the specs in a chain, and puts in the local models that this machine really has."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from model_layer import Endpoint, SpecError
from model_layer.registry import installed, load_installed, split_spec, unaliased

from .. import local
from .imports import imported
from .schema import SpeechSection
from .settled import SpeechModel

Job = Literal["chat", "stt", "tts"]

NO_LOCAL_EXTRA = "local models are not installed (they come with the package's `local` extra)"


@dataclass
class Chains:
    endpoints: dict[str, Endpoint]
    aliases: Mapping[str, str]
    hosts_local_models: bool
    replaced: dict[str, str] = field(default_factory=dict)
    lacks_local_extra: bool = False

    def specs(self, spec: str) -> list[str]:
        return [f"{provider}:{name}" for provider, name in self._links(spec, "chat")]

    def speech(self, section: SpeechSection, job: Job) -> list[SpeechModel]:
        details = section.model_dump(exclude={"model", "plugin"})
        if section.plugin:
            imported(section.plugin)
            return [SpeechModel("plugin", section.plugin, **details)]
        links = [SpeechModel(*link, **details) for link in self._links(section.model or "", job)]
        return [
            replace(link, language="en")
            if link.name in self.endpoints[link.provider].english_only
            else link
            for link in links
        ]

    def _links(self, spec: str, job: Job) -> list[tuple[str, str]]:
        provider, name = split_spec(unaliased(spec, self.aliases), [*self.endpoints, *installed()])
        if provider not in self.endpoints:
            if isinstance(found := load_installed(provider), Endpoint):
                self.endpoints[provider] = found
            elif job != "chat":
                raise SpecError(f"the installed provider {provider!r} serves only chat models")
        if provider != "local" or not self.hosts_local_models:
            return [(provider, name)]
        name = name.lower()
        fitting = [model.name for model in local.CATALOG.values() if model.job == job]
        if name not in fitting:
            raise SpecError(
                f"no local {job} model is called {name!r} (known: {', '.join(fitting)})"
            )
        if not local.installed():
            self.lacks_local_extra = True
            return []
        names = local.candidates(name)
        if name not in names:
            self.replaced[name] = names[0]
        return [(provider, each) for each in names]
