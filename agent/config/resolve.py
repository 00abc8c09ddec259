"""Builds each project's settings from its own section, the shared section and the defaults."""

import functools
from dataclasses import replace
from typing import Any, TypeVar

from model_layer import Policy, Settings, SpecError
from model_layer.language import Language

from .. import logs
from ..errors import SetupError
from ..paths import config_path
from ..text.languages import TUNED_PAIR
from . import defaults, providers
from .file import checking_key, checking_project_key, read_file, written
from .local_models import NO_LOCAL_EXTRA
from .providers import Chains
from .recordings import check_place
from .schema import SETTINGS, ModelSection, ProjectSection
from .settings import (
    Config,
    EmbeddingModel,
    Project,
    ProjectKeys,
    RecogniserSection,
    SpeechModel,
    VoiceSection,
    Wording,
)
from .values import Section

AnySection = TypeVar("AnySection", bound=Section)


def load_config() -> Config:
    source, file = written(), read_file(config_path())
    logs.allow_words(is_allowed=file.records.transcripts)
    if file.records.audio:
        check_place()
    endpoints = providers.built_in()
    for key, section in file.providers.items():
        with checking_key(f"providers.{key}"):
            name = key.lower()
            endpoints[name] = providers.resolve_provider(name, section, endpoints.get(name))
    external = any(name.lower() == "local" and p.base_url for name, p in file.providers.items())
    chains = Chains(endpoints, file.aliases, hosts_local_models=not external)
    projects = {
        project_id: _project(project_id, section, file.digitalhuman, chains)
        for project_id, section in (file.projects or {"1": ProjectSection()}).items()
    }
    return Config(
        source=source,
        endpoints=endpoints,
        projects=projects,
        hosts_local_models=not external,
        replaced=chains.replaced,
        lacks_local_extra=chains.lacks_local_extra,
        retention=file.records.retention,
        keeps_transcripts=file.records.transcripts,
        records_audio=file.records.audio,
        max_sessions=file.max_sessions,
    )


def _project(
    project_id: str, own: ProjectSection, shared: ProjectSection, chains: Chains
) -> Project:
    section = _merged(shared, own)
    model = section.model

    written_keys = own.model_fields_set | {f"model.{name}" for name in own.model.model_fields_set}
    own_keys = frozenset(key.replace("_", "-") for key in written_keys)
    checking = functools.partial(checking_project_key, project_id, own_keys)
    with checking("speech-to-speech"):
        speakers = [chains.speaker(each) for each in section.speech_to_speech if each.model]
    named = [*_named_providers(section, chains), *(each.provider for each in speakers)]
    with checking("model.primary"):
        is_plain = not (section.tools or section.mcp or section.knowledge)
        default = defaults.model_chain(named, only_chats=is_plain)
        asked = (model.primary,) if model.primary else default
        chain = chains.specs(asked[0])
    with checking("model.fallback"):
        for spec in asked[1:] if model.fallback is None else model.fallback:
            chain += chains.specs(spec)
    if not chain:
        raise SetupError(
            f"project {project_id} has no model: {NO_LOCAL_EXTRA}, and no hosted one is "
            "configured (put DASHSCOPE_API_KEY or OPENAI_API_KEY in .env)"
        )
    with checking("speech-to-speech"):
        specs = [*(each.spec for each in speakers), *dict.fromkeys(chain)]
        if twice := [spec for spec in specs if specs.count(spec) > 1]:
            raise SpecError(f"{twice[0]} is named twice, here or under `model`")
    named = [*map(chains.provider_of, chain), *named]
    with checking("stt"):
        recognisers = [RecogniserSection(model=spec) for spec in defaults.recognisers(named)]
        recognisers = recognisers if section.stt is None else list(section.stt)
        stt = [link for each in recognisers for link in chains.speech(each, "stt")]
    language, languages = _languages(section)
    with checking("tts"):
        tts = _voices(section, language, named, speakers, chains)
    with checking("languages"):
        tts = _voices_by_language(section, tts, chains) + tts
    with checking("model.max-output-tokens"):
        if model.context_window and (model.max_output_tokens or 0) >= model.context_window:
            raise SpecError("it leaves no room for a prompt in context-window")
    with checking("embeddings"):
        embeddings = _embeddings(section, chain[0], chains)
    if chains.hosts_local_models:
        tts = defaults.with_piper_for(section.face.look, tts)
    return Project.model_construct(
        **{name: value for name, value in section if name in ProjectKeys.model_fields},
        id=project_id,
        own_keys=own_keys,
        name=section.name or defaults.NAME,
        language=language,
        languages=languages,
        policy=_policy(chain, model),
        call_policy=_policy([*(each.spec for each in speakers), *chain], model),
        settings=Settings(**model.model_dump(exclude_none=True, include=SETTINGS)),
        embeddings=embeddings,
        stt=tuple(stt),
        tts=tuple(tts),
        speech_to_speech=tuple(speakers),
    )


