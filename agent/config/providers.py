"""Settles the providers: the built-in ones, with the config file's changes and additions."""

from dataclasses import replace

from model_layer import Dialect, Endpoint, Price, Profile, SpecError
from model_layer.registry import installed, load_installed
from model_layer.vendors import BUILT_IN

from .. import local
from ..errors import SetupError
from .environment import secret_variable, setting
from .schema import ProfileSection, ProviderSection

LOCAL_URL = "NEVERMUTE_LOCAL_URL"  # how a process tells its children where its local host is

_DASHSCOPE_REGIONS = {"cn": "dashscope", "intl": "dashscope-intl"}
_PLAIN = {"base_url", "api_key_env", "max_concurrency", "requests_per_minute", "extra_body"}


def built_in() -> dict[str, Endpoint]:
    host = replace(
        BUILT_IN["local"],
        base_url=setting(LOCAL_URL) or BUILT_IN["local"].base_url,
        english_only=frozenset(name for name, m in local.CATALOG.items() if m.english_only),
    )
    region = setting("DASHSCOPE_REGION").lower() or "cn"
    if region not in _DASHSCOPE_REGIONS:
        raise SetupError(f"DASHSCOPE_REGION must be cn or intl, not {region!r}")
    return {**BUILT_IN, "dashscope": BUILT_IN[_DASHSCOPE_REGIONS[region]], "local": host}


def settle(name: str, section: ProviderSection, known: Endpoint | None) -> Endpoint:
    if known is None and name in installed():
        known = found if isinstance(found := load_installed(name), Endpoint) else None
    if known is None and not section.base_url:
        raise SpecError("a new provider needs a base-url")
    base = known or Endpoint(base_url="")
    endpoint = replace(
        base,
        **section.model_dump(exclude_unset=True, include=_PLAIN),
        dialect=_dialect(section.api, base.dialect),
        models={**base.models, **{key: _profile(each) for key, each in section.models.items()}},
    )
    if endpoint.api_key_env:
        return replace(endpoint, api_key_env=secret_variable(endpoint.api_key_env))
    return endpoint


def _dialect(api: str | None, own: Dialect) -> Dialect:
    """`openai` names the wire format, and so none of the quirks of OpenAI's own models."""
    if api is None or api == own.wire:
        return own
    if api not in BUILT_IN:
        raise SpecError(f"unknown api {api!r} (known: {', '.join(BUILT_IN)})")
    return Dialect() if api == "openai" else BUILT_IN[api].dialect


def _profile(section: ProfileSection) -> Profile:
    price = Price(**section.price.model_dump()) if section.price else None
    return Profile(context_window=section.context_window, price=price, images=section.images)
