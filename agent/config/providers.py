"""Resolves the providers and the `provider:model` specs that the config file names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from model_layer import Dialect, Endpoint, Price, Profile, SpecError
from model_layer.registry import installed, load_installed, split_spec, unaliased
from model_layer.vendors import BUILT_IN

from .. import logs
from ..errors import SetupError
from . import local_models
from .environment import secret_variable, setting
from .schema import ProfileSection, ProviderSection, SpeechToSpeechSection
from .settings import SpeechModel, SpeechSection

LOCAL_URL = "NEVERMUTE_LOCAL_URL"  # gives child processes the URL of the local model server

# A key works only in its own region. Frankfurt and Tokyo have only workspaces' own hosts.
_DASHSCOPE_HOSTS = {
    "cn-beijing": "dashscope.aliyuncs.com",
    "cn-hongkong": "cn-hongkong.dashscope.aliyuncs.com",
    "ap-southeast-1": "dashscope-intl.aliyuncs.com",
    "us-east-1": "dashscope-us.aliyuncs.com",
    "eu-central-1": None,
    "ap-northeast-1": None,
}
_SHORT_REGIONS = {"": "cn-beijing", "cn": "cn-beijing", "intl": "ap-southeast-1"}


def built_in() -> dict[str, Endpoint]:
    # The models that know only English are also too small to call tools.
    small = [name for name, model in local_models.CATALOG.items() if model.english_only]
    local = replace(
        BUILT_IN["local"],
        base_url=setting(LOCAL_URL) or BUILT_IN["local"].base_url,
        english_only=frozenset(small),
        models={**BUILT_IN["local"].models, **dict.fromkeys(small, Profile(tools=False))},
    )
    dashscope = replace(BUILT_IN["dashscope"], base_url=_dashscope_url())
    return {**BUILT_IN, "dashscope": dashscope, "local": local}


def dashscope_region() -> str:
    written = setting("DASHSCOPE_REGION").lower()
    if (region := _SHORT_REGIONS.get(written, written)) not in _DASHSCOPE_HOSTS:
        known = ", ".join(_DASHSCOPE_HOSTS)
        raise SetupError(f"DASHSCOPE_REGION must be cn or intl, or one of {known}; not {written!r}")
    return region


def _dashscope_url() -> str:
    region, workspace = dashscope_region(), setting("DASHSCOPE_WORKSPACE")
    if not re.fullmatch(r"[\w-]*", workspace, re.ASCII):
        raise SetupError("DASHSCOPE_WORKSPACE must be a workspace's id: letters, digits, - and _")
    host = f"{workspace}.{region}.maas.aliyuncs.com" if workspace else _DASHSCOPE_HOSTS[region]
    if host is None:
        raise SetupError(
            f"DASHSCOPE_REGION={region} needs DASHSCOPE_WORKSPACE, your workspace's id"
        )
    return f"https://{host}/compatible-mode/v1"


def resolve_provider(name: str, section: ProviderSection, known: Endpoint | None) -> Endpoint:
    if known is None and name in installed():
        known = found if isinstance(found := load_installed(name), Endpoint) else None
    if known is None and not section.base_url:
        raise SpecError("a new provider needs a base-url")
    base = known or Endpoint(base_url="")
    endpoint = replace(
        base,
        **section.model_dump(exclude_unset=True, exclude={"api", "models"}),
        dialect=_dialect(section.api, base.dialect),
        models={**base.models, **{key: _profile(each) for key, each in section.models.items()}},
    )
    logs.hide(*endpoint.secrets[1:])
    if endpoint.api_key_env:
        return replace(endpoint, api_key_env=secret_variable(endpoint.api_key_env))
    return endpoint


def _dialect(api: str | None, own: Dialect) -> Dialect:
    """The dialect for `api`. `openai` means the wire format only, without OpenAI's quirks."""
    if api is None or api == own.wire:
        return own
    if api == "responses":
        return replace(own if own.wire == "openai" else Dialect(), wire="responses")
    if api not in BUILT_IN:
        raise SpecError(f"unknown api {api!r} (known: responses, {', '.join(BUILT_IN)})")
    return Dialect() if api == "openai" else BUILT_IN[api].dialect


def _profile(section: ProfileSection) -> Profile:
    price = Price(**section.price.model_dump()) if section.price else None
    return Profile(**section.model_dump(exclude={"price"}), price=price)


@dataclass
class Chains:
    endpoints: dict[str, Endpoint]
    aliases: Mapping[str, str]
    hosts_local_models: bool
    replaced: dict[str, str] = field(default_factory=dict)
    lacks_local_extra: bool = False

    def specs(self, spec: str, job: local_models.Job = "chat") -> list[str]:
        return [f"{provider}:{name}" for provider, name in self._links(spec, job)]

    def provider_of(self, spec: str) -> str:
        return unaliased(spec, self.aliases).partition(":")[0].strip().lower()

    def speech(self, section: SpeechSection, job: local_models.Job) -> list[SpeechModel]:
        details = section.model_dump(exclude={"model", "plugin"})
        if section.plugin:
            return [SpeechModel("plugin", section.plugin, **details)]
        links = [SpeechModel(*link, **details) for link in self._links(section.model or "", job)]
        return [
            replace(link, language="en")
            if link.name in self.endpoints[link.provider].english_only
            else link
            for link in links
        ]

    def speaker(self, section: SpeechToSpeechSection) -> SpeechModel:
        if self.provider_of(section.model) == "local" and self.hosts_local_models:
            raise SpecError("there is no local speech-to-speech model")
        ((provider, name),) = self._links(section.model, "tts")
        return SpeechModel(provider, name, section.voice)

    def _links(self, spec: str, job: local_models.Job) -> list[tuple[str, str]]:
        provider, name = split_spec(unaliased(spec, self.aliases), [*self.endpoints, *installed()])
        if provider not in self.endpoints:
            if isinstance(found := load_installed(provider), Endpoint):
                self.endpoints[provider] = found
            elif job != "chat":
                raise SpecError(f"the installed provider {provider!r} serves only chat models")
        if provider != "local" or not self.hosts_local_models:
            return [(provider, name)]
        name = name.lower()
        fitting = [model.name for model in local_models.CATALOG.values() if model.job == job]
        if name not in fitting:
            raise SpecError(
                f"no local {job} model is called {name!r} (known: {', '.join(fitting)})"
            )
        if not local_models.installed():
            self.lacks_local_extra = True
            return []
        names = local_models.candidates(name)
        if name not in names:
            self.replaced[name] = names[0]
        return [(provider, each) for each in names]
