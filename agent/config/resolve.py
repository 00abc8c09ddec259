"""Settles each project from its own section, the shared one, and the defaults."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from model_layer import Endpoint, Policy, SpecError
from model_layer.endpoints import BUILT_IN

from .. import local, logs
from ..errors import SetupError
from . import defaults
from .chains import NO_LOCAL_EXTRA, Chains
from .environment import setting
from .file import config_path, read_file
from .schema import FileSection, ModelSection, ProjectSection, Section
from .settled import Config, Project, SpeechModel

LOCAL_URL = "NEVERMUTE_LOCAL_URL"  # how a process tells its children where its local host is


def load_config() -> Config:
    file = read_file(config_path())
    endpoints = _endpoints(file)
    external = any(name.lower() == "local" and p.base_url for name, p in file.providers.items())
    chains = Chains(endpoints, hosts_local_models=not external)
    projects = {
        project_id: _project(project_id, section, file.digitalhuman, chains)
        for project_id, section in (file.projects or {"1": ProjectSection()}).items()
    }
    return Config(
        endpoints=endpoints,
        projects=projects,
        hosts_local_models=not external,
        replaced=chains.replaced,
        lacks_local_extra=chains.lacks_local_extra,
    )


def _endpoints(file: FileSection) -> dict[str, Endpoint]:
    endpoints = dict(BUILT_IN)
    endpoints["local"] = replace(
        BUILT_IN["local"],
        base_url=setting(LOCAL_URL) or BUILT_IN["local"].base_url,
        english_only=frozenset(name for name, m in local.CATALOG.items() if m.english_only),
    )
    for name, section in file.providers.items():
        given = section.model_dump(exclude_unset=True, include={"base_url", "api_key_env"})
        if section.api_key_env and section.api_key_env not in os.environ:
            given["api_key_env"] = section.api_key_env.upper()  # as `.env` is read
        if built_in := endpoints.get(name.lower()):
            endpoint = replace(built_in, **given)
        elif section.base_url:
            endpoint = Endpoint(**given)
        else:
            raise SetupError(f"{config_path()}: providers.{name}: a new provider needs a base-url")
        if endpoint.api_key_env:
            logs.hide(endpoint.key)
        endpoints[name.lower()] = endpoint
    return endpoints


def _project(
    project_id: str, own: ProjectSection, shared: ProjectSection, chains: Chains
) -> Project:
    section = shared.model_copy(update=_given(own))
    model = shared.model.model_copy(update=_given(own.model))

    def path(key: str, is_own: bool) -> str:
        return f"projects.{project_id}.{key}" if is_own else f"digitalhuman.{key}"

    with _blame(path("model.primary", own.model.primary is not None)):
        asked = (model.primary,) if model.primary else defaults.model_chain()
        chain = chains.specs(asked[0])
    with _blame(path("model.fallback", own.model.fallback is not None)):
        for spec in asked[1:] if model.fallback is None else model.fallback:
            chain += chains.specs(spec)
    if not chain:
        raise SetupError(
            f"project {project_id} has no model: {NO_LOCAL_EXTRA}, and no hosted one is "
            "configured (put DASHSCOPE_API_KEY or OPENAI_API_KEY in .env)"
        )
    with _blame(path("stt", own.stt is not None)):
        specs = [defaults.RECOGNISER] if section.stt is None else [s.model for s in section.stt]
        stt = [link for spec in specs for link in chains.speech(spec, "stt")]
    with _blame(path("tts", own.tts is not None)):
        tts = _voices(section, chains)
    return Project(
        id=project_id,
        name=section.name or defaults.NAME,
        instructions=section.instructions or "",
        greeting=section.greeting,
        language=None if section.language == "auto" else section.language,
        policy=_policy(chain, model),
        stt=tuple(stt),
        tts=tuple(tts),
    )


def _policy(chain: list[str], model: ModelSection) -> Policy:
    settings = model.model_dump(exclude_none=True, include={"timeout", "max_attempts", "backoff"})
    return Policy(primary=chain[0], fallback=tuple(chain[1:]), **settings)


def _voices(section: ProjectSection, chains: Chains) -> list[SpeechModel]:
    if section.tts is None:
        default = defaults.BILINGUAL_VOICE if section.language == "zh" else defaults.ENGLISH_VOICE
        voices = chains.speech(default, "tts")
    else:
        voices = [link for s in section.tts for link in chains.speech(s.model, "tts", s.voice)]
    if voices and section.language != "en" and not any(map(chains.knows_chinese, voices)):
        voices += chains.speech(defaults.BILINGUAL_VOICE, "tts")
    return voices


def _given(section: Section) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}


@contextmanager
def _blame(path: str) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise SetupError(f"{config_path()}: {path}: {error}") from None
