"""Chooses and builds the client for each recogniser and voice in a project's config."""

import functools
import logging
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import openai
from livekit.plugins import openai as openai_plugin

from model_layer import Endpoint
from model_layer.failover.health import Health
from model_layer.failover.live_attempt import LiveAttempt
from model_layer.language import Language
from model_layer.vendors import BUILT_IN

from ..cluster import Cluster
from ..config import Project, SpeechModel
from ..config.defaults import GENDER_OF
from ..text.languages import TUNED_PAIR
from . import default_voices, openai_compatible
from .chain import Chain, Link, Service
from .dashscope import DashScopeRecogniser, DashScopeSynthesizer
from .interfaces import INPUT_SAMPLE_RATE, NoResultError, Recogniser, Synthesizer, Utterance
from .openai_realtime import RealtimeSynthesizer
from .plugin_session import StreamingRecogniser
from .plugins import (
    PluginRecogniser,
    PluginSynthesizer,
    build_plugin,
    build_recogniser,
    needs_each_language,
)
from .synthesis import audio_of

log = logging.getLogger(__name__)

Stage = Literal["stt", "tts"]


class SpeechServices:
    """One call's recognisers and voices. A link whose provider has no key is left out."""

    def __init__(
        self,
        project: Project,
        endpoints: Mapping[str, Endpoint],
        cluster: Cluster | None = None,
        report: Callable[[Stage, LiveAttempt], None] = lambda *_: None,
    ) -> None:
        """`report` is called with each request when it ends."""
        self._project = project
        self._report = report
        self._endpoints = endpoints
        self._cluster = cluster
        self._clients: dict[str, openai.AsyncClient] = {}
        self.left_out: dict[str, Exception] = {}
        """Plugins that could not be built."""
        self.recognisers = self._chain("stt", project.stt, self._recogniser_links, _hear_silence)
        self.voices = self._chain("tts", project.tts, self._voice_links, _say_one_word)

    def warm(self) -> None:
        self.recognisers.warm()
        self.voices.warm()

    async def aclose(self) -> None:
        await self.recognisers.aclose()
        await self.voices.aclose()
        for client in self._clients.values():
            await client.close()

    def _chain(
        self,
        kind: Stage,
        chain: Iterable[SpeechModel],
        build: Callable[[SpeechModel], Iterable[Link[Service]]],
        probe: Callable[[Link[Service]], AsyncGenerator[object, None]],
    ) -> Chain[Service]:
        cluster = self._cluster
        links: list[Link[Service]] = []
        models: dict[str, SpeechModel] = {}

        def free_name(model: SpeechModel) -> str:
            return f"{model.spec}#{len(models) + 1}" if model.spec in models else model.spec

        for model in chain:
            if (endpoint := self._endpoints.get(model.provider)) and endpoint.key_problem:
                continue
            limits = cluster.limits.get(model.provider) if cluster else None
            try:
                built = list(build(model))
            except Exception as error:  # a plugin checks its own key and options
                self.left_out[name := free_name(model)] = error
                log.error("leaving out %s: %s", name, error)
                continue
            for link in built:
                links.append(replace(link, spec=free_name(model), limits=limits))
                # An added voice has its own health, since an account may lack only that voice.
                is_added = link is not built[0]
                models[links[-1].spec] = replace(model, voice=link.voice) if is_added else model
        health = None
        if cluster:
            health = Health(source=lambda name: cluster.speech_health(kind, models[name]))
        report = functools.partial(self._report, kind)
        chunks = 2 if kind == "tts" else 0  # a recogniser gives only one item
        return Chain(links, probe, health=health, report=report, chunks_before_a_cut=chunks)

    def _recogniser_links(self, model: SpeechModel) -> list[Link[Recogniser]]:
        return [Link(model.spec, self._recogniser(model), model.language)]

    def _recogniser(self, model: SpeechModel) -> Recogniser:
        if model.is_plugin:
            built = build_recogniser(model, self._project)
            kind = StreamingRecogniser if built.capabilities.streaming else PluginRecogniser
            return kind(built)
        if self._is_dashscope(model):
            return DashScopeRecogniser(
                self._endpoints[model.provider],
                model.name,
                language=self._project.language,
                expected=list(self._project.languages),
                vocabulary=self._project.vocabulary,
                vocabulary_id=model.vocabulary_id,
            )
        client = self._client(model.provider)
        return openai_compatible.Transcriber(model.name, self._project, client)

    def _voice_links(self, model: SpeechModel) -> Iterator[Link[Synthesizer]]:
        for voice, made_for in self._voices_of(model):
            service = self._synthesizer(model, voice)
            yield Link(model.spec, service, model.language, voice=voice, made_for=made_for)

    def _voices_of(self, model: SpeechModel) -> list[tuple[str, tuple[Language, ...]]]:
        """The voice that the entry names, or else the defaults, with the languages of each."""
        if model.voice or model.is_plugin:
            return [(model.voice or "", ())]
        gender = GENDER_OF[self._project.face.look]
        if _is_realtime(model):
            return [(default_voices.OPENAI_REALTIME[gender], ())]
        if model.spec == "local:kokoro":
            return [(default_voices.KOKORO[gender], ())]
        if not self._is_dashscope(model):
            return [(default_voices.OPENAI_COMPATIBLE[gender], ())]
        usual = default_voices.dashscope(model.name)
        others = default_voices.dashscope_by_language(model.name, self._endpoints[model.provider])
        if model.language:
            return [(others.get(model.language, usual)[gender], ())]
        added = [(others[x][gender], (x,)) for x in self._project.languages if x in others]
        return [(usual[gender], TUNED_PAIR), *added]

    def _synthesizer(self, model: SpeechModel, voice: str) -> Synthesizer:
        if model.is_plugin:
            built, project = build_plugin(model, self._project), self._project
            return PluginSynthesizer(built, tells_language=needs_each_language(model, project))
        if _is_realtime(model):
            return RealtimeSynthesizer(self._endpoints[model.provider], model.name, voice=voice)
        if self._is_dashscope(model):
            return DashScopeSynthesizer(self._endpoints[model.provider], model.name, voice=voice)
        plugin = openai_plugin.TTS(
            model=model.name,
            voice=voice,
            response_format=model.format,
            client=self._client(model.provider),
        )
        return PluginSynthesizer(plugin, model.sample_rate if model.format == "pcm" else None)

    def _is_dashscope(self, model: SpeechModel) -> bool:
        return self._endpoints[model.provider].dialect == BUILT_IN["dashscope"].dialect

    def _client(self, provider: str) -> openai.AsyncClient:
        if provider not in self._clients:
            endpoint = self._endpoints[provider]
            languages = {"X-Languages": ",".join(self._project.languages)}
            headers = endpoint.extra_headers | (languages if provider == "local" else {})
            client = openai_compatible.client(endpoint.base_url, endpoint.key, headers)
            self._clients[provider] = client
        return self._clients[provider]


def _is_realtime(model: SpeechModel) -> bool:
    return model.name.startswith("gpt-realtime")


async def _hear_silence(link: Link[Recogniser]) -> AsyncGenerator[str, None]:
    with suppress(NoResultError):
        await link.service.transcribe(Utterance.of(bytes(INPUT_SAMPLE_RATE)))
    yield ""


def _say_one_word(link: Link[Synthesizer]) -> AsyncGenerator[object, None]:
    return audio_of(link, "好。" if link.language == "zh" else "OK.")