def _merged(shared: ProjectSection, own: ProjectSection) -> ProjectSection:
    """A project's own keys, over the shared ones. A list or a face replaces the shared one."""
    given = _given(own)
    for name in ("model", "budget", "handover", "phone", "theme"):
        given[name] = _over(getattr(shared, name), getattr(own, name))
    if own.model.primary:  # the shared models may be of a vendor that this project must not use
        given["model"] = given["model"].model_copy(update={"fallback": own.model.fallback})
        given["speech_to_speech"] = own.speech_to_speech
    if own.languages:
        given["languages"] = {
            code: _over(shared.languages.get(code, each), each)
            for code, each in own.languages.items()
        }
    return shared.model_copy(update=given)


def _named_providers(section: ProjectSection, chains: Chains) -> list[str]:
    """The providers of the fallbacks, recognisers and voices that the config names."""
    speech = (each.model for each in (*(section.stt or ()), *(section.tts or ())))
    return [chains.provider_of(spec) for spec in (*(section.model.fallback or ()), *speech) if spec]


def _policy(chain: list[str], model: ModelSection) -> Policy:
    settings = model.model_dump(exclude_none=True, exclude={"primary", "fallback", *SETTINGS})
    if all(spec.startswith("local:") for spec in chain):
        settings.setdefault("hedge_after", "off")  # a hedge would only share the same processor
    return Policy(primary=chain[0], fallback=tuple(chain[1:]), **settings)


def _languages(section: ProjectSection) -> tuple[Language | None, dict[Language, Wording]]:
    """The language that the project always uses, if there is one, and all that it expects."""
    listed = section.languages
    if section.language and section.language != "auto":
        return section.language, {section.language: listed.get(section.language, Wording())}
    if len(listed) == 1 and section.language is None:
        return next(iter(listed)), listed
    return None, listed or dict.fromkeys(TUNED_PAIR, Wording())


def _voices_by_language(
    section: ProjectSection, shared: list[SpeechModel], chains: Chains
) -> list[SpeechModel]:
    voices = []
    for code, own in section.languages.items():
        for each in own.voice:
            if each.plugin or ":" in (name := each.model or "") or name in chains.aliases:
                links = chains.speech(each, "tts")
            else:  # only a voice's name, for the first model that has several
                links = [replace(x, voice=name) for x in shared if x.language in (None, code)][:1]
                if not links:
                    raise SpecError(f"no entry of `tts` can take the voice {name!r}")
            voices += [replace(link, language=code) for link in links]
    return voices


def _voices(
    section: ProjectSection,
    language: Language | None,
    named: list[str],
    speakers: list[SpeechModel],
    chains: Chains,
) -> list[SpeechModel]:
    voice_of = dict.fromkeys(defaults.voices(named, language))
    if speakers and speakers[0].provider == "openai":  # so that the greeting has the same voice
        voice_of.pop(defaults.OPENAI_VOICE, None)
        voice_of = {defaults.OPENAI_VOICE: speakers[0].voice} | voice_of
    default = [VoiceSection(model=spec, voice=voice) for spec, voice in voice_of.items()]
    wanted = default if section.tts is None else section.tts
    voices = [link for each in wanted for link in chains.speech(each, "tts")]
    needs_chinese = language == "zh" or (not language and "zh" in (section.languages or TUNED_PAIR))
    if voices and needs_chinese and all(link.language == "en" for link in voices):
        voices += chains.speech(VoiceSection(model=defaults.BILINGUAL_VOICE), "tts")
    return voices


def _embeddings(section: ProjectSection, primary: str, chains: Chains) -> EmbeddingModel | None:
    wanted = section.embeddings
    if wanted is None:
        wanted = defaults.embeddings(primary, hosts_local_models=chains.hosts_local_models)
    specs = chains.specs(wanted, "embeddings") if wanted and section.knowledge else []
    if not specs:
        return None
    return EmbeddingModel(specs[0], chains.endpoints[specs[0].partition(":")[0]])


def _over(shared: AnySection, own: AnySection) -> AnySection:
    return shared.model_copy(update=_given(own))


def _given(section: Section) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}
